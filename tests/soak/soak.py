"""Many actors work on one repository while they are killed and stopped. See docs/soak.md."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from random import randrange

import family
from actor import GUARDED_ONLY, OPERATIONS, Actor
from checker import Checker
from commands import Guarded, Unguarded
from desk import Desk
from traced import TracedDesk, can_trace
from world import Violation, World

ROUND = 30
# A run in which one of these never succeeded has proved nothing about it.
NEEDED = {"apply", "commit", "switch", "reset", "look", "lock", "claim", "land", "ack"}
NEEDS = {"worker": "land", "inbox": "ack"}
EXPECTED_UNGUARDED = {"lost write", "half apply"}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the interlock command")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--actors", type=int, default=32)
    parser.add_argument("--seed", type=int, default=randrange(10**6))
    parser.add_argument("--without", nargs="+", default=[], choices=OPERATIONS, metavar="OPERATION")
    parser.add_argument(
        "--unguarded", action="store_true", help="turn the guards off; the checker must then fail"
    )
    return parser.parse_args()


def soak(world: World, options: argparse.Namespace) -> list[Violation]:
    commands = Unguarded() if options.unguarded else Guarded()
    left_out = options.without + GUARDED_ONLY * options.unguarded
    operations = [name for name in OPERATIONS if name not in left_out]
    needed = NEEDED - {NEEDS.get(name, name) for name in left_out}
    actors = [Actor(number, options.seed, world, commands) for number in range(options.actors)]
    checker, done, violations = Checker(world), 0.0, list[Violation]()
    kinds = [] if options.unguarded else [Desk, *[TracedDesk] * can_trace(world)]
    desks = [kind(world, options.seed) for kind in kinds]
    jobs = [partial(actor.work, operations) for actor in actors]

    def untried() -> set[str]:
        unseen = {name for desk in desks for name in desk.needed - set(+desk.outcomes)}
        return needed - {step.kind for step in world.steps if step.acknowledged} | unseen

    def play(seconds: float) -> None:
        end = time.monotonic() + seconds
        everyone = [*jobs, *(job for desk in desks for job in desk.jobs())]
        with ThreadPoolExecutor(len(everyone)) as pool:
            try:
                list(pool.map(lambda job: job(lambda: time.monotonic() < end), everyone))
            except BaseException:
                world.is_ending = True
                raise

    # A slow machine gets more time to try everything.
    while not violations and done < options.seconds + 4 * ROUND * bool(untried()):
        seconds = min(ROUND, options.seconds - done) if done < options.seconds else ROUND / 3
        play(seconds)
        done += seconds
        violations = [*(one for desk in desks for one in desk.check()), *checker.check()]
        print(f"{done:.0f} s: {len(world.steps)} steps, {len(violations)} violations", flush=True)
    for desk in desks:
        print(f"at the {desk.name}: {dict(desk.outcomes)}")
    return violations or [Violation("untried", name) for name in untried()]


def summarize(world: World, violations: list[Violation]) -> None:
    print(f"{'':12}{'done':>8}{'refused':>8}{'killed':>8}{'stopped':>8}")
    for kind in sorted({step.kind for step in world.steps}):
        steps = [step for step in world.steps if step.kind == kind]
        done, killed = sum(s.acknowledged for s in steps), sum(s.killed for s in steps)
        stopped = sum(step.struck and step.fate.startswith("stop") for step in steps)
        print(f"{kind:12}{done:8}{len(steps) - done - killed:8}{killed:8}{stopped:8}")
    for kind, count in Counter(violation.kind for violation in violations).items():
        print(f"{kind}: {count}")
        for violation in [one for one in violations if one.kind == kind][:3]:
            print(f"  {violation.detail.strip()[:700]}")


def leave(number: int, _: object) -> None:
    """Only once, so that a second signal does not cut the clean-up short."""
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.SIG_IGN)
    sys.exit(128 + number)


def main() -> int:
    options = arguments()
    folder = Path(tempfile.mkdtemp(prefix="soak-")).resolve()
    print(f"seed {options.seed}, {options.actors} actors, in {folder}", flush=True)
    family.adopt_orphans()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, leave)
    try:
        world = World(folder, options.program)
        violations = soak(world, options)
    finally:
        family.end_all()
    summarize(world, violations)
    if options.unguarded:
        passed = {violation.kind for violation in violations} >= EXPECTED_UNGUARDED
        print("the checker failed, as it must" if passed else "the checker has missed the damage")
    else:
        passed = not violations
        print("no violations" if passed else f"the repository and steps.jsonl stay in {folder}")
    if passed:
        shutil.rmtree(folder)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())

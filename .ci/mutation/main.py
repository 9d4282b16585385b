"""Tries the mutants of .cargo/mutants.toml, and fails unless each is caught or explained.

What is learnt is kept in the scratch folder, so a second run only does what is left.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

import trial
from build import HERE, Build, build, output
from rewrite import Mutant

T = TypeVar("T")
CAUGHT = ("failed", "hung")
# These signal processes whose ids come from stored records, which a mutant could make wrong.
SKIPPED = re.compile(r"suite .*\b(workers|prove)::")


@dataclass
class Baseline:
    """A test without a mutant."""

    outcome: str
    cpu: float
    idle: float
    reached: list[str]


@dataclass
class Verdict:
    digest: str = ""
    outcome: str = ""
    # The test that caught it. That one is tried first when the verdict no longer stands.
    test: str = ""
    passed: list[str] = field(default_factory=list)


class Campaign:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.file: Path = options.scratch / "results.json"
        known = json.loads(self.file.read_text()) if self.file.exists() else {}
        self.refused: dict[str, str] = known.get("refused", {})
        self.baselines = {name: Baseline(**one) for name, one in known.get("baselines", {}).items()}
        self.verdicts = {name: Verdict(**one) for name, one in known.get("verdicts", {}).items()}
        self.build = Build([], [], {})
        self.reach: dict[str, set[str]] = {}
        self.trusted_until: dict[str, float] = {}
        self.neighbours: dict[str, list[Mutant]] = {}

    def save(self) -> None:
        baselines = {name: asdict(one) for name, one in self.baselines.items()}
        verdicts = {name: asdict(one) for name, one in self.verdicts.items()}
        self.file.write_text(
            json.dumps({"refused": self.refused, "baselines": baselines, "verdicts": verdicts})
        )

    def in_parallel(self, work: Callable[[T], None], items: Iterable[T]) -> None:
        pool = ThreadPoolExecutor(self.options.jobs)
        try:
            list(pool.map(work, items))
        finally:
            pool.shutdown(cancel_futures=True)

    def command(self, test: str) -> list[str]:
        program, name = test.split(" ")
        return [self.build.programs[program], "--exact", name]

    def record(self) -> None:
        """Runs each new test without a mutant, to learn what it costs and what it reaches."""

        def record_one(test: str) -> None:
            probes = self.build.probes
            ran = trial.run(
                self.options.scratch,
                self.command(test),
                self.options.longest,
                60,
                probes=len(probes),
            )
            reached = [name for name, byte in zip(probes, ran.reached, strict=True) if byte]
            self.baselines[test] = Baseline(ran.outcome, ran.cpu, ran.idle, reached)
            if ran.outcome == "failed":
                print(f"{test} fails without a mutant:\n{ran.output}", flush=True)

        tests = [
            f"{program} {line.removesuffix(': test')}"
            for program, path in self.build.programs.items()
            for line in output(path, "--list").splitlines()
            if line.endswith(": test") and not SKIPPED.match(f"{program} {line}")
        ]
        again = re.compile(self.options.record)
        fresh = {test for test in tests if test not in self.baselines or again.search(test)}
        self.in_parallel(record_one, sorted(fresh))
        for verdict in self.verdicts.values():
            verdict.passed = [test for test in verdict.passed if test not in fresh]
        self.baselines = {test: self.baselines[test] for test in tests}
        self.reach = {
            test: set(one.reached)
            for test, one in self.baselines.items()
            if one.outcome == "passed"
        }

    def untried(self, mutant: Mutant) -> list[str]:
        passed = set(self.verdicts[mutant.name].passed)
        return [
            test
            for test, reached in self.reach.items()
            if mutant.probe in reached and test not in passed
        ]

    def judge(self, mutant: Mutant) -> None:
        verdict, budget = self.verdicts[mutant.name], self.options.budget
        tests = [test for test in self.untried(mutant) if re.search(self.options.tests, test)]
        own = {probe for probe in self.build.probes if probe.startswith(f"{mutant.function}@")}
        paths = {
            test: frozenset(self.reach[test] & own)
            for test in [*tests, *verdict.passed]
            if test in self.reach
        }
        sharers, tried = (
            Counter(paths.values()),
            Counter(paths.get(test) for test in verdict.passed),
        )
        others = [(self.verdicts[other.name].test, other) for other in self.neighbours[mutant.file]]
        in_file = {test for test, _ in others}
        in_function = {test for test, other in others if other.function == mutant.function}
        area = {
            probe for probe in self.build.probes if probe.startswith(f"{Path(mutant.file).parent}/")
        }
        unseen = area.difference(*(self.reach.get(test, ()) for test in verdict.passed))

        def promise(test: str) -> float:
            """Favours a test that is quick, has caught a neighbour or goes where no other went."""
            record = (
                1 + 2 * (test in in_file) + 8 * (test in in_function) + 1e6 * (test == verdict.test)
            )
            novelty: float = (0.2 + len(unseen & self.reach[test])) / (
                (1 + tried[paths[test]]) * sharers[paths[test]]
            ) ** 0.5
            return (
                record
                * novelty
                / (self.baselines[test].cpu + self.baselines[test].idle / 10 + 0.02)
            )

        while tests := [
            test for test in tests if self.baselines[test].cpu <= budget or test == verdict.test
        ]:
            test = max(tests, key=promise)
            tests.remove(test)
            budget -= self.baselines[test].cpu
            outcome = self.attempt(mutant, test)
            if outcome in CAUGHT:
                verdict.outcome, verdict.test, verdict.passed = outcome, test, []
                return
            tried[paths[test]] += 1
            unseen -= self.reach[test]
            verdict.passed += [test] if outcome == "passed" else []

    def attempt(self, mutant: Mutant, test: str) -> str:
        """A catch must happen twice, and after a slow one the test must pass without the mutant."""
        usual = self.baselines[test]

        def run(number: int) -> trial.Trial:
            return trial.run(
                self.options.scratch,
                self.command(test),
                3 * usual.cpu + 0.5,
                2 * usual.idle + 4,
                number,
            )

        first = run(mutant.number)
        if first.outcome == "passed":
            return "passed"
        if first.wall > 1 and time.monotonic() > self.trusted_until.get(test, 0):
            if run(0).outcome != "passed":
                print(f"{test} is unsteady without a mutant", flush=True)
                return "unsure"
            self.trusted_until[test] = time.monotonic() + 180
        return run(mutant.number).outcome

    def run(self) -> None:
        self.build = build(self.options.scratch / "copy", self.refused)
        self.record()
        viable = [mutant for mutant in self.build.mutants if mutant.probe]
        chosen = {
            mutant.name: mutant for mutant in viable if re.search(self.options.mutants, mutant.name)
        }
        for mutant in viable:
            self.neighbours.setdefault(mutant.file, []).append(mutant)
            verdict = self.verdicts.setdefault(mutant.name, Verdict())
            is_orphaned = verdict.outcome and verdict.test not in self.reach
            if (
                verdict.digest != mutant.digest
                or is_orphaned
                or (self.options.again and mutant.name in chosen)
            ):
                self.verdicts[mutant.name] = Verdict(mutant.digest, test=verdict.test)
        self.in_parallel(
            self.judge,
            [mutant for name, mutant in chosen.items() if not self.verdicts[name].outcome],
        )

    def report(self) -> bool:
        """Prints the counts and the survivors, and says whether each has its explanation."""
        lines = (HERE / "survivors.txt").read_text().splitlines()
        explained = {line for line in lines if line.startswith("src/")}
        counts: dict[str, Counter[str]] = {}
        for mutant in self.build.mutants:
            outcome = self.verdicts[mutant.name].outcome if mutant.probe else "unviable"
            if not outcome:
                outcome = "explained" if mutant.name in explained else "unexplained"
                passed, untried = len(self.verdicts[mutant.name].passed), len(self.untried(mutant))
                if outcome == "unexplained" and re.search(self.options.mutants, mutant.name):
                    note = f"line {mutant.line}; {passed} tests pass, {untried} not tried"
                    print(f"{mutant.name}\t({note})")
                explained.discard(mutant.name)
            counts.setdefault(str(Path(mutant.file).parent), Counter())[outcome] += 1
        for name in sorted(explained):
            print(f"explained, but no survivor: {name}")
        for test, baseline in self.baselines.items():
            if baseline.outcome != "passed":
                why = "fails" if baseline.outcome == "failed" else "is too long"
                print(f"left out, as it {why}: {test}")
        for area, count in counts.items():
            print(
                f"{area}: {count.total()} mutants,",
                ", ".join(f"{n} {word}" for word, n in count.most_common()),
            )
        return not any(count["unexplained"] for count in counts.values())


def main() -> None:
    parser = argparse.ArgumentParser(prog=".ci/mutants", description=__doc__)
    add = parser.add_argument
    add("--mutants", default="", metavar="REGEX", help="try only the mutants whose name matches")
    add("--tests", default="", metavar="REGEX", help="try only the tests whose name matches")
    add(
        "--budget",
        type=float,
        default=float("inf"),
        metavar="SECONDS",
        help="CPU time for each mutant",
    )
    add(
        "--longest",
        type=float,
        default=60,
        metavar="SECONDS",
        help="leave out a test that needs more CPU time",
    )
    add("--record", default="^$", metavar="REGEX", help="find out anew what these tests reach")
    add("--again", action="store_true", help="forget the verdicts")
    add("--jobs", type=int, default=2 * (os.cpu_count() or 1))
    default = Path(tempfile.gettempdir(), f"interlock-mutants-{os.geteuid()}")
    add(
        "--scratch",
        type=Path,
        default=default,
        metavar="DIR",
        help="a short path that every user can reach",
    )
    options = parser.parse_args()
    os.umask(0o022)
    options.scratch = options.scratch.absolute()
    options.scratch.mkdir(exist_ok=True)
    if options.scratch.lstat().st_uid != os.geteuid():
        sys.exit(f"{options.scratch} belongs to another user; pass --scratch")
    campaign = Campaign(options)
    try:
        campaign.run()
    finally:
        campaign.save()
    sys.exit(0 if campaign.report() else 1)


if __name__ == "__main__":
    main()

"""Runs a step, and may kill or stop it."""

import os
import signal
import subprocess
import time
from pathlib import Path
from random import Random

import family
from world import PATIENCE, Step, World

FATES = {
    "": 80,
    "kill": 6,
    # Its keeper and its command go on.
    "kill the wrapper": 2,
    # Debug builds kill themselves before the Nth step of their I/O.
    "kill at a step": 5,
    "stop": 5,
    "stop, then kill": 2,
}
HUNG = PATIENCE + 30


class Interrupted(Exception):
    """The soak is ending early."""


def draw_fate(dice: Random) -> str:
    return dice.choices(list(FATES), list(FATES.values()))[0]


def run(world: World, step: Step, feed: str, dice: Random) -> None:
    """Returns when the command and all that it started have closed their output."""
    if world.is_ending:
        raise Interrupted
    environment = dict(world.environment)
    busy, pause = dice.expovariate(1 / dice.choice([4, 40])), dice.uniform(0.02, 0.5)
    if step.fate == "kill at a step":
        environment["INTERLOCK_FAULT"] = f"kill {dice.randint(1, dice.choice([20, 80]))}"
    source, sink = os.pipe()
    os.write(sink, feed.encode())
    os.close(sink)
    with subprocess.Popen(
        step.words,
        cwd=world.repo,
        env=environment,
        stdin=source,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as child:
        os.close(source)
        # The child is not reaped before `communicate`, so until then its id is its own.
        if step.fate not in ("", "kill at a step") and _catch_at_work(child.pid, busy):
            step.struck = True
            _strike(child.pid, step.fate, pause)
        while step.status is None and not step.stderr:
            try:
                step.stdout, step.stderr = child.communicate(timeout=1)
                step.status = child.returncode
            except subprocess.TimeoutExpired:
                if world.is_ending or time.monotonic() > step.began + HUNG:
                    child.kill()
                    step.stderr = "it hung, or something that it started kept its output open"
    step.ended = time.monotonic()
    world.note(step)


def strike_supervisor(pid: int | None, dice: Random) -> None:
    """Stops a detached supervisor, which has been adopted, and kills it or lets it go on."""
    # Orphans go to the first thread. The other threads reap their own children at any time.
    adopted = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    if pid is None or str(pid) not in adopted:
        return
    time.sleep(dice.uniform(0, 0.3))
    os.kill(pid, signal.SIGSTOP)
    time.sleep(dice.choice([0, 0.5]))
    os.kill(pid, dice.choice([signal.SIGKILL, signal.SIGCONT]))


def _strike(pid: int, fate: str, pause: float) -> None:
    if fate == "kill the wrapper":
        os.kill(pid, signal.SIGKILL)
        return
    if fate.startswith("stop"):
        os.killpg(pid, signal.SIGSTOP)
        time.sleep(pause)
    os.killpg(pid, signal.SIGCONT if fate == "stop" else signal.SIGKILL)


def _catch_at_work(pid: int, sightings: float) -> bool:
    """Most of a step is spent in line, so this counts only the moments when it is not asleep."""
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        time.sleep(0.003)
        state = family.stat(pid)[0]
        if state == "Z":
            return False
        has_children = bool(Path(f"/proc/{pid}/task/{pid}/children").read_text())
        sightings -= state != "S" or has_children
        if sightings < 0:
            break
    return True

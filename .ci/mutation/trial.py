"""Runs one test, without privileges and in namespaces of its own.

A mutant may ring the wrong socket or leave processes behind. Here it sees only those of its test,
and they all end with it.
"""

import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

NOBODY = "65534"
TICK = 0.25


@dataclass
class Trial:
    # "passed", "failed" or "hung".
    outcome: str
    cpu: float
    # The time in which none of its processes could run. Unlike wall time, load does not stretch it.
    idle: float
    wall: float
    output: str
    reached: bytes


def sandbox() -> list[str]:
    unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        return [*unshare, "--map-current-user"]
    return [
        *unshare,
        "setpriv",
        "--reuid",
        NOBODY,
        "--regid",
        NOBODY,
        "--clear-groups",
        "--pdeathsig",
        "keep",
    ]


def sample(pid: int) -> tuple[float, bool]:
    """The CPU time of everything in the namespaces of `pid`, and whether any of it can run now."""
    ticks, is_busy = 0, False
    for process in Path(f"/proc/{pid}/root/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            ticks += sum(
                map(int, (process / "stat").read_bytes().rsplit(b")", 1)[1].split()[11:15])
            )
            for thread in () if is_busy else (process / "task").iterdir():
                is_busy |= (thread / "stat").read_bytes().rsplit(b")", 1)[1].split()[0] in (
                    b"R",
                    b"D",
                )
    return ticks / os.sysconf("SC_CLK_TCK"), is_busy


def run(
    scratch: Path,
    command: list[str],
    most_cpu: float,
    most_idle: float,
    mutant: int = 0,
    probes: int = 0,
) -> Trial:
    """With `probes`, records which of that many are reached."""
    folder = Path(tempfile.mkdtemp(prefix="", dir=scratch))
    reach = folder / "reach"
    reach.write_bytes(bytes(probes))
    reach.chmod(0o666)
    folder.chmod(0o777)
    order = f"/reach{reach}" if probes else f"/mutant/{mutant}"
    environment = {
        "PATH": f"{os.environ['PATH']}:{order}",
        "HOME": "/nonexistent",
        "TMPDIR": str(folder),
    }
    # The shell is process 1 there, and reaps the orphans.
    command = [*sandbox(), "sh", "-c", '"$@"; exit $?', "sh", *command]
    started, cpu, idle = time.monotonic(), 0.0, 0.0
    with tempfile.TemporaryFile() as log:
        test = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )
        handle, is_hung = os.pidfd_open(test.pid), False
        while not is_hung and not select.select([handle], [], [], TICK)[0]:
            with suppress(OSError):
                # Until `unshare` has mounted it, that /proc is still the machine's.
                if Path(f"/proc/{test.pid}/root/proc").stat().st_dev != Path("/proc").stat().st_dev:
                    cpu, is_busy = sample(test.pid)
                    idle += 0 if is_busy else TICK
            is_hung = cpu > most_cpu or idle > most_idle
        os.close(handle)
        if is_hung:
            os.killpg(test.pid, signal.SIGKILL)
        _, status, usage = os.wait4(test.pid, 0)
        test.returncode = status
        log.seek(0)
        said = log.read(4000).decode(errors="replace")
    outcome = "hung" if is_hung else "failed" if status else "passed"
    cpu = max(cpu, usage.ru_utime + usage.ru_stime)
    trial = Trial(outcome, cpu, idle, time.monotonic() - started, said, reach.read_bytes())
    shutil.rmtree(folder, ignore_errors=True)
    return trial

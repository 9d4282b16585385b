"""The soak adopts every orphan of what it starts, and signals nothing but its own children.

A child keeps its id until it is reaped. Adopted ones are reaped only while no actor is at work, so
an id that is found here cannot have passed to a stranger.
"""

import ctypes
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot adopt orphans")


def stat(pid: int) -> list[str]:
    """Its state, its parent, and so on. Nothing if it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(") ")[2].split()
    except OSError:
        return []


def is_child(pid: int) -> bool:
    return stat(pid)[1:2] == [str(os.getpid())]


def children() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and is_child(int(name))]


def outlasting(seconds: float) -> list[str]:
    """Reaps the children that end within that time, and describes the others."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                time.sleep(0.02)
        except ChildProcessError:
            return []
    return [Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ") for pid in children()]


def end_all() -> None:
    """The children of each one that is killed become ours, and are next."""
    while pids := children():
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        for pid in pids:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)

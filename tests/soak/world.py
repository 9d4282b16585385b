"""The repository under test, and the record of what the actors did and were told."""

import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

FILES = [f"shared/{number}.txt" for number in range(12)]
SLOTS = [f"slot {letter}." for letter in "abcdef"]
# Every write adds a line that no other does: its actor, and that actor's count.
TOKEN = re.compile(r"a\d+-\d+;")
# Seconds that any command may wait. Only a run that has failed comes near it.
PATIENCE = 240


@dataclass
class Step:
    """One run of one command."""

    actor: str
    kind: str
    words: list[str]
    fate: str = ""
    # It was still there when its fate came.
    struck: bool = False
    began: float = field(default_factory=time.monotonic)
    ended: float = float("inf")
    status: int | None = None
    stdout: str = ""
    stderr: str = ""

    @property
    def acknowledged(self) -> bool:
        return self.status == 0

    @property
    def killed(self) -> bool:
        return self.status is not None and self.status < 0

    def __str__(self) -> str:
        said = self.stderr.strip()[-600:]
        return f"{self.actor} {self.kind} [{self.fate}] ended with {self.status}: {said}"


@dataclass
class Write:
    """A token, and the files that it goes into together."""

    actor: str
    token: str
    files: frozenset[str]
    step: Step | None = None
    # Its actor has begun to undo it.
    withdrawn: bool = False


@dataclass
class Span:
    """A stretch of time in which something held."""

    actor: str
    subject: str = ""
    began: float = field(default_factory=time.monotonic)
    ended: float = float("inf")


@dataclass
class Worker:
    """What an actor has asked of one worker."""

    # What it writes, and nobody else does.
    file: str
    # The final states for which it has been given a cause.
    may_end: set[str]
    was_offered: bool = False
    was_discarded: bool = False


@dataclass(frozen=True)
class Violation:
    kind: str
    detail: str


class World:
    def __init__(self, folder: Path, program: Path) -> None:
        self.folder, self.repo = folder, folder / "repo"
        self.steps: list[Step] = []
        self.writes: dict[str, Write] = {}
        self.claims: list[Span] = []
        # From the start of a Git that was killed while it rewrote files, until that was mended.
        self.torn: list[Span] = []
        self.workers: dict[str, Worker] = {}
        self.receipts: list[Step] = []
        self.is_ending = False
        self.listed: list[str] = []
        self.looks: list[Step] = []
        self._sides: list[str] = []
        self._diary = threading.Lock()
        for made in ["bin", "tmp", "repo"]:
            (folder / made).mkdir()
        (folder / "bin/interlock").symlink_to(program.resolve())
        paths = [path for path in os.get_exec_path() if not path.endswith("interlock/bin")]
        self.environment = {
            "PATH": os.pathsep.join([str(folder / "bin"), *paths]),
            "HOME": str(folder),
            "TMPDIR": str(folder / "tmp"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "LC_ALL": "C",
        }
        (folder / ".gitconfig").write_text(
            "[user]\nname = Soak\nemail = soak@example.com\n"
            "[gc]\nauto = 0\n[maintenance]\nauto = false\n"
            f"[interlock]\nwait = {PATIENCE}\n"
        )
        (folder / "list").touch()
        (folder / "attempts").touch()
        self.git("init", "-qb", "main")
        for name in FILES:
            self._put(name, "".join(f"{slot}\n" + "-\n" * 4 for slot in SLOTS))
        # What the branches differ in, so that a switch has work to do.
        self.zones: list[str] = []
        for generation in range(3):
            for number in range(30):
                self._put(f"zone/{number}.txt", f"generation {generation}\n")
            self.git("add", ".")
            self.git("commit", "-qm", "start")
            self.zones.append(self.git("rev-parse", "HEAD:zone"))

    def _put(self, name: str, text: str) -> None:
        (self.repo / name).parent.mkdir(exist_ok=True)
        (self.repo / name).write_text(text)

    def call(self, *words: str, feed: str = "") -> subprocess.CompletedProcess[str]:
        """Runs a command that is left in peace."""
        return subprocess.run(
            words,
            cwd=self.repo,
            env=self.environment,
            input=feed,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=2 * PATIENCE,
            check=False,
        )

    def output(self, *words: str, feed: str = "") -> str:
        done = self.call(*words, feed=feed)
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(words)}: {done.stderr}")
        return done.stdout.strip()

    def git(self, *words: str, feed: str = "") -> str:
        return self.output("git", *words, feed=feed)

    @contextmanager
    def taking_side(self, side: str) -> Iterator[bool]:
        """Never waits. False if an actor is on another side now."""
        with self._diary:
            is_free = set(self._sides) <= {side}
            self._sides += [side] * is_free
        try:
            yield is_free
        finally:
            with self._diary:
                if is_free:
                    self._sides.pop()

    def note(self, step: Step) -> None:
        with self._diary, (self.folder / "steps.jsonl").open("a") as file:
            self.steps.append(step)
            print(json.dumps({**vars(step), "stdout": step.stdout[:2000]}), file=file)

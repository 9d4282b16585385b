"""A second checkout, in which hooked agents and their subagents use the shell while a person types.

Their hooks are killed and stopped. Their commands are left in peace, as no guard runs in those.
"""

import json
import os
import queue
import time
from collections import Counter
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

import chaos
from world import Step, Violation, World

AGENTS = ["p", "q"]
# The first is the agent itself. The last stops now and then, and is taken up again.
THREADS = ["", "stays", "stops"]
USER = "user"


class Deletion(NamedTuple):
    file: str
    # The content is saved only if this hook has run.
    was_announced: bool


class Desk:
    name = "desk"
    # A run without one of these outcomes has proved nothing about it.
    needed = frozenset({"credited", "put back", "undone"})

    def __init__(self, world: World, seed: int) -> None:
        self.world, self.top = world, world.folder / self.name
        # Who wrote each line, for those whose first hook ran.
        self.authors: dict[str, str] = {}
        # Who made each commit, by its message. None where its first hook was killed.
        self.committers: dict[str, tuple[str, str | None]] = {}
        self.lines: list[tuple[str, str]] = []
        self.deletable: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.deletions: list[Deletion] = []
        self.outcomes = Counter[str]()
        self.top.mkdir()
        (self.top / ".gitignore").write_text("*.secret\n")
        (self.top / USER).write_text("committed\n")
        for words in ["init -q", "config interlock.hookWait 100", "add .", "commit -qm start"]:
            self.git(*words.split())
        self.dice, self.count = Random(f"{seed} {USER}"), 0
        self.type_line()
        self.players = [self.player(agent, thread, seed) for agent in AGENTS for thread in THREADS]

    def player(self, agent: str, thread: str, seed: int) -> "Player":
        return Player(self, agent, thread, seed)

    def git(self, *words: str) -> str:
        return self.world.git("-C", str(self.top), *words)

    def jobs(self) -> list[Callable[[Callable[[], bool]], None]]:
        return [self.type, *(player.work for player in self.players)]

    def type_line(self) -> str:
        self.count += 1
        line = f"{USER}-{self.count}"
        with (self.top / USER).open("a") as file:
            print(line, file=file)
        self.authors[line] = USER
        self.lines.append((USER, line))
        return line

    def type(self, goes_on: Callable[[], bool]) -> None:
        while goes_on():
            time.sleep(self.dice.uniform(0, 2))
            file = self.type_line() + self.dice.choice([".draft", ".secret"])
            (self.top / file).write_text(f"{file}\n")
            self.deletable.put(file)

    def check(self) -> Iterator[Violation]:
        for player in self.players:
            player.hook("UserPromptSubmit", fate="")
        yield from self.check_deletions()
        for player in reversed(self.players):
            player.sweep(fate="")
        for file, line in self.lines:
            if line not in (self.top / file).read_text().split():
                yield Violation("lost write", f"{line} is not in {file}")
        committed = set[str]()
        for entry in self.git("log", "-p", "-U0", "--format=%x00%s").split("\0")[1:]:
            message, *diff = entry.splitlines()
            for line in (line[1:] for line in diff if line[1:] in self.authors and line[0] == "+"):
                committed.add(line)
                if not may_commit(*self.committers[message], self.authors[line]):
                    yield Violation("stolen write", f"{message} has {line}")
        written = {line for line, author in self.authors.items() if author != USER}
        self.outcomes["lines"], self.outcomes["credited"] = len(written), len(written & committed)

    def check_deletions(self) -> Iterator[Violation]:
        history = json.loads(
            self.world.output("interlock", "-C", str(self.top), "--json", "history")
        )
        while self.deletions:
            file, was_announced = self.deletions.pop()
            if (self.top / file).exists():
                self.outcomes["put back"] += 1
            elif was_announced:
                rows = [row for row in history if file in [one["path"] for one in row["files"]]]
                for row in rows[-1:]:
                    self.world.call("interlock", "-C", str(self.top), "undo", row["id"])
                if (self.top / file).exists():
                    self.outcomes["undone"] += 1
                else:
                    yield Violation("lost write", f"no undo brings back {file}")


def may_commit(agent: str, committer: str | None, author: str) -> bool:
    """Only a subagent that never stops keeps its lines from its sibling."""
    is_siblings = author == f"{agent}/stays" and committer == f"{agent}/stops"
    return author.partition("/")[0] == agent and not is_siblings


class Player:
    program = "sh"

    def __init__(self, desk: Desk, agent: str, thread: str, seed: int) -> None:
        self.desk, self.agent, self.thread = desk, agent, thread
        self.name = f"{agent}/{thread}" if thread else agent
        self.dice, self.count = Random(f"{seed} {self.name}"), 0
        # All are conversations of one process, which is the soak.
        self.environment = [
            "env",
            f"CLAUDE_PID={os.getpid()}",
            f"CLAUDE_CODE_SESSION_ID={agent}",
            f"INTERLOCK_ACTOR={agent}",
        ]

    def work(self, goes_on: Callable[[], bool]) -> None:
        actions: list[Callable[[], object]] = [self.append] * 4
        actions += [self.test, self.sweep, self.discard, self.draft, self.delete, self.delete]
        while goes_on():
            self.dice.choice(actions)()
            if self.thread == "stops" and self.dice.random() < 0.2:
                self.hook("SubagentStop")

    def token(self) -> str:
        self.count += 1
        return f"{self.agent}-{self.thread}-{self.count}"

    def hook(self, event: str, fate: str | None = None, **fields: object) -> bool:
        payload = {"hook_event_name": event, "session_id": self.agent, "cwd": str(self.desk.top)}
        words = [*self.environment, "interlock", "hook", "claude"]
        step = Step(self.name, "hook", words, chaos.draw_fate(self.dice) if fate is None else fate)
        feed = json.dumps({**payload, "agent_id": self.thread, **fields})
        chaos.run(self.desk.world, step, feed, Random(self.dice.random()))
        if "could not guard" in step.stdout:
            step.status, step.stderr = 1, step.stdout
        return step.acknowledged

    def shell(self, kind: str, script: str, fate: str | None = None) -> bool:
        """Returns whether the first hook ran."""
        call = {"tool_name": "Bash", "tool_use_id": self.token(), "tool_input": {"command": script}}
        was_announced = self.hook("PreToolUse", fate, **call)
        start = f'git() {{ interlock --json git "$@"; }}; cd {self.desk.top}; '
        step = Step(self.name, kind, [*self.environment, self.program, "-c", start + script])
        self.execute(step)
        if not (self.hook("PostToolUse", fate, **call) and was_announced):
            self.hook("PostToolBatch", fate="")
        return was_announced

    def execute(self, step: Step) -> None:
        chaos.run(self.desk.world, step, "", self.dice)

    def append(self) -> None:
        line, file = self.token(), f"{self.agent}-{self.thread}.txt"
        if self.shell("shell", f"sleep {self.dice.random():.2f}; echo {line} >> {file}"):
            self.desk.authors[line] = self.name
        self.desk.lines.append((file, line))

    def test(self) -> None:
        self.shell(
            "shell", f"flock --shared {self.desk.world.folder} sleep {self.dice.randint(0, 3)}"
        )

    def sweep(self, fate: str | None = None) -> None:
        message = self.token()
        was_announced = self.shell("sweep", f"git add -A && git commit -qm {message}", fate)
        self.desk.committers[message] = (self.agent, self.name if was_announced else None)

    def discard(self) -> None:
        self.shell("shell", "! git checkout .")

    def draft(self) -> None:
        file = f"{self.token()}.draft"
        self.shell("shell", f"echo {file} > {file}")
        self.desk.deletable.put(file)

    def delete(self) -> None:
        try:
            file = self.desk.deletable.get_nowait()
        except queue.Empty:
            return
        self.desk.deletions.append(Deletion(file, self.shell("shell", f"rm {file}")))

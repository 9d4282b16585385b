"""One actor: it draws an operation, does it, and records what it was told."""

import json
import time
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import chaos
from commands import Guarded, Places, Unguarded, Words, editor, insertion
from world import FILES, SLOTS, Span, Step, Worker, World, Write

# How often each is drawn.
OPERATIONS = {
    "apply": 28,
    "update": 6,
    "edit": 6,
    "commit": 14,
    "git-commit": 4,
    "undo": 3,
    "switch": 3,
    "reset": 1,
    "own-reset": 1,
    "look": 3,
    "lock": 5,
    "claim": 4,
    "worker": 6,
    "inbox": 3,
    "aside": 4,
}
# These have no counterpart without the guards.
GUARDED_ONLY = ["undo", "claim", "worker", "inbox", "aside"]
# Each must succeed whatever else goes on, and harm none of it.
ASIDES = ["status", "history", "recover", "gc", "checkpoint save", "worker list", "git status"]
TRIES = 10
# The same for all, so that landings are checked in batches.
CHECK = "test -d landed"
STRATEGIES = ["merge", "squash", "rebase", "ff-only"]


class Ending(NamedTuple):
    """How a worker ends if it is left in peace."""

    weight: int
    options: Words
    last: str
    states: list[str]


ENDINGS = [
    Ending(4, [], "", ["succeeded"]),
    Ending(2, [], "; git add .; git commit -qm work", ["succeeded"]),
    Ending(3, ["--land", f"--check={CHECK}"], "", ["succeeded"]),
    Ending(1, ["--retries=1"], "; exit 1", ["failed"]),
    Ending(1, ["--timeout=1s"], "; setsid sleep 200 & sleep 200", ["timed_out"]),
]


class Actor:
    def __init__(self, number: int, seed: int, world: World, commands: Unguarded) -> None:
        self.name, self.world, self.commands = f"a{number}", world, commands
        self.dice = Random(f"{seed} {number}")
        self.count = 0
        # `git commit -a` leaves new files out, and so would split a write that makes one.
        self.makes_files = number % 2 == 0
        self.last: Write | None = None

    def work(self, operations: list[str], goes_on: Callable[[], bool]) -> None:
        weights = [OPERATIONS[name] for name in operations]
        while goes_on():
            (name,) = self.dice.choices(operations, weights)
            getattr(self, name.replace("-", "_"))()

    def run(
        self,
        kind: str,
        words: Words,
        feed: str = "",
        write: Write | None = None,
        fate: str | None = None,
    ) -> Step:
        step = Step(self.name, kind, words, chaos.draw_fate(self.dice) if fate is None else fate)
        if write:
            write.step = step
        chaos.run(self.world, step, feed, Random(self.dice.random()))
        if step.killed and "commit" in kind:
            # The history may lack that commit, and an undo of what it took would be nobody's.
            self.last = None
        return step

    def insist(self, kind: str, words: Words) -> Step:
        """Repeats a command for as long as it is killed."""
        while (step := self.run(kind, words)).killed:
            pass
        return step

    def interlock(self, *words: str) -> Words:
        return Guarded().interlock(self.name, *words)

    def token(self) -> str:
        self.count += 1
        return f"{self.name}-{self.count};"

    def begin(self, token: str, files: list[str]) -> Write:
        write = self.world.writes[token] = Write(self.name, token, frozenset(files))
        return write

    def apply(self, files: list[str] | None = None, fence: str = "") -> None:
        token = self.token()
        places: Places = {
            file: self.dice.choice(SLOTS) for file in files or self.dice.sample(FILES, 3)
        }
        if self.makes_files and not files and self.dice.random() < 0.2:
            places[f"new/{token[:-1]}"] = None
        options = [f"--fence={fence}"] * bool(fence) + ["--no-sync"] * (self.dice.random() < 0.7)
        words, feed = self.commands.apply(self.name, token, places, options)
        self.last = self.begin(token, list(places))
        self.run("apply", words, feed, self.last)

    def one_line(self, kind: str, command: Callable[[str, str], Words]) -> None:
        token, file = self.token(), self.dice.choice(FILES)
        words = command(file, insertion(token, self.dice.choice(SLOTS)))
        self.run(kind, words, write=self.begin(token, [file]))

    def update(self) -> None:
        self.one_line("update", lambda file, script: self.commands.update(self.name, file, script))

    def edit(self) -> None:
        def command(file: str, script: str) -> Words:
            guard = ["edit", "--path", file]
            return self.commands.wrap(self.name, guard, editor(script, file))

        self.one_line("edit", command)

    def undo(self) -> None:
        write, self.last = self.last, None
        if write and write.step and write.step.acknowledged:
            write.withdrawn = True
            step = self.run("undo", self.interlock("undo", json.loads(write.step.stdout)["id"]))
            write.withdrawn = step.acknowledged or step.killed

    def commit(self) -> None:
        self.apply()
        words = self.commands.commit(self.name, self.token())
        if '"stale"' in self.run("commit", words).stderr:
            # Someone has switched branch, and this is how an actor says that it knows.
            branch = self.world.git("branch", "--show-current")
            self.rewrite("switch back", self.commands.git(self.name, "switch", "-q", branch))
            self.run("commit", self.commands.commit(self.name, self.token()))

    def git_commit(self) -> None:
        if self.makes_files:
            return self.commit()
        self.apply()
        # It would commit the absence of a file that a killed Git had been about to write.
        with self.world.taking_side("commit all") as is_safe:
            if is_safe:
                self.run("git-commit", self.commands.git(self.name, "commit", "-qam", self.token()))

    def switch(self) -> None:
        git, branch = self.world.git, self.token()[:-1]
        head = git("rev-parse", "HEAD")
        entries = [line for line in git("ls-tree", head).splitlines() if "\tzone" not in line]
        entries.append(f"040000 tree {self.dice.choice(self.world.zones)}\tzone")
        tree = git("mktree", feed="\n".join(entries) + "\n")
        git(
            "update-ref", f"refs/heads/{branch}", git("commit-tree", tree, "-p", head, "-m", "zone")
        )
        self.rewrite("switch", self.commands.git(self.name, "switch", "-q", branch))

    def reset(self) -> None:
        self.rewrite("reset", self.commands.git("", "reset", "-q", "--hard"))

    def own_reset(self) -> None:
        self.rewrite("own-reset", self.commands.git(self.name, "reset", "-q", "--hard"))

    def rewrite(self, kind: str, words: Words) -> None:
        """A killed Git leaves half of its work, which a user mends with a reset."""
        span, fate = Span(self.name), chaos.draw_fate(self.dice)
        if "kill" not in fate:
            self.run(kind, words, fate=fate)
            return
        with self.world.taking_side("tear") as may_tear:
            if self.run(kind, words, fate=fate if may_tear else "").killed:
                self.world.torn.append(span)
                mend = self.commands.git("", "reset", "-q", "--hard")
                any(self.run("reset", mend).acknowledged for _ in range(TRIES))
                span.ended = time.monotonic()

    def look(self) -> None:
        if (step := self.run("look", self.commands.look(self.name))).acknowledged:
            self.world.looks.append(step)

    def aside(self) -> None:
        self.run("aside", self.interlock(*self.dice.choice(ASIDES).split()))

    def lock(self) -> None:
        token = self.token()
        script = f"cd ~ && cp list {self.name} && echo '{token}' >> {self.name}"
        script += f" && exec mv {self.name} list"
        words = self.commands.wrap(self.name, ["lock", "list"], ["sh", "-c", script])
        if self.run("lock", words).acknowledged:
            self.world.listed.append(token)

    def claim(self) -> None:
        file = self.dice.choice(FILES)
        step = self.run("claim", self.interlock("claim", file))
        if step.acknowledged:
            span = Span(self.name, file)
            self.world.claims.append(span)
            self.apply([file], json.loads(step.stdout)["token"])
            span.ended = time.monotonic()
        if step.acknowledged or step.killed:
            self.insist("release", self.interlock("release"))

    def worker(self) -> None:
        """Starts a worker, lets it end in some way, and lands or removes what it leaves."""
        token = self.token()
        name, file = token[:-1], f"landed/{token[:-1]}"
        script = f"echo $INTERLOCK_WORKER >> ~/attempts; mkdir -p landed; echo '{token}' > {file}"
        files = [file, *self.dice.sample(FILES, self.dice.choice([0, 0, 1]))]
        for shared in files[1:]:
            script += f"; sed -i '{insertion(token, self.dice.choice(SLOTS))}' {shared}"
        self.begin(token, files)
        (ending,) = self.dice.choices(ENDINGS, [ending.weight for ending in ENDINGS])
        worker = self.world.workers[name] = Worker(file, set(ending.states))
        worker.was_offered = "--land" in ending.options
        options = ["--detach", f"--name={name}", *ending.options]
        step = self.run(
            "run", self.interlock("run", *options, "--", "sh", "-ec", script + ending.last)
        )
        # The supervisor shares its starter's fate, and so may the Git that makes its worktree.
        if "kill" in step.fate:
            worker.may_end |= {"lost", "failed", "cancelled"}
        if not step.acknowledged:
            return
        if self.dice.random() < 0.25:
            worker.may_end.add("lost")
            chaos.strike_supervisor(json.loads(step.stdout)["pid"], Random(self.dice.random()))
        if self.dice.random() < 0.15:
            worker.may_end.add("cancelled")
            self.insist("cancel", self.interlock("worker", "cancel", name))
        self.insist("wait", self.interlock("worker", "wait", name))
        shown = self.insist("show", self.interlock("worker", "show", name))
        if shown.acknowledged and json.loads(shown.stdout)["state"] == "succeeded":
            self.land(name, worker)
        elif not self.insist("remove", self.interlock("worker", "remove", name)).acknowledged:
            self.discard(name, worker)

    def land(self, name: str, worker: Worker) -> None:
        if self.dice.random() < 0.2:
            # It must be refused, unless the work has landed.
            self.run("remove", self.interlock("worker", "remove", name))
        worker.was_offered = True
        strategy = self.dice.choice(STRATEGIES)
        words = self.interlock("land", name, f"--check={CHECK}", f"--strategy={strategy}")
        landed = self.insist("land", words).acknowledged
        if not landed and strategy == "ff-only":
            words[-1] = "--strategy=rebase"
            landed = self.insist("land", words).acknowledged
        if self.dice.random() < 0.3:
            self.insist("land", words) if landed else self.discard(name, worker)

    def discard(self, name: str, worker: Worker) -> None:
        worker.was_discarded = True
        self.insist("discard", self.interlock("worker", "remove", "--force", name))

    def inbox(self) -> None:
        step = self.run("inbox", self.interlock("inbox", "--limit=3", "--visibility=1s"))
        for outcome in json.loads(step.stdout) if step.acknowledged else []:
            if self.dice.random() < 0.7:
                receipt = self.run("ack", self.interlock("inbox", "ack", outcome["id"]))
                self.world.receipts.append(receipt)

"""Judges a quiet repository against the record of what the actors were told.

It knows nothing of Interlock's formats or merges. It reads files, asks plain Git, and compares sets
of tokens. Of Interlock it uses only what a user would, to get work back or to see that it is free.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import family
from outcomes import Outcomes
from world import FILES, TOKEN, Step, Violation, World

# Each token, and the files that hold it.
Holdings = dict[str, set[str]]
# What a step may be told, besides success. Anything else is a failure of the product.
REFUSALS = {
    "apply": '"claimed"',
    "update": '"claimed"',
    "edit": '"claimed"',
    "undo": '"(conflict|invalid)"',
    "commit": '"(claimed|stale|conflict|invalid)"',
    "git-commit": '"(stale|conflict)"|nothing (added )?to commit|no changes added',
    # `git add` fails by itself if a file that it has listed is deleted before it is read.
    # A subagent that is taken up again during a sibling's commit gets its changes back.
    "sweep": r"nothing (added )?to commit|no changes added|\.draft.*: No such file"
    r"|would commit uncommitted changes of \w/stops \([^)]*\), so it has been rolled back",
    "switch": '"owned"|would be overwritten',
    "switch back": '"owned"|would be overwritten',
    "own-reset": '"owned"',
    "claim": '"claimed"',
    # Its time can run out while its worktree is being made.
    "run": "timed out after",
    "wait": '"state"',
    "remove": '"in_use"',
    "land": '"conflict"',
}
NO_PLACE = r'no such slot|"conflict".*"message":"shared/\d+.txt'


def holdings(lines: Iterable[tuple[str, str]]) -> Holdings:
    held: Holdings = defaultdict(set)
    for file, line in lines:
        if TOKEN.fullmatch(line):
            held[line].add(file)
    return held


def changes(diff: str) -> tuple[Holdings, Holdings]:
    """The tokens that a diff adds and removes. One that only moves is in neither."""
    file, net = "", Counter[tuple[str, str]]()
    for line in diff.splitlines():
        if line.startswith("diff --git "):
            file = line.rpartition(" b/")[2]
        elif line[:1] in ("+", "-"):
            net[file, line[1:]] += 1 if line[0] == "+" else -1
    return holdings(+net), holdings(-net)


class Checker:
    """Remembers what it has read, so that each round costs only what that round did."""

    def __init__(self, world: World) -> None:
        self.world, self.outcomes = world, Outcomes(world)
        self.seen: set[str] = set()
        self.steps_read = 0
        self.committed: Holdings = defaultdict(set)
        # In the checkpoint of a reset that had the right to discard it.
        self.discarded: Holdings = defaultdict(set)
        # Committed while a killed Git had left half of its work.
        self.split: set[str] = set()

    def check(self) -> Iterator[Violation]:
        yield from self.answers()
        yield from self.outcomes.settle()
        yield from (Violation("survivor", command) for command in family.outlasting(120))
        yield from self.locks()
        yield from self.outcomes.check()
        disk = self.read_disk()
        self.read_checkpoints(disk)
        yield from self.commits()
        while self.world.looks:
            look = self.world.looks.pop()
            seen = holdings(line.partition(":")[::2] for line in look.stdout.splitlines())
            yield from self.wholeness(seen, f"a look by {look.actor}", self.was_torn(look))
        yield from self.wholeness(disk, "the working tree", torn=False)
        yield from self.losses(disk)
        yield from self.claims()
        fsck = self.world.call("git", "fsck", "--strict", "--no-dangling")
        if fsck.returncode != 0 or fsck.stdout or fsck.stderr:
            yield Violation("fsck", fsck.stdout + fsck.stderr)

    def answers(self) -> Iterator[Violation]:
        steps, self.steps_read = self.world.steps[self.steps_read :], len(self.world.steps)
        for step in steps:
            refusal = REFUSALS.get(step.kind)
            is_refused = step.status and refusal and re.search(refusal, step.stdout + step.stderr)
            # A killed Git can leave a file missing or empty, and then a write finds no place in it.
            if step.status and step.status > 0 and self.was_torn(step):
                is_refused = is_refused or re.search(NO_PLACE, step.stderr)
            is_expected = step.acknowledged or (step.killed and "kill" in step.fate) or is_refused
            if not is_expected or "panicked" in step.stderr:
                yield Violation("failure", str(step))

    def locks(self) -> Iterator[Violation]:
        """With every actor gone, everything can be had at once and with no help."""
        for command in [
            "recover",
            "bulk --wait 0 -- true",
            "lock list --wait 0 -- true",
            "edit --wait 0 --path shared -- true",
            "git commit -q --allow-empty --only -m probe",
            "git reset -q",
        ]:
            if (done := self.world.call("interlock", *command.split())).returncode != 0:
                yield Violation("stuck lock", f"{command}: {done.stderr}")
        status = json.loads(self.world.output("interlock", "--json", "status"))
        for key in ["holders", "waiters", "locks", "claims"]:
            if status[key]:
                yield Violation("stuck lock", f"{key}: {status[key]}")
        for lock in (self.world.repo / ".git").rglob("*.lock"):
            if "interlock" not in lock.relative_to(self.world.repo).parts:
                yield Violation("stuck lock", str(lock))

    def read_disk(self) -> Holdings:
        repo = self.world.repo
        files = [*(repo / name for name in FILES), *repo.glob("new/*"), *repo.glob("landed/*")]
        return holdings(
            (str(file.relative_to(repo)), line)
            for file in files
            if file.exists()
            for line in file.read_text().splitlines()
        )

    def read_checkpoints(self, disk: Holdings) -> None:
        for one in json.loads(self.world.output("interlock", "--json", "checkpoint", "list")):
            if one["id"] in self.seen or "reset" not in one["label"]:
                continue
            self.seen.add(one["id"])
            added, removed = changes(
                self.world.output("interlock", "checkpoint", "diff", one["id"])
            )
            for token, write in self.world.writes.items():
                files = disk.get(token, set()) - removed.get(token, set()) | added.get(token, set())
                # Nobody owns what a killed command wrote.
                is_owned = write.step is not None and write.step.acknowledged
                if one["actor"] in (None, write.actor) or not is_owned:
                    self.discarded[token] |= files

    def commits(self) -> Iterator[Violation]:
        """A commit adds whole writes of its own actor, and takes none away."""
        git, writes = self.world.git, self.world.writes
        steps = {step.words[-1]: step for step in self.world.steps if "commit" in step.kind}
        new = set(git("rev-list", "--branches", "--no-merges").split()) - self.seen
        self.seen |= new
        log = ["log", "--stdin", "--no-walk", "-p", "-U0", "--no-renames", "--format=%x00%H %s"]
        entries = git(*log, feed="\n".join(new)).split("\0")[1:] if new else []
        commits = [
            (entry[:40], entry[41:].partition("\n")[0], *changes(entry)) for entry in entries
        ]
        for _, message, added, _ in commits:
            step = steps.get(message)
            for token, files in added.items():
                self.committed[token] |= files
                if step and self.was_torn(step):
                    self.split.add(token)
        for commit, message, added, removed in commits:
            yield from self.wholeness(added, f"commit {commit}", torn=False)
            if (step := steps.get(message)) and self.was_torn(step):
                continue
            for token in removed:
                if not (token in writes and writes[token].withdrawn):
                    yield Violation("lost write", f"commit {commit} takes {token} away")
            for write in (writes[token] for token in added if token in writes):
                if step and write.actor != step.actor and write.step and write.step.acknowledged:
                    yield Violation("stolen write", f"{step.actor} has {write.token} in {commit}")
        messages = set(git("log", "--branches", "--format=%s").splitlines())
        for message, step in steps.items():
            if step.acknowledged and message not in messages:
                yield Violation("lost write", f"the commit {message} is on no branch")

    def was_torn(self, step: Step) -> bool:
        return any(span.began < step.ended and step.began < span.ended for span in self.world.torn)

    def wholeness(self, held: Holdings, where: str, torn: bool) -> Iterator[Violation]:
        for token, files in held.items():
            write = self.world.writes.get(token)
            if write is None or files == write.files:
                continue
            # A reset leaves untracked files, and a killed Git anything. Both need a whole to split.
            is_gits = torn or token in self.split or all(f.startswith("new/") for f in files)
            if not (is_gits and self.committed[token] | self.discarded[token] == write.files):
                yield Violation("half apply", f"{where} has {token} only in {sorted(files)}")

    def losses(self, disk: Holdings) -> Iterator[Violation]:
        found = self.world.call("git", "grep", ";$", "HEAD").stdout.splitlines()
        head = holdings(line.removeprefix("HEAD:").partition(":")[::2] for line in found)
        for token, write in self.world.writes.items():
            step, here = write.step, disk.get(token, set())
            if step is None or write.withdrawn:
                continue
            kept = here | self.committed[token] | self.discarded[token]
            if step.acknowledged and kept != write.files:
                yield Violation("lost write", f"{token} is not in {sorted(write.files - kept)}")
            if kept and step.status is not None and step.status > 0:
                yield Violation("refused write", f"{token} is in {sorted(kept)}: {step}")
        for token, files in head.items():
            is_withdrawn = token in self.world.writes and self.world.writes[token].withdrawn
            if files - disk.get(token, set()) and not is_withdrawn:
                yield Violation("lost write", f"{token} is in HEAD, and not on disk")
        for token in set(self.world.listed) - set((self.world.folder / "list").read_text().split()):
            yield Violation("lost write", f"{token} is not in the list under the lock")

    def claims(self) -> Iterator[Violation]:
        while self.world.claims:
            claim = self.world.claims.pop()
            for write in self.world.writes.values():
                step = write.step
                if (
                    step
                    and step.acknowledged
                    and claim.began < step.began
                    and step.ended < claim.ended
                    and claim.subject in write.files
                    and write.actor != claim.actor
                ):
                    yield Violation("broken claim", f"{write.token} under {claim.actor}'s claim")

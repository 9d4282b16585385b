"""Each method's command line. A keyword is the flag of that name: `no_verify` is `--no-verify`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypedDict, TypeVar, Unpack

from . import types

T = TypeVar("T", covariant=True)
Path: TypeAlias = str | os.PathLike[str]
# A str is a sequence too, and would be taken letter by letter.
Paths: TypeAlias = list[str] | list[Path] | tuple[Path, ...]
Words: TypeAlias = list[str] | tuple[str, ...]
# Seconds, or a text such as "500ms" or "5m".
Duration: TypeAlias = float | str


@dataclass(frozen=True)
class Call(Generic[T]):
    """A command that prints `T`."""

    words: list[str]
    input: bytes = b""


def flags(**given: object) -> list[str]:
    """A value stays in its flag's word, so that none is taken for a flag."""
    named = ((f"--{name.rstrip('_').replace('_', '-')}", value) for name, value in given.items())
    wanted = ((flag, value) for flag, value in named if value is not None and value is not False)
    return [flag if value is True else f"{flag}={value}" for flag, value in wanted]


def listed(words: Sequence[Path | None]) -> list[str]:
    if isinstance(words, str):
        raise TypeError(f"a list is needed, such as [{words!r}]")
    return [os.fspath(word) for word in words if word is not None]


def _call(command: str, operands: Sequence[Path | None] = (), /, **given: object) -> Call[Any]:
    return Call([*command.split(), *flags(**given), "--", *listed(operands)])


class Waiting(TypedDict, total=False):
    wait: Duration


class BulkOptions(Waiting, total=False):
    checkpoint: bool
    skip_missing: bool


class ApplyOptions(Waiting, total=False):
    key: str
    epoch: str
    fence: str
    no_sync: bool


class HistoryOptions(TypedDict, total=False):
    actor: str
    since: str
    limit: int


class UndoOptions(Waiting, total=False):
    actor: str
    since: str
    skip_conflicts: bool


class RunOptions(TypedDict, total=False):
    name: str
    from_: str
    in_place: bool
    warm: bool
    resume: str
    timeout: Duration
    grace: Duration
    retries: int
    coalesce: str
    land: bool
    check: str
    notify: str


class LandOptions(Waiting, total=False):
    actor: str
    check: str
    strategy: types.Strategy
    onto: str
    push: bool
    pr: bool
    base: str
    remote: str
    message: str
    no_verify: bool
    keep_both: bool
    allow_revert: bool
    keep: bool


def edit(
    paths: Paths = (), *, wait: Duration | None = None, epoch: str | None = None
) -> Call[types.Held]:
    """Keeps bulk changes and other writers of `paths` out, and records the change of those."""
    named = [f"--path={path}" for path in listed(paths)]
    return Call(["edit", "--hold", *named, *flags(wait=wait, epoch=epoch)])


def bulk(**options: Unpack[BulkOptions]) -> Call[types.Held]:
    """Keeps all edits and other bulk changes out."""
    return Call(["bulk", "--hold", *flags(**options)])


def apply(patch: str | bytes, **options: Unpack[ApplyOptions]) -> Call[types.Receipt]:
    """Applies a diff, a `*** Begin Patch` envelope or JSON edits, whole or not at all."""
    return call(["apply", *flags(**options)], patch)


def commit(
    message: str, paths: Paths = (), *, no_verify: bool = False, wait: Duration | None = None
) -> Call[types.Commit]:
    """Commits the actor's lines, and nobody else's."""
    return _call("commit", paths, message=message, no_verify=no_verify, wait=wait)


def status() -> Call[types.Status]:
    return _call("status")


def epoch() -> Call[types.Epoch]:
    return _call("epoch")


def history(paths: Paths = (), **options: Unpack[HistoryOptions]) -> Call[list[types.Event]]:
    """Oldest first."""
    return _call("history", paths, **options)


def events(paths: Paths = (), **options: Unpack[HistoryOptions]) -> Call[types.Event]:
    """The history so far, and then each new event, until the iterator is closed."""
    return _call("history --follow", paths, **options)


def show(id: str) -> Call[types.Shown]:
    return _call("show", [id])


def blame(file: Path) -> Call[list[types.BlamedLine]]:
    return _call("blame", [file])


def undo(id: str | None = None, **options: Unpack[UndoOptions]) -> Call[types.Receipt]:
    """By default it takes back the actor's last step. All later work stays."""
    return _call("undo", [id], **options)


def preview_undo(id: str | None = None, **options: Unpack[UndoOptions]) -> Call[types.Preview]:
    return _call("undo --dry-run", [id], **options)


def restore(
    paths: Paths, *, at: str, dry_run: bool = False, wait: Duration | None = None
) -> Call[types.Restored]:
    return _call("restore", paths, at=at, dry_run=dry_run, wait=wait)


def run(command: Words, **options: Unpack[RunOptions]) -> Call[types.Worker]:
    """Starts a worker, which goes on without this process."""
    return _call("run --detach", command, **options)


def worker(id: str) -> Call[types.Worker]:
    return _call("worker show", [id])


def workers(
    *, all: bool = False, branches: bool = False, size: bool = False
) -> Call[list[types.ListedWorker]]:
    return _call("worker list", all=all, branches=branches, size=size)


def wait_for_workers(
    ids: Words = (), *, wait: Duration | None = None
) -> Call[list[types.ListedWorker]]:
    """Gives them in their final states, succeeded or not. By default it is all live ones."""
    return _call("worker wait", ids, wait=wait)


def logs(id: str) -> Call[types.Log]:
    """What a worker prints, until it has ended."""
    return _call("worker logs --follow", [id])


def worker_diff(id: str) -> Call[types.Diff]:
    return _call("worker diff", [id])


def cancel_worker(id: str) -> Call[types.Worker]:
    return _call("worker cancel", [id])


def remove_worker(id: str, *, force: bool = False) -> Call[types.Worker]:
    return _call("worker remove", [id], force=force)


def inbox(
    *, limit: int | None = None, visibility: Duration | None = None, peek: bool = False
) -> Call[list[types.Outcome]]:
    """Takes the outcomes of workers. Each comes again until it is acknowledged."""
    return _call("inbox", limit=limit, visibility=visibility, peek=peek)


def acknowledge(ids: Words) -> Call[types.Acknowledged]:
    return _call("inbox ack", ids)


def conflicts() -> Call[list[types.Conflict]]:
    return _call("conflicts")


def land(id: str | None = None, **options: Unpack[LandOptions]) -> Call[types.Landing]:
    """Lands a worker, a branch or a worktree. By default it is this worktree."""
    return _call("land", [id], **options)


def call(words: Words, input: str | bytes = b"") -> Call[Any]:
    """Any other command that prints one result, or none."""
    return Call(listed(words), input.encode() if isinstance(input, str) else input)

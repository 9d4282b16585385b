# Generated from docs/output.schema.json by .ci/client-types.

from __future__ import annotations

from typing import Literal, NotRequired, TypeAlias, TypedDict


class Acknowledged(TypedDict):
    acknowledged: list[str]


Action: TypeAlias = Literal["added", "modified", "deleted"]


class ActorFiles(TypedDict):
    actor: str
    files: list[str]


class AgentSetup(TypedDict):
    agent: str
    files: list[str]
    """
    Those that have changed.
    """
    next: list[str]
    """
    What is left to the user.
    """


class AuditedCommand(TypedDict):
    command: list[str]
    exit: int | None
    number: int
    output: str
    signal: int | None
    timed_out: bool


class BlamedLine(TypedDict):
    actor: str | None
    """
    Null for the user.
    """
    likely: NotRequired[bool]
    line: int
    """
    From 1.
    """
    sent: NotRequired[str | None]
    """
    The branch that has it.
    """
    text: str


Cause: TypeAlias = Literal["none", "head", "actor", "together", "flaky"]


class ChangedPath(TypedDict):
    added: int
    files: int
    path: str
    removed: int
    sent: NotRequired[str | None]
    """
    The branch that has all these lines.
    """


class Changes(TypedDict):
    """
    One owner's uncommitted changes.
    """

    actor: str | None
    """
    Null for the user.
    """
    added: int
    files: int
    paths: list[ChangedPath]
    removed: int


class Checkpoint(TypedDict):
    actor: str | None
    automatic: bool
    files: int
    id: str
    label: str
    pinned: bool
    skipped: list[str]
    """
    What was too large to keep.
    """
    time: float


class Claim(TypedDict):
    actor: str
    globs: list[str]
    seconds_left: float
    token: str


class Collected(TypedDict):
    dropped: int
    freed_bytes: int
    kept_bytes: int


class Commit(TypedDict):
    files: list[str]
    id: str
    unowned: list[str]


class Concern(TypedDict):
    next: str
    what: str


class Conflict(TypedDict):
    between: list[str]
    """
    Two names. A target comes second.
    """
    paths: list[str]


class DemoLine(TypedDict):
    command: str
    output: str
    who: str


class DemoScene(TypedDict):
    command: str
    lost_with: int
    lost_without: int
    name: str
    story: str
    total: int


class Diagnosis(TypedDict):
    """
    Whose changes make a command fail.
    """

    actors: list[str | None]
    """
    Null for the user.
    """
    cause: Cause
    fails_without: bool
    operations: list[str]
    output: str
    """
    Its end.
    """
    runs: int


class Diff(TypedDict):
    diff: str


class Ending(TypedDict):
    exit: int | None
    output: str
    signal: int | None
    timed_out: bool


class Epoch(TypedDict):
    chain: list[str]
    """
    The checkouts around it, and itself.
    """
    epoch: int
    root: str
    token: str


ErrorKind: TypeAlias = Literal[
    "usage",
    "invalid",
    "lookup",
    "unavailable",
    "stale",
    "conflict",
    "io",
    "read_only",
    "suspended",
    "timeout",
    "deadlock",
    "recovery_required",
    "owned",
    "hook_failed",
    "claimed",
    "fenced",
    "unknown",
    "command_not_runnable",
    "command_not_found",
    "in_use",
    "check_failed",
    "cancelled",
]


Fact: TypeAlias = dict[str, str] | str | float | None
"""
Each actor's value, the latest, or their sum.
"""


class FailedRacer(TypedDict):
    exit: int | None
    output: str
    racer: int
    signal: int | None
    timed_out: bool


class FileChange(TypedDict):
    action: Action
    hash: str | None
    """
    The BLAKE3 hash of its new content.
    """
    path: str


class FileCounts(TypedDict):
    added: int
    path: str
    removed: int


class Held(TypedDict):
    """
    A section that is held until standard input closes.
    """

    chain: list[str]
    epoch: int | None
    """
    Null if the checkout is gone.
    """
    root: str
    section: str
    """
    A child that has this in INTERLOCK_SECTION joins.
    """
    token: str | None


class Id(TypedDict):
    id: str


class KeptCopy(TypedDict):
    actor: str | None
    attention: bool
    id: str
    path: str
    time: float


LandingState: TypeAlias = Literal[
    "queued", "landed", "conflict", "check_failed", "refused", "interrupted"
]


class Lock(TypedDict):
    actor: str | None
    host: str | None
    kind: str
    """
    `lock` or `once`.
    """
    names: list[str]
    pid: int
    shared: bool
    token: str | None
    """
    Null while it waits.
    """


class Log(TypedDict):
    """
    The next piece of a log.
    """

    log: str


class Notice(TypedDict):
    """
    A line on standard error, such as on whom the command waits for.
    """

    notice: str


class PastVersion(TypedDict):
    exact: bool
    path: str
    source: str
    """
    The id of an operation, a checkpoint or a commit.
    """
    time: float | None


class Plan(TypedDict):
    diff: str
    files: list[FileChange]
    id: str


class Present(TypedDict):
    actor: str
    doing: str
    state: str
    """
    `idle`, `busy` or `waiting`.
    """
    summary: str


class Preview(TypedDict):
    """
    What an undo would change.
    """

    diff: str
    files: list[FileChange]
    id: None


class Problem(TypedDict):
    code: ErrorKind
    hint: str
    """
    The next step.
    """
    message: str


class PullRequest(TypedDict):
    open: bool
    url: str | None
    """
    Unless it is `open`, the page that opens it.
    """


class Receipt(TypedDict):
    """
    A change that has been made.
    """

    files: list[FileChange]
    id: str
    """
    What to undo it by.
    """
    repeated: bool
    """
    Whether an earlier call with the same key has made it.
    """


class Recovered(TypedDict):
    applied: bool
    files: int
    id: str


class Recovery(TypedDict):
    abandoned: list[str]
    """
    The folders with the files of applies that were given up.
    """
    attention: list[KeptCopy]
    recovered: list[Recovered]


class Restored(TypedDict):
    diff: NotRequired[str | None]
    """
    Only for a dry run.
    """
    files: list[FileChange]
    id: str | None
    """
    Null for a dry run, and if nothing differs.
    """
    versions: list[PastVersion]


class Rival(TypedDict):
    name: str
    paths: list[str]


class Round(TypedDict):
    check: Ending
    failed: int
    failure: FailedRacer | None
    """
    One racer that failed.
    """
    killed: int
    overlapped: int
    passed: bool
    paused: int
    peak: int
    round: int
    succeeded: int
    timed_out: int


SectionKind: TypeAlias = Literal["edit", "bulk", "index", "inner"]


Severity: TypeAlias = Literal["ok", "warning", "failure"]


class SharedFile(TypedDict):
    command: str | None
    path: str
    readers: list[int]
    reason: str
    rung: str
    """
    `separate`, `compare` or `serialize`.
    """
    writers: list[int]
    """
    The commands' numbers.
    """


class SharedResource(TypedDict):
    actors: list[str | None]
    bypassed: int
    command: str | None
    conflicts: int
    gave_up: int
    kind: str
    """
    `file`, `checkout`, `index`, `lock` or `once`.
    """
    longest_wait_seconds: float
    name: str | None
    path: str | None
    reason: str
    rung: str
    """
    `separate`, `compare` or `serialize`.
    """
    waited_seconds: float
    waits: int
    writes: int


class Shim(TypedDict):
    """
    Guarded Git, and the folder to put first on PATH.
    """

    folder: str
    git: str


class Shown(TypedDict):
    """
    One row of the history.
    """

    actor: str | None
    """
    Null for the user.
    """
    checkpoint: str | None
    commit: str | None
    diff: str
    files: list[FileChange]
    id: str
    kind: str
    label: str
    time: float


Strategy: TypeAlias = Literal["merge", "squash", "rebase", "ff-only"]


class Synced(TypedDict):
    conflicts: list[str]
    files: list[FileChange]
    id: str | None


class Tracing(TypedDict):
    notes: list[str]
    """
    What it changes about how commands run.
    """
    on: bool


class Version(TypedDict):
    version: str


WorkerState: TypeAlias = Literal[
    "queued",
    "running",
    "stopping",
    "retrying",
    "succeeded",
    "failed",
    "cancelled",
    "timed_out",
    "lost",
    "external",
]


class WorktreePath(TypedDict):
    path: str


class Check(TypedDict):
    detail: str
    hint: str | None
    name: str
    severity: Severity


class CheckpointRestored(TypedDict):
    checkpoint: str | None
    """
    The one that was saved first.
    """
    files: list[FileChange]
    id: str | None
    refs: list[str]
    """
    The refs at which lost commits are back.
    """


class Checkup(TypedDict):
    checks: list[Check]
    ok: bool
    """
    Whether Interlock can work here.
    """


class CommandAudit(TypedDict):
    commands: list[AuditedCommand]
    shared: list[SharedFile]


class Demo(TypedDict):
    scenes: list[DemoScene]
    seconds: float
    story: list[DemoLine]


class Event(TypedDict):
    """
    One row of the history.
    """

    actor: str | None
    """
    Null for the user.
    """
    checkpoint: str | None
    commit: str | None
    files: list[FileChange]
    id: str
    kind: str
    label: str
    time: float


class Failure(TypedDict):
    """
    One of Interlock's own failures, as a line on standard error.
    """

    error: Problem


class HistoryAudit(TypedDict):
    shared: list[SharedResource]


class Landing(TypedDict):
    """
    A command in a worktree of its own, or a worktree or branch that Interlock has not made.
    """

    attempts: int
    branch: str | None
    checked: bool
    command: list[str]
    commit: str | None
    conflicts: list[str]
    """
    The paths that kept it from landing.
    """
    created: float
    ended: float | None
    exit_code: int | None
    id: str
    kept_both: list[str]
    landing: LandingState | None
    name: str
    new: bool
    """
    False if the target had it before.
    """
    pid: int | None
    """
    The supervisor's.
    """
    pull_request: PullRequest | None
    reason: str | None
    signal: int | None
    started: float | None
    state: WorkerState
    strategy: Strategy
    target: str | None
    """
    The branch that it lands on.
    """
    worktree: str | None


class ListedWorker(TypedDict):
    """
    One with a worktree or a branch also has the counts.
    """

    added: NotRequired[int]
    ahead: NotRequired[int]
    """
    Commits that its target lacks.
    """
    attempts: int
    branch: str | None
    command: list[str]
    commit: str | None
    conflicts: list[str]
    """
    The paths that kept it from landing.
    """
    conflicts_with: NotRequired[list[Rival] | None]
    created: float
    ended: float | None
    exit_code: int | None
    files: NotRequired[int]
    id: str
    landing: LandingState | None
    name: str
    pid: int | None
    """
    The supervisor's.
    """
    reason: str | None
    removed: NotRequired[int]
    signal: int | None
    size: NotRequired[int | None]
    """
    In bytes.
    """
    started: float | None
    state: WorkerState
    target: str | None
    """
    The branch that it lands on.
    """
    worktree: str | None


class Outcome(TypedDict):
    """
    A worker that has ended. Its `id` is the outcome's.
    """

    attempts: int
    branch: str | None
    command: list[str]
    commit: str | None
    conflicts: list[str]
    """
    The paths that kept it from landing.
    """
    created: float
    deliveries: int
    ended: float | None
    exit_code: int | None
    failure: str | None
    """
    Why its latest notification failed.
    """
    id: str
    landing: LandingState | None
    name: str
    pid: int | None
    """
    The supervisor's.
    """
    reason: str | None
    signal: int | None
    started: float | None
    state: WorkerState
    target: str | None
    """
    The branch that it lands on.
    """
    worker: str
    """
    The worker's id.
    """
    worktree: str | None


class Participant(TypedDict):
    actor: str | None
    command: str | None
    kind: SectionKind
    pid: int
    root: str
    seconds: float | None


class Race(TypedDict):
    passed: bool
    racers: int
    rounds: list[Round]
    seed: int


class Setup(TypedDict):
    agents: list[AgentSetup]
    trace: NotRequired[Tracing | None]
    """
    Only where it is turned on or off.
    """


class Status(TypedDict):
    actors: list[ActorFiles]
    attention: list[Concern]
    branch: str | None
    chain: list[str]
    """
    The checkouts around it, and itself.
    """
    changes: list[Changes]
    claims: list[Claim]
    epoch: int
    here: list[Present]
    holders: list[Participant]
    interrupted: list[str]
    locks: list[Lock]
    root: str
    token: str
    unowned: list[str]
    """
    The files with changes of the user's.
    """
    waiters: list[Participant]


class Worker(TypedDict):
    """
    A command in a worktree of its own, or a worktree or branch that Interlock has not made.
    """

    attempts: int
    branch: str | None
    command: list[str]
    commit: str | None
    conflicts: list[str]
    """
    The paths that kept it from landing.
    """
    created: float
    ended: float | None
    exit_code: int | None
    id: str
    landing: LandingState | None
    name: str
    pid: int | None
    """
    The supervisor's.
    """
    reason: str | None
    signal: int | None
    started: float | None
    state: WorkerState
    target: str | None
    """
    The branch that it lands on.
    """
    worktree: str | None

// Generated from docs/output.schema.json by .ci/client-types.

export type Action = "added" | "modified" | "deleted";
export type Severity = "ok" | "warning" | "failure";
export type ErrorKind =
  | "usage"
  | "invalid"
  | "lookup"
  | "unavailable"
  | "stale"
  | "conflict"
  | "io"
  | "read_only"
  | "suspended"
  | "timeout"
  | "deadlock"
  | "recovery_required"
  | "owned"
  | "hook_failed"
  | "claimed"
  | "fenced"
  | "unknown"
  | "command_not_runnable"
  | "command_not_found"
  | "in_use"
  | "check_failed"
  | "cancelled";
/**
 * Each actor's value, the latest, or their sum.
 */
export type Fact =
  | {
      [k: string]: string;
    }
  | (string | null)
  | number;
export type LandingState = "queued" | "landed" | "conflict" | "check_failed" | "refused" | "interrupted";
export type WorkerState =
  | "queued"
  | "running"
  | "stopping"
  | "retrying"
  | "succeeded"
  | "failed"
  | "cancelled"
  | "timed_out"
  | "lost"
  | "external";
export type Strategy = "merge" | "squash" | "rebase" | "ff-only";
export type SectionKind = "edit" | "bulk" | "index" | "inner";
export type Cause = "none" | "head" | "actor" | "together" | "flaky";

/**
 * What each command prints under --json, by its name. Times are seconds since 1970. Bytes that are not UTF-8 become U+FFFD. Later releases may add keys, and values to enumerations.
 */
export interface Outputs {
  apply?: Receipt;
  audit?: HistoryAudit;
  "audit -- CMD"?: CommandAudit;
  blame?: BlamedLine[];
  "bulk --hold"?: Held;
  "checkpoint diff"?: Diff;
  "checkpoint drop"?: Id;
  "checkpoint list"?: Checkpoint[];
  "checkpoint restore"?: CheckpointRestored;
  "checkpoint save"?: Checkpoint;
  claim?: Claim;
  commit?: Commit;
  conflicts?: Conflict[];
  demo?: Demo;
  doctor?: Checkup;
  "edit --hold"?: Held;
  env?: Shim;
  epoch?: Epoch;
  error?: Failure;
  "facts get"?: {
    [k: string]: Fact;
  };
  "facts get KEY"?: Fact;
  gc?: Collected;
  history?: Event[];
  "history --follow"?: Event;
  inbox?: Outcome[];
  "inbox ack"?: Acknowledged;
  "kept diff"?: Diff;
  "kept dismiss"?: Id;
  "kept list"?: KeptCopy[];
  "kept restore"?: Receipt;
  land?: Landing;
  "land --all"?: Landing[];
  notice?: Notice;
  plan?: Plan;
  race?: Race;
  recover?: Recovery;
  restore?: Restored;
  "run --detach"?: Worker;
  setup?: Setup;
  show?: Shown;
  status?: Status;
  sync?: Synced;
  "try --blame"?: Diagnosis;
  undo?: Receipt;
  "undo --dry-run"?: Preview;
  update?: Receipt;
  "update --show-version"?: Version;
  "worker cancel"?: Worker;
  "worker diff"?: Diff;
  "worker diff --stat"?: FileCounts[];
  "worker list"?: ListedWorker[];
  "worker logs"?: Log;
  "worker path"?: WorktreePath;
  "worker remove"?: Worker;
  "worker remove --all"?: Worker[];
  "worker show"?: Worker;
  "worker wait"?: ListedWorker[];
}
/**
 * A change that has been made.
 */
export interface Receipt {
  files: FileChange[];
  /**
   * What to undo it by.
   */
  id: string;
  /**
   * Whether an earlier call with the same key has made it.
   */
  repeated: boolean;
}
export interface FileChange {
  action: Action;
  /**
   * The BLAKE3 hash of its new content.
   */
  hash: string | null;
  path: string;
}
export interface HistoryAudit {
  shared: SharedResource[];
}
export interface SharedResource {
  actors: (string | null)[];
  bypassed: number;
  command: string | null;
  conflicts: number;
  gave_up: number;
  /**
   * `file`, `checkout`, `index`, `lock` or `once`.
   */
  kind: string;
  longest_wait_seconds: number;
  name: string | null;
  path: string | null;
  reason: string;
  /**
   * `separate`, `compare` or `serialize`.
   */
  rung: string;
  waited_seconds: number;
  waits: number;
  writes: number;
}
export interface CommandAudit {
  commands: AuditedCommand[];
  shared: SharedFile[];
}
export interface AuditedCommand {
  command: string[];
  exit: number | null;
  number: number;
  output: string;
  signal: number | null;
  timed_out: boolean;
}
export interface SharedFile {
  command: string | null;
  path: string;
  readers: number[];
  reason: string;
  /**
   * `separate`, `compare` or `serialize`.
   */
  rung: string;
  /**
   * The commands' numbers.
   */
  writers: number[];
}
export interface BlamedLine {
  /**
   * Null for the user.
   */
  actor: string | null;
  likely?: boolean;
  /**
   * From 1.
   */
  line: number;
  /**
   * The branch that has it.
   */
  sent?: string | null;
  text: string;
}
/**
 * A section that is held until standard input closes.
 */
export interface Held {
  chain: string[];
  /**
   * Null if the checkout is gone.
   */
  epoch: number | null;
  root: string;
  /**
   * A child that has this in INTERLOCK_SECTION joins.
   */
  section: string;
  token: string | null;
}
export interface Diff {
  diff: string;
}
export interface Id {
  id: string;
}
export interface Checkpoint {
  actor: string | null;
  automatic: boolean;
  files: number;
  id: string;
  label: string;
  pinned: boolean;
  /**
   * What was too large to keep.
   */
  skipped: string[];
  time: number;
}
export interface CheckpointRestored {
  /**
   * The one that was saved first.
   */
  checkpoint: string | null;
  files: FileChange[];
  id: string | null;
  /**
   * The refs at which lost commits are back.
   */
  refs: string[];
}
export interface Claim {
  actor: string;
  globs: string[];
  seconds_left: number;
  token: string;
}
export interface Commit {
  files: string[];
  id: string;
  unowned: string[];
}
export interface Conflict {
  /**
   * Two names. A target comes second.
   */
  between: string[];
  paths: string[];
}
export interface Demo {
  scenes: DemoScene[];
  seconds: number;
  story: DemoLine[];
}
export interface DemoScene {
  command: string;
  lost_with: number;
  lost_without: number;
  name: string;
  story: string;
  total: number;
}
export interface DemoLine {
  command: string;
  output: string;
  who: string;
}
export interface Checkup {
  checks: Check[];
  /**
   * Whether Interlock can work here.
   */
  ok: boolean;
}
export interface Check {
  detail: string;
  hint: string | null;
  name: string;
  severity: Severity;
}
/**
 * Guarded Git, and the folder to put first on PATH.
 */
export interface Shim {
  folder: string;
  git: string;
}
export interface Epoch {
  /**
   * The checkouts around it, and itself.
   */
  chain: string[];
  epoch: number;
  root: string;
  token: string;
}
/**
 * One of Interlock's own failures, as a line on standard error.
 */
export interface Failure {
  error: Problem;
}
export interface Problem {
  code: ErrorKind;
  /**
   * The next step.
   */
  hint: string;
  message: string;
}
export interface Collected {
  dropped: number;
  freed_bytes: number;
  kept_bytes: number;
}
/**
 * One row of the history.
 */
export interface Event {
  /**
   * Null for the user.
   */
  actor: string | null;
  checkpoint: string | null;
  commit: string | null;
  files: FileChange[];
  id: string;
  kind: string;
  label: string;
  time: number;
}
/**
 * A worker that has ended. Its `id` is the outcome's.
 */
export interface Outcome {
  attempts: number;
  branch: string | null;
  command: string[];
  commit: string | null;
  /**
   * The paths that kept it from landing.
   */
  conflicts: string[];
  created: number;
  deliveries: number;
  ended: number | null;
  exit_code: number | null;
  /**
   * Why its latest notification failed.
   */
  failure: string | null;
  id: string;
  landing: LandingState | null;
  name: string;
  /**
   * The supervisor's.
   */
  pid: number | null;
  reason: string | null;
  signal: number | null;
  started: number | null;
  state: WorkerState;
  /**
   * The branch that it lands on.
   */
  target: string | null;
  /**
   * The worker's id.
   */
  worker: string;
  worktree: string | null;
}
export interface Acknowledged {
  acknowledged: string[];
}
export interface KeptCopy {
  actor: string | null;
  attention: boolean;
  id: string;
  path: string;
  time: number;
}
/**
 * A command in a worktree of its own, or a worktree or branch that Interlock has not made.
 */
export interface Landing {
  attempts: number;
  branch: string | null;
  checked: boolean;
  command: string[];
  commit: string | null;
  /**
   * The paths that kept it from landing.
   */
  conflicts: string[];
  created: number;
  ended: number | null;
  exit_code: number | null;
  id: string;
  kept_both: string[];
  landing: LandingState | null;
  name: string;
  /**
   * False if the target had it before.
   */
  new: boolean;
  /**
   * The supervisor's.
   */
  pid: number | null;
  pull_request: PullRequest | null;
  reason: string | null;
  signal: number | null;
  started: number | null;
  state: WorkerState;
  strategy: Strategy;
  /**
   * The branch that it lands on.
   */
  target: string | null;
  worktree: string | null;
}
export interface PullRequest {
  open: boolean;
  /**
   * Unless it is `open`, the page that opens it.
   */
  url: string | null;
}
/**
 * A line on standard error, such as on whom the command waits for.
 */
export interface Notice {
  notice: string;
}
export interface Plan {
  diff: string;
  files: FileChange[];
  id: string;
}
export interface Race {
  passed: boolean;
  racers: number;
  rounds: Round[];
  seed: number;
}
export interface Round {
  check: Ending;
  failed: number;
  /**
   * One racer that failed.
   */
  failure: FailedRacer | null;
  killed: number;
  overlapped: number;
  passed: boolean;
  paused: number;
  peak: number;
  round: number;
  succeeded: number;
  timed_out: number;
}
export interface Ending {
  exit: number | null;
  output: string;
  signal: number | null;
  timed_out: boolean;
}
export interface FailedRacer {
  exit: number | null;
  output: string;
  racer: number;
  signal: number | null;
  timed_out: boolean;
}
export interface Recovery {
  /**
   * The folders with the files of applies that were given up.
   */
  abandoned: string[];
  attention: KeptCopy[];
  recovered: Recovered[];
}
export interface Recovered {
  applied: boolean;
  files: number;
  id: string;
}
export interface Restored {
  /**
   * Only for a dry run.
   */
  diff?: string | null;
  files: FileChange[];
  /**
   * Null for a dry run, and if nothing differs.
   */
  id: string | null;
  versions: PastVersion[];
}
export interface PastVersion {
  exact: boolean;
  path: string;
  /**
   * The id of an operation, a checkpoint or a commit.
   */
  source: string;
  time: number | null;
}
/**
 * A command in a worktree of its own, or a worktree or branch that Interlock has not made.
 */
export interface Worker {
  attempts: number;
  branch: string | null;
  command: string[];
  commit: string | null;
  /**
   * The paths that kept it from landing.
   */
  conflicts: string[];
  created: number;
  ended: number | null;
  exit_code: number | null;
  id: string;
  landing: LandingState | null;
  name: string;
  /**
   * The supervisor's.
   */
  pid: number | null;
  reason: string | null;
  signal: number | null;
  started: number | null;
  state: WorkerState;
  /**
   * The branch that it lands on.
   */
  target: string | null;
  worktree: string | null;
}
export interface Setup {
  agents: AgentSetup[];
  /**
   * Only where it is turned on or off.
   */
  trace?: Tracing | null;
}
export interface AgentSetup {
  agent: string;
  /**
   * Those that have changed.
   */
  files: string[];
  /**
   * What is left to the user.
   */
  next: string[];
}
export interface Tracing {
  /**
   * What it changes about how commands run.
   */
  notes: string[];
  on: boolean;
}
/**
 * One row of the history.
 */
export interface Shown {
  /**
   * Null for the user.
   */
  actor: string | null;
  checkpoint: string | null;
  commit: string | null;
  diff: string;
  files: FileChange[];
  id: string;
  kind: string;
  label: string;
  time: number;
}
export interface Status {
  actors: ActorFiles[];
  attention: Concern[];
  branch: string | null;
  /**
   * The checkouts around it, and itself.
   */
  chain: string[];
  changes: Changes[];
  claims: Claim[];
  epoch: number;
  here: Present[];
  holders: Participant[];
  interrupted: string[];
  locks: Lock[];
  root: string;
  token: string;
  /**
   * The files with changes of the user's.
   */
  unowned: string[];
  waiters: Participant[];
}
export interface ActorFiles {
  actor: string;
  files: string[];
}
export interface Concern {
  next: string;
  what: string;
}
/**
 * One owner's uncommitted changes.
 */
export interface Changes {
  /**
   * Null for the user.
   */
  actor: string | null;
  added: number;
  files: number;
  paths: ChangedPath[];
  removed: number;
}
export interface ChangedPath {
  added: number;
  files: number;
  path: string;
  removed: number;
  /**
   * The branch that has all these lines.
   */
  sent?: string | null;
}
export interface Present {
  actor: string;
  doing: string;
  /**
   * `idle`, `busy` or `waiting`.
   */
  state: string;
  summary: string;
}
export interface Participant {
  actor: string | null;
  command: string | null;
  kind: SectionKind;
  pid: number;
  root: string;
  seconds: number | null;
}
export interface Lock {
  actor: string | null;
  host: string | null;
  /**
   * `lock` or `once`.
   */
  kind: string;
  names: string[];
  pid: number;
  shared: boolean;
  /**
   * Null while it waits.
   */
  token: string | null;
}
export interface Synced {
  conflicts: string[];
  files: FileChange[];
  id: string | null;
}
/**
 * Whose changes make a command fail.
 */
export interface Diagnosis {
  /**
   * Null for the user.
   */
  actors: (string | null)[];
  cause: Cause;
  fails_without: boolean;
  operations: string[];
  /**
   * Its end.
   */
  output: string;
  runs: number;
}
/**
 * What an undo would change.
 */
export interface Preview {
  diff: string;
  files: FileChange[];
  id: null;
}
export interface Version {
  version: string;
}
export interface FileCounts {
  added: number;
  path: string;
  removed: number;
}
/**
 * One with a worktree or a branch also has the counts.
 */
export interface ListedWorker {
  added?: number;
  /**
   * Commits that its target lacks.
   */
  ahead?: number;
  attempts: number;
  branch: string | null;
  command: string[];
  commit: string | null;
  /**
   * The paths that kept it from landing.
   */
  conflicts: string[];
  conflicts_with?: Rival[] | null;
  created: number;
  ended: number | null;
  exit_code: number | null;
  files?: number;
  id: string;
  landing: LandingState | null;
  name: string;
  /**
   * The supervisor's.
   */
  pid: number | null;
  reason: string | null;
  removed?: number;
  signal: number | null;
  /**
   * In bytes.
   */
  size?: number | null;
  started: number | null;
  state: WorkerState;
  /**
   * The branch that it lands on.
   */
  target: string | null;
  worktree: string | null;
}
export interface Rival {
  name: string;
  paths: string[];
}
/**
 * The next piece of a log.
 */
export interface Log {
  log: string;
}
export interface WorktreePath {
  path: string;
}

import type { ErrorKind, Problem } from "./types.js";

/** One of Interlock's own failures. Each `code` has a class of its own. */
export class InterlockError extends Error {
  readonly code: ErrorKind;
  /** The next step. */
  readonly hint: string;
  /** What else was on standard error, such as the words of a Git hook. */
  readonly output: string;

  constructor({ code, message, hint }: Problem, output = "") {
    super(message);
    this.name = new.target.name;
    this.code = code;
    this.hint = hint;
    this.output = output;
  }
}

export class UsageError extends InterlockError {}
export class InvalidError extends InterlockError {}
export class LookupFailedError extends InterlockError {}
export class UnavailableError extends InterlockError {}
export class StaleError extends InterlockError {}
export class ConflictError extends InterlockError {}
export class IoError extends InterlockError {}
export class ReadOnlyError extends InterlockError {}
export class SuspendedError extends InterlockError {}
export class TimedOutError extends InterlockError {}
export class DeadlockError extends InterlockError {}
export class RecoveryRequiredError extends InterlockError {}
export class OwnedError extends InterlockError {}
export class HookFailedError extends InterlockError {}
export class ClaimedError extends InterlockError {}
export class FencedError extends InterlockError {}
export class OutcomeUnknownError extends InterlockError {}
export class CommandNotRunnableError extends InterlockError {}
export class CommandNotFoundError extends InterlockError {}
export class InUseError extends InterlockError {}
export class CheckFailedError extends InterlockError {}
export class WorkCancelledError extends InterlockError {}

const CLASSES: Record<ErrorKind, typeof InterlockError> = {
  usage: UsageError,
  invalid: InvalidError,
  lookup: LookupFailedError,
  unavailable: UnavailableError,
  stale: StaleError,
  conflict: ConflictError,
  io: IoError,
  read_only: ReadOnlyError,
  suspended: SuspendedError,
  timeout: TimedOutError,
  deadlock: DeadlockError,
  recovery_required: RecoveryRequiredError,
  owned: OwnedError,
  hook_failed: HookFailedError,
  claimed: ClaimedError,
  fenced: FencedError,
  unknown: OutcomeUnknownError,
  command_not_runnable: CommandNotRunnableError,
  command_not_found: CommandNotFoundError,
  in_use: InUseError,
  check_failed: CheckFailedError,
  cancelled: WorkCancelledError,
};

export function errorOf(problem: Problem, output = ""): InterlockError {
  return new (CLASSES[problem.code] ?? InterlockError)(problem, output);
}

"""Interlock's own failures. Each code has a class of its own."""

from .types import ErrorKind, Problem


class InterlockError(Exception):
    """`hint` is the next step. `output` is the rest of standard error, such as a hook's words."""

    def __init__(self, problem: Problem, output: str = "") -> None:
        super().__init__(problem, output)
        self.code = problem["code"]
        self.message = problem["message"]
        self.hint = problem["hint"]
        self.output = output

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}"


class UsageError(InterlockError): ...


class InvalidError(InterlockError): ...


class LookupFailedError(InterlockError): ...


class UnavailableError(InterlockError): ...


class StaleError(InterlockError): ...


class ConflictError(InterlockError): ...


class IoError(InterlockError): ...


class ReadOnlyError(InterlockError): ...


class SuspendedError(InterlockError): ...


class TimedOutError(InterlockError): ...


class DeadlockError(InterlockError): ...


class RecoveryRequiredError(InterlockError): ...


class OwnedError(InterlockError): ...


class HookFailedError(InterlockError): ...


class ClaimedError(InterlockError): ...


class FencedError(InterlockError): ...


class OutcomeUnknownError(InterlockError): ...


class CommandNotRunnableError(InterlockError): ...


class CommandNotFoundError(InterlockError): ...


class InUseError(InterlockError): ...


class CheckFailedError(InterlockError): ...


class WorkCancelledError(InterlockError): ...


CLASSES: dict[ErrorKind, type[InterlockError]] = {
    "usage": UsageError,
    "invalid": InvalidError,
    "lookup": LookupFailedError,
    "unavailable": UnavailableError,
    "stale": StaleError,
    "conflict": ConflictError,
    "io": IoError,
    "read_only": ReadOnlyError,
    "suspended": SuspendedError,
    "timeout": TimedOutError,
    "deadlock": DeadlockError,
    "recovery_required": RecoveryRequiredError,
    "owned": OwnedError,
    "hook_failed": HookFailedError,
    "claimed": ClaimedError,
    "fenced": FencedError,
    "unknown": OutcomeUnknownError,
    "command_not_runnable": CommandNotRunnableError,
    "command_not_found": CommandNotFoundError,
    "in_use": InUseError,
    "check_failed": CheckFailedError,
    "cancelled": WorkCancelledError,
}


def error_of(problem: Problem, output: str = "") -> InterlockError:
    return CLASSES.get(problem["code"], InterlockError)(problem, output)

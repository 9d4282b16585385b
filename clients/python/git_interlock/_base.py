"""What the blocking client and the asynchronous one share."""

import json
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from pathlib import Path as FilePath
from typing import Any, Generic, Self, TypeVar

from ._commands import Call, Path, flags
from .errors import InterlockError, error_of
from .types import Held, Problem


@cache
def own_program() -> str:
    """The wheel's program is in the `bin` beside the `lib` that has this package."""
    for folder in FilePath(__file__).parents[1:5]:
        if found := shutil.which("interlock", path=folder / "bin"):
            return found
    return "interlock"


@dataclass(frozen=True)
class Settings:
    """Paths are relative to `folder`.

    `actor` is whose the changes are: by default INTERLOCK_ACTOR, or else the user. `store` is the
    URL of a PostgreSQL store. `env` is added to this process's variables. `on_notice` gets each
    notice as it comes. `program` is by default this package's, or else `interlock` on PATH.
    """

    folder: Path = "."
    _: KW_ONLY
    actor: str | None = None
    store: str | None = None
    env: Mapping[str, str] | None = None
    on_notice: Callable[[str], object] | None = None
    program: Path | None = None

    def as_(self, actor: str) -> Self:
        """The same checkout, for another actor."""
        return replace(self, actor=actor)

    def _words(self, call: Call[object]) -> list[str]:
        options = flags(json=True, as_=self.actor, store=self.store)
        program = os.fspath(self.program or own_program())
        return [program, *options, "-C", os.fspath(self.folder), *call.words]

    def _environment(self) -> dict[str, str] | None:
        return {**os.environ, **self.env} if self.env else None


C = TypeVar("C", bound=Settings)


class Section(Generic[C]):
    """An edit or a bulk change. It ends with its block, or with this process.

    The calls of `checkout` join it, where others would wait for it. So does a child process that
    gets the variables in `env`.
    """

    def __init__(self, held: Held, outer: C) -> None:
        self.held = held
        self.env = {"INTERLOCK_SECTION": held["section"]}
        self.checkout: C = replace(outer, env={**(outer.env or {}), **self.env})


class Listener:
    """Tells notices, a failure and other output apart, on one command's standard error."""

    def __init__(self, settings: Settings) -> None:
        self._on_notice = settings.on_notice
        self._unread = b""
        self._output: list[bytes] = []
        self._problem: Problem | None = None

    def hear(self, piece: bytes) -> None:
        *lines, self._unread = (self._unread + piece).split(b"\n")
        for line in lines:
            # A Git hook's last line may lack its line break.
            start = max(line.rfind(b'{"error":{'), line.rfind(b'{"notice":'))
            try:
                said: dict[str, Any] = json.loads(line[start:]) if start >= 0 else {}
            except ValueError:
                said = {}
            self._output.append(line[:start] if said else line + b"\n")
            self._problem = said.get("error", self._problem)
            if "notice" in said and self._on_notice:
                self._on_notice(said["notice"])

    def check(self, status: int, has_result: bool) -> None:
        """Some commands print their result and still exit with 1, as `worker wait` does."""
        if status == 0 or (has_result and status == 1 and not self._problem):
            return
        message = f"interlock ended with {status}"
        unknown = Problem(code="io", message=message, hint="See `interlock status`.")
        output = b"".join([*self._output, self._unread]).decode(errors="replace")
        raise error_of(self._problem or unknown, output)


def not_started(error: OSError) -> InterlockError:
    hint = "Install the package git-interlock, or name the `program`."
    return error_of(Problem(code="command_not_found", message=str(error), hint=hint))

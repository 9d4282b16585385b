"""The client for asyncio."""

import asyncio
import json
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from . import _commands as commands
from ._base import Listener, Section, Settings, not_started
from ._commands import Call
from .types import Held

P = ParamSpec("P")
T = TypeVar("T")


class _Command:
    def __init__(self, settings: Settings, process: Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.process, self.stdin, self.stdout = process, process.stdin, process.stdout
        self.listener = Listener(settings)
        self.hearing = asyncio.create_task(self._hear(process.stderr))

    async def _hear(self, stderr: asyncio.StreamReader) -> None:
        while piece := await stderr.read(1 << 16):
            self.listener.hear(piece)

    async def finish(self, has_result: bool) -> None:
        await self.hearing
        self.listener.check(await self.process.wait(), has_result)

    async def stop(self) -> None:
        self.hearing.cancel()
        self.stdin.close()
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                self.process.terminate()
            await self.process.wait()


@asynccontextmanager
async def _started(settings: Settings, call: Call[object]) -> AsyncIterator[_Command]:
    """However the block is left, the command has ended by then, and so holds nothing."""
    words, env = settings._words(call), settings._environment()
    try:
        process = await asyncio.create_subprocess_exec(
            *words, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, limit=sys.maxsize // 2
        )
    except OSError as error:
        raise not_started(error) from error
    command = _Command(settings, process)
    try:
        yield command
    finally:
        await command.stop()


def _result(
    command: Callable[P, Call[T]],
) -> Callable[Concatenate["AsyncCheckout", P], Coroutine[Any, Any, T]]:
    @wraps(command)
    async def method(checkout: "AsyncCheckout", /, *words: P.args, **options: P.kwargs) -> T:
        call = command(*words, **options)
        async with _started(checkout, call) as running:
            running.stdin.write(call.input)
            running.stdin.close()
            printed = await running.stdout.read()
            await running.finish(bool(printed))
            return cast(T, json.loads(printed or b"null"))

    return method


def _stream(
    command: Callable[P, Call[T]],
) -> Callable[Concatenate["AsyncCheckout", P], AsyncGenerator[T, None]]:
    @wraps(command)
    async def method(
        checkout: "AsyncCheckout", /, *words: P.args, **options: P.kwargs
    ) -> AsyncGenerator[T, None]:
        async with _started(checkout, command(*words, **options)) as running:
            async for line in running.stdout:
                yield json.loads(line)
            await running.finish(False)

    return method


def _section(
    command: Callable[P, Call[Held]],
) -> Callable[
    Concatenate["AsyncCheckout", P], AbstractAsyncContextManager[Section["AsyncCheckout"]]
]:
    @asynccontextmanager
    @wraps(command)
    async def method(
        checkout: "AsyncCheckout", /, *words: P.args, **options: P.kwargs
    ) -> AsyncIterator[Section["AsyncCheckout"]]:
        async with _started(checkout, command(*words, **options)) as running:
            if not (line := await running.stdout.readline()):
                await running.finish(False)
            try:
                yield Section(json.loads(line), checkout)
            finally:
                # It records what was written before it leaves.
                running.stdin.close()
                await running.finish(False)

    return method


class AsyncCheckout(Settings):
    """Each method runs the command of its name, and gives what that prints.

    Cancelling a call stops the command.
    """

    edit = _section(commands.edit)
    bulk = _section(commands.bulk)
    events = _stream(commands.events)
    logs = _stream(commands.logs)
    apply = _result(commands.apply)
    commit = _result(commands.commit)
    status = _result(commands.status)
    epoch = _result(commands.epoch)
    history = _result(commands.history)
    show = _result(commands.show)
    blame = _result(commands.blame)
    undo = _result(commands.undo)
    preview_undo = _result(commands.preview_undo)
    restore = _result(commands.restore)
    run = _result(commands.run)
    worker = _result(commands.worker)
    workers = _result(commands.workers)
    wait_for_workers = _result(commands.wait_for_workers)
    worker_diff = _result(commands.worker_diff)
    cancel_worker = _result(commands.cancel_worker)
    remove_worker = _result(commands.remove_worker)
    inbox = _result(commands.inbox)
    acknowledge = _result(commands.acknowledge)
    conflicts = _result(commands.conflicts)
    land = _result(commands.land)
    call = _result(commands.call)

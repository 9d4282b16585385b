"""The client whose calls block."""

import json
import os
import select
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import wraps
from subprocess import PIPE, Popen
from typing import Concatenate, ParamSpec, TypeVar, cast

from . import _commands as commands
from ._base import Listener, Section, Settings, not_started
from ._commands import Call
from .types import Held

P = ParamSpec("P")
T = TypeVar("T")


@contextmanager
def _started(settings: Settings, call: Call[object]) -> Iterator[Popen[bytes]]:
    """However the block is left, the command has ended by then, and so holds nothing."""
    words, env = settings._words(call), settings._environment()
    try:
        process = Popen(words, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env)
    except OSError as error:
        raise not_started(error) from error
    with process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


def _feed(process: Popen[bytes], content: bytes) -> None:
    assert process.stdin
    # A command that fails early says why, and does not read its input.
    with process.stdin, suppress(BrokenPipeError):
        rest = memoryview(content)
        while rest:
            rest = rest[os.write(process.stdin.fileno(), rest) :]


def _lines(settings: Settings, process: Popen[bytes]) -> Iterator[bytes]:
    """Each line of standard output, and then the command's failure, if it has one."""
    assert process.stdout and process.stderr
    listener, poller, unread, has_result = Listener(settings), select.poll(), [], False
    pipes = {process.stdout.fileno(), process.stderr.fileno()}
    for pipe in pipes:
        poller.register(pipe, select.POLLIN)
    while pipes:
        for pipe, _ in poller.poll():
            if not (piece := os.read(pipe, 1 << 16)):
                pipes.remove(pipe)
                poller.unregister(pipe)
            elif pipe == process.stderr.fileno():
                listener.hear(piece)
            elif b"\n" not in piece:
                unread.append(piece)
            else:
                *lines, rest = b"".join([*unread, piece]).split(b"\n")
                unread, has_result = [rest], True
                yield from lines
    listener.check(process.wait(), has_result)


def _result(command: Callable[P, Call[T]]) -> Callable[Concatenate["Checkout", P], T]:
    @wraps(command)
    def method(checkout: "Checkout", /, *words: P.args, **options: P.kwargs) -> T:
        call = command(*words, **options)
        with _started(checkout, call) as process:
            _feed(process, call.input)
            return cast(T, json.loads(b"".join(_lines(checkout, process)) or b"null"))

    return method


def _stream(
    command: Callable[P, Call[T]],
) -> Callable[Concatenate["Checkout", P], Generator[T, None, None]]:
    @wraps(command)
    def method(
        checkout: "Checkout", /, *words: P.args, **options: P.kwargs
    ) -> Generator[T, None, None]:
        with _started(checkout, command(*words, **options)) as process:
            yield from map(json.loads, _lines(checkout, process))

    return method


def _section(
    command: Callable[P, Call[Held]],
) -> Callable[Concatenate["Checkout", P], AbstractContextManager[Section["Checkout"]]]:
    @contextmanager
    @wraps(command)
    def method(
        checkout: "Checkout", /, *words: P.args, **options: P.kwargs
    ) -> Iterator[Section["Checkout"]]:
        with _started(checkout, command(*words, **options)) as process:
            lines = _lines(checkout, process)
            section = Section(json.loads(next(lines)), checkout)
            try:
                yield section
            finally:
                # It records what was written before it leaves.
                _feed(process, b"")
                list(lines)

    return method


class Checkout(Settings):
    """Each method runs the command of its name, and gives what that prints.

    An exception during a call, such as KeyboardInterrupt, stops the command.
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

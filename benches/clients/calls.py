"""calls.py PROGRAM: prints each case, with the median seconds of the client and of its peer."""

import asyncio
import inspect
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from subprocess import PIPE

from git_interlock import AsyncCheckout, Checkout

ROUNDS = 301
PROGRAM = sys.argv[1]
checkout, async_checkout = Checkout(program=PROGRAM), AsyncCheckout(program=PROGRAM)


def direct(word: str) -> object:
    ended = subprocess.run([PROGRAM, "--json", word], capture_output=True, check=True)
    return json.loads(ended.stdout)


async def direct_async(word: str) -> object:
    child = await asyncio.create_subprocess_exec(PROGRAM, "--json", word, stdout=PIPE, stderr=PIPE)
    return json.loads((await child.communicate())[0])


def section() -> None:
    with checkout.edit():
        pass


def direct_section() -> None:
    with subprocess.Popen([PROGRAM, "edit", "--hold"], stdin=PIPE, stdout=PIPE) as holder:
        assert holder.stdout
        json.loads(holder.stdout.readline())


async def compare(name: str, *sides: Callable[[], object]) -> None:
    times: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for side, taken in zip(sides, times, strict=True):
            start = time.perf_counter()
            if inspect.isawaitable(result := side()):
                await result
            taken.append(time.perf_counter() - start)
    print(json.dumps([name, *map(statistics.median, times)]))


async def main() -> None:
    await compare("Python: `epoch`", checkout.epoch, lambda: direct("epoch"))
    await compare("Python: `status`", checkout.status, lambda: direct("status"))
    await compare("Python: an edit", section, direct_section)
    await compare("asyncio: `epoch`", async_checkout.epoch, lambda: direct_async("epoch"))
    await compare("asyncio: `status`", async_checkout.status, lambda: direct_async("status"))


asyncio.run(main())

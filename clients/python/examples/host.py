"""Runs three agents side by side, shows their progress and lands their work: host.py [AGENT…].

Run it in a Git repository. AGENT is a command that takes its task as the last argument, such as
`claude -p`. Without one, a script stands in.
"""

import asyncio
import sys

from git_interlock import AsyncCheckout, InterlockError

TASKS = {
    "usage": "Write usage.md, on how to use this project",
    "layout": "Write layout.md, on how this project is laid out",
    "testing": "Write testing.md, on how to test this project",
}
STAND_IN = ["sh", "-c", 'echo thinking; echo "$0" > "$INTERLOCK_ACTOR.md"; echo done']

checkout = AsyncCheckout(on_notice=lambda notice: print(notice, file=sys.stderr))


async def work(agent: list[str], name: str, task: str) -> bool:
    worker = await checkout.run([*agent, task], name=name)
    async for piece in checkout.logs(worker["id"]):
        for line in piece["log"].splitlines():
            print(f"{name}: {line}")
    (ended,) = await checkout.wait_for_workers([worker["id"]])
    if ended["state"] != "succeeded":
        print(f"{name} has {ended['state']}. Its worktree stays.", file=sys.stderr)
        return False
    try:
        landing = await checkout.land(worker["id"], message=task)
    except InterlockError as error:
        print(f"{name} has not landed: {error}", file=sys.stderr)
        return False
    print(f"{name} has landed on {landing['target']} as {landing['commit']}")
    return True


async def main(agent: list[str]) -> bool:
    return all(await asyncio.gather(*(work(agent, *task) for task in TASKS.items())))


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main(sys.argv[1:] or STAND_IN)) else 1)

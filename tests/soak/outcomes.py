"""Judges the workers: one final state, no lost outcome, and work that lands once or not at all."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from world import Step, Violation, Worker, World

FINAL = {"succeeded", "failed", "cancelled", "timed_out", "lost"}
Report = dict[str, Any]


def reports(step: Step) -> list[Report]:
    """The workers that a step was told of. One that was killed may have heard half."""
    try:
        told = json.loads(step.stdout) if step.stdout else []
    except json.JSONDecodeError:
        return []
    told = told if isinstance(told, list) else [told]
    return [one for one in told if isinstance(one, dict) and "state" in one]


class Outcomes:
    def __init__(self, world: World) -> None:
        self.world = world
        # Each worker's last report. It is final, and was judged in an earlier round.
        self.judged: dict[str, Report] = {}

    def ask(self, *words: str) -> Any:
        return json.loads(self.world.output("interlock", "--json", *words))

    def settle(self) -> Iterator[Violation]:
        """Those whose `run` was killed may still be at work."""
        waited = self.world.call("interlock", "worker", "wait", "--wait=120")
        if waited.returncode not in (0, 1):
            yield Violation("stuck worker", waited.stderr)

    def check(self) -> Iterator[Violation]:
        world = self.world
        told: dict[str, list[tuple[Step, Report]]] = defaultdict(list)
        for step in world.steps:
            if step.kind in ("run", "show", "cancel", "wait", "land", "inbox"):
                for report in reports(step):
                    told[report.get("worker") or report["id"]].append((step, report))
        waiting = {one["id"]: one for one in self.ask("inbox", "--peek", "--limit=1000000")}
        # Each attempt signs in, so this does not rest on what Interlock remembers.
        attempts = Counter((world.folder / "attempts").read_text().split())
        listed = {one["id"] for one in self.ask("worker", "list", "--all")}
        landings = self.landings()
        for id in {*told, *waiting, *attempts, *listed}:
            is_new = id not in self.judged
            now = waiting.get(id) or self.judged.get(id) or self.ask("worker", "show", id)
            self.judged[id] = now
            worker = world.workers[now["name"]]
            yield from self.states(worker, now, [report for _, report in told[id]])
            yield from self.deliveries(id, id in waiting, told[id])
            if attempts[id] > now["attempts"]:
                yield Violation("extra attempt", f"{id} ran {attempts[id]} times: {now}")
            heard = [now, *(report for _, report in told[id])]
            has_landed = any(report["landing"] == "landed" for report in heard)
            yield from self.work(worker, now, has_landed, landings[worker.file], is_new)

    def states(self, worker: Worker, now: Report, heard: list[Report]) -> Iterator[Violation]:
        finals = {report["state"] for report in [now, *heard]} & FINAL
        if now["state"] not in FINAL or len(finals) != 1:
            yield Violation("final state", f"{now['id']} is {now['state']}, and was {finals}")
        elif now["state"] not in worker.may_end:
            yield Violation("final state", f"nothing has made it {now['state']}: {now}")

    def deliveries(
        self, id: str, is_waiting: bool, told: list[tuple[Step, Report]]
    ) -> Iterator[Violation]:
        receipts = [step for step in self.world.receipts if step.words[-1] == id]
        if not is_waiting and not any(step.acknowledged or step.killed for step in receipts):
            yield Violation("lost outcome", f"{id} has no receipt, and is not in the inbox")
        takes = [(step, report["deliveries"]) for step, report in told if step.kind == "inbox"]
        if len({count for _, count in takes}) != len(takes):
            yield Violation("repeated outcome", f"two consumers got one delivery of {id}")
        for receipt in (step for step in receipts if step.acknowledged):
            if is_waiting or any(step.began > receipt.ended for step, _ in takes):
                yield Violation("repeated outcome", f"{id} came again after its receipt")

    def landings(self) -> Counter[str]:
        """How many commits of the targets' own lines have brought each file."""
        log = "log --exclude=interlock/* --branches --first-parent --name-only --format="
        return Counter(self.world.git(*log.split(), "--no-renames", "--", "landed").split())

    def work(
        self, worker: Worker, now: Report, has_landed: bool, commits: int, is_new: bool
    ) -> Iterator[Violation]:
        succeeded = now["state"] == "succeeded"
        if commits > int(succeeded and worker.was_offered):
            yield Violation("extra landing", f"{worker.file} came in {commits} commits: {now}")
        if has_landed and not commits:
            yield Violation("lost landing", f"no target has {worker.file}: {now}")
        is_there = now["worktree"] and Path(now["worktree"], worker.file).exists()
        if is_new and succeeded and not (commits or is_there or worker.was_discarded):
            yield Violation("lost write", f"{worker.file} has not landed, and is gone: {now}")

"""The client against the real `interlock`, which is on PATH. The suite in tests/ runs this."""

import asyncio
import json
import os
import signal
import subprocess
import tempfile
import threading
import typing
import unittest
from contextlib import aclosing, closing
from pathlib import Path

from git_interlock import AsyncCheckout, Checkout, InterlockError, errors, types


def write(path, content):
    return json.dumps({"edits": [{"op": "write", "path": path, "content": content}]})


class InProject:
    def setUp(self):
        self.top = Path(tempfile.mkdtemp(prefix="-repo ", dir=Path.home()))
        self.sh("git init -q && seq 9 > f && git add f && git commit -qm first")
        self.notices = []
        self.ann = Checkout(self.top, actor="ann", on_notice=self.notices.append)

    def sh(self, script):
        return subprocess.check_output(script, shell=True, cwd=self.top, text=True).strip()

    def until_one_waits(self):
        while not self.ann.status()["waiters"]:
            pass

    def assert_idle(self):
        status = self.ann.status()
        self.assertEqual(status["holders"] + status["waiters"] + status["locks"], [])


class Blocking(InProject, unittest.TestCase):
    def test_a_change_is_applied_shown_undone_and_committed(self):
        ann = self.ann
        receipt = ann.apply(write("--é", "€\n" * 50_000), key="k", no_sync=True)
        bos = ann.as_("bo").apply(write("other", "x\n"))
        self.assertEqual([event["id"] for event in ann.history(["--é"])], [receipt["id"]])
        self.assertEqual(ann.show(receipt["id"])["diff"].count("+€\n"), 50_000)
        self.assertEqual(ann.blame(Path("other"))[0]["actor"], "bo")
        self.assertEqual(ann.commit("--amend", wait=5)["files"], ["--é"])
        self.assertEqual(self.sh("git log --format=%s"), "--amend\nfirst")
        self.assertIn("\n-x\n", ann.preview_undo(actor="bo", since="1h")["diff"])
        ann.undo(bos["id"])
        self.assertIn("undid", self.notices[-1])
        self.assertEqual(ann.history(actor="") + ann.history(limit=0), [])
        self.assertEqual(len(ann.restore(["other"], at=bos["id"])["files"]), 1)
        self.assertIsNone(ann.call(["facts", "put", "key", "1"]))

    def test_a_section_holds_until_its_block_is_left_and_its_own_calls_join(self):
        before = self.ann.epoch()
        with self.assertRaises(KeyError), self.ann.bulk() as bulk:
            with self.assertRaises(errors.SuspendedError), self.ann.edit():
                self.fail("it has entered")
            bulk.checkout.apply(write("new", "x"))
            raise KeyError
        self.assert_idle()
        with self.assertRaises(errors.StaleError), self.ann.edit(epoch=before["token"]):
            self.fail("it has entered")
        with self.ann.as_("bo").edit(["f"]):
            self.sh("echo 10 >> f")
        self.assertEqual(self.sh("interlock blame f"), "10  bo  10")

    def test_an_interrupted_wait_leaves_nothing_held(self):
        def interrupt():
            self.until_one_waits()
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        with self.ann.bulk():
            threading.Thread(target=interrupt).start()
            with self.assertRaises(KeyboardInterrupt), self.ann.bulk():
                self.fail("it has entered")
            self.assertEqual(self.ann.status()["waiters"], [])
        self.assert_idle()

    def test_errors_have_a_class_a_code_and_a_hint(self):
        self.ann.apply(write("new", "x"))
        hook = self.top / ".git/hooks/pre-commit"
        hook.write_text('#!/bin/sh\nprintf "too long" >&2; exit 1')
        hook.chmod(0o755)
        with self.assertRaises(errors.HookFailedError) as caught:
            self.ann.commit("m")
        error = caught.exception
        self.assertEqual((error.code, error.output), ("hook_failed", "too long"))
        self.assertTrue(isinstance(error, InterlockError) and error.hint)
        self.assertRaises(errors.CommandNotFoundError, Checkout(program="/missing").status)
        self.assertRaises(TypeError, self.ann.commit, "m", "new")
        self.assertEqual(set(errors.CLASSES), set(typing.get_args(types.ErrorKind)))

    def test_events_come_as_they_happen(self):
        self.ann.apply(write("one", "x"))
        with closing(self.ann.events()) as events:
            self.assertEqual(next(events)["files"][0]["path"], "one")
            self.ann.apply(write("two", "x"))
            self.assertEqual(next(events)["files"][0]["path"], "two")
        self.assertRaises(ChildProcessError, os.waitpid, -1, os.WNOHANG)

    def test_workers_run_conflict_fail_and_land(self):
        ann = self.ann
        for name in ["one", "two"]:
            ann.run(["sed", "-i", f"s/1/{name}/", "f"], name=name, from_="main")
        failing = ann.run(["sh", "-c", "echo no; exit 3"])["id"]
        endless = ann.run(["sleep", "600"], in_place=True)["id"]
        ended = ann.wait_for_workers(["one", "two", failing])
        self.assertEqual(sorted(worker["exit_code"] for worker in ended), [0, 0, 3])
        self.assertEqual(list(ann.logs(failing)), [{"log": "no\n"}])
        self.assertEqual(ann.cancel_worker(endless)["state"], "cancelled")
        self.assertEqual(ann.conflicts()[0]["paths"], ["f"])
        self.assertIn("\n+one\n", ann.worker_diff("one")["diff"])
        landing = ann.land("one", strategy="squash")
        self.assertEqual(landing["commit"], self.sh("git rev-parse HEAD"))
        self.assertRaises(errors.ConflictError, ann.land, "two")
        self.assertEqual(ann.worker("two")["landing"], "conflict")
        ann.remove_worker("two", force=True)
        self.assertEqual(sum(bool(worker["worktree"]) for worker in ann.workers()), 1)
        ann.acknowledge([outcome["id"] for outcome in ann.inbox()])
        self.assertEqual(ann.inbox(peek=True), [])


class Asynchronous(InProject, unittest.IsolatedAsyncioTestCase):
    def setUp(self):
        super().setUp()
        self.bo = AsyncCheckout(self.top, actor="bo", on_notice=self.notices.append)

    def test_it_has_the_same_methods(self):
        self.assertEqual(set(vars(AsyncCheckout)), set(vars(Checkout)))

    async def test_sections_errors_and_events(self):
        async with self.bo.edit(["f"]) as edit:
            with self.assertRaises(errors.TimedOutError):
                async with self.bo.bulk(wait=0):
                    self.fail("it has entered")
            self.sh("echo 10 >> f")
            await edit.checkout.apply(write("large", "€\n" * 50_000))
        async with aclosing(self.bo.events(["f"])) as events:
            self.assertEqual((await anext(events))["actor"], "bo")
            await self.bo.undo()
            self.assertEqual((await anext(events))["kind"], "undo")
        self.assertIn("undid", self.notices[-1])
        with self.assertRaises(errors.InvalidError):
            await self.bo.show("missing")
        self.assert_idle()

    async def test_a_cancelled_wait_leaves_nothing_held(self):
        async def enter():
            async with self.bo.bulk():
                self.fail("it has entered")

        for wait in [enter, lambda: self.bo.apply(write("new", "x"), wait="1m")]:
            async with self.bo.bulk():
                waiting = asyncio.create_task(wait())
                await asyncio.to_thread(self.until_one_waits)
                waiting.cancel()
                with self.assertRaises(asyncio.CancelledError):
                    await waiting
                self.assertEqual(self.ann.status()["waiters"], [])
            self.assert_idle()
        self.assertEqual(self.sh("git status -s"), "")

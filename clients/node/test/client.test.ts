// The client against the real `interlock`, which is on PATH. The suite in tests/ builds and runs this.

import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import * as interlock from "git-interlock";
import { Checkout, type Settings } from "git-interlock";

function project(settings: Settings = {}) {
  const folder = mkdtempSync(join(homedir(), "-repo "));
  const sh = (script: string) => execSync(script, { cwd: folder, encoding: "utf8" }).trim();
  sh("git init -q && seq 9 > f && git add f && git commit -qm first");
  return { checkout: new Checkout(folder, { actor: "ann", ...settings }), sh };
}

const write = (path: string, content: string) => JSON.stringify({ edits: [{ op: "write", path, content }] });

async function until(holds: () => Promise<boolean>) {
  while (!(await holds()));
}

async function isIdle(checkout: Checkout) {
  const { holders, waiters, locks } = await checkout.status();
  return holders.length + waiters.length + locks.length === 0;
}

test("a change is applied, shown, undone and committed", async () => {
  const { checkout, sh } = project();
  const { id, files } = await checkout.apply(write("--é", "€\n".repeat(50_000)), { key: "k", noSync: true });
  assert.deepEqual([files[0].path, files[0].action], ["--é", "added"]);
  const bos = await checkout.as("bo").apply(write("other", "x\n"));
  assert.deepEqual((await checkout.history({ paths: ["--é"] })).map((event) => event.id), [id]);
  assert.equal((await checkout.show(id)).diff.split("+€\n").length, 50_001);
  assert.equal((await checkout.blame("other"))[0].actor, "bo");
  assert.deepEqual((await checkout.commit("--amend", { wait: 5 })).files, ["--é"]);
  assert.equal(sh("git log --format=%s"), "--amend\nfirst");
  assert.match((await checkout.previewUndo({ actor: "bo", since: "1h" })).diff, /^-x$/m);
  await checkout.undo({ id: bos.id });
  assert.deepEqual((await checkout.history({ actor: "" })), []);
  assert.equal((await checkout.restore(["other"], { at: bos.id })).files.length, 1);
  assert.equal(await checkout.call(["facts", "put", "key", "1"]), undefined);
});

test("a section holds until its block is left, and its own calls join", async () => {
  const { checkout, sh } = project();
  const before = await checkout.epoch();
  await assert.rejects(async () => {
    await using bulk = await checkout.bulk();
    await assert.rejects(checkout.edit(), interlock.SuspendedError);
    await bulk.checkout.apply(write("new", "x"));
    throw new RangeError();
  }, RangeError);
  assert.ok(await isIdle(checkout));
  await assert.rejects(checkout.edit({ epoch: before.token }), interlock.StaleError);
  {
    await using edit = await checkout.as("bo").edit({ paths: ["f"] });
    writeFileSync(join(edit.root, "f"), `${readFileSync(join(edit.root, "f"), "utf8")}10\n`);
  }
  assert.equal(sh("interlock blame f"), "10  bo  10");
});

test("a section ends with its process", async () => {
  const { checkout } = project();
  const script = `new (require("git-interlock").Checkout)(process.argv[1]).bulk().then(() => console.log())`;
  const holder = spawn(process.execPath, ["-e", script, checkout.folder]);
  await once(holder.stdout, "data");
  holder.kill("SIGKILL");
  await (await checkout.bulk({ wait: "1m" })).close();
  assert.ok(await isIdle(checkout));
});

test("an aborted wait leaves nothing held", async () => {
  const { checkout, sh } = project();
  const waits = [
    (signal: AbortSignal) => checkout.bulk({ signal }),
    (signal: AbortSignal) => checkout.edit({ paths: ["new"], wait: "1m", signal }),
    (signal: AbortSignal) => checkout.apply(write("new", "x"), { wait: "1m", signal }),
  ];
  for (const wait of waits) {
    const [bulk, controller] = [await checkout.bulk(), new AbortController()];
    const waiting = wait(controller.signal);
    await until(async () => (await checkout.status()).waiters.length === 1);
    controller.abort();
    await assert.rejects(waiting, { name: "AbortError" });
    assert.deepEqual((await checkout.status()).waiters, []);
    await bulk.close();
    await assert.rejects(wait(controller.signal), { name: "AbortError" });
    assert.ok((await isIdle(checkout)) && sh("git status -s") === "");
  }
});

test("errors have a class, a code and a hint, and notices come as they are", async () => {
  const notices: string[] = [];
  const { checkout, sh } = project({ onNotice: (notice) => notices.push(notice) });
  await checkout.apply(write("new", "x"));
  sh(`printf '#!/bin/sh\\nprintf "too long" >&2; exit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`);
  await assert.rejects(checkout.commit("m"), (error) => {
    assert.ok(error instanceof interlock.HookFailedError && error instanceof interlock.InterlockError);
    return error.code === "hook_failed" && error.hint !== "" && error.output === "too long";
  });
  await checkout.undo();
  assert.match(notices.join(), /undid/);
  const missing = new Checkout(".", { program: "/missing" });
  await assert.rejects(missing.status(), interlock.CommandNotFoundError);
  await assert.rejects(missing.bulk(), interlock.CommandNotFoundError);
  await assert.rejects(missing.events().next(), interlock.CommandNotFoundError);
  await assert.rejects(checkout.events({ since: "never" }).next(), interlock.InterlockError);
});

test("events come as they happen", async () => {
  const { checkout } = project();
  await checkout.apply(write("one", "x"));
  const paths = [];
  for await (const { files } of checkout.events()) {
    if (paths.push(files[0].path) === 2) break;
    await checkout.apply(write("two", "x"));
  }
  assert.deepEqual(paths, ["one", "two"]);
  const controller = new AbortController();
  const next = checkout.events({ actor: "nobody", signal: controller.signal }).next();
  controller.abort();
  await assert.rejects(next, { name: "AbortError" });
});

test("workers run, conflict, fail and land", async () => {
  const { checkout, sh } = project();
  for (const name of ["one", "two"]) await checkout.run(["sed", "-i", `s/1/${name}/`, "f"], { name });
  const failing = await checkout.run(["sh", "-c", "echo no; exit 3"]);
  const endless = await checkout.run(["sleep", "600"], { inPlace: true });
  const ended = await checkout.waitForWorkers(["one", "two", failing.id]);
  assert.deepEqual(ended.map((worker) => worker.exit_code).sort(), [0, 0, 3]);
  for await (const { log } of checkout.logs(failing.id)) assert.equal(log, "no\n");
  assert.equal((await checkout.cancelWorker(endless.id)).state, "cancelled");
  assert.deepEqual((await checkout.conflicts())[0].paths, ["f"]);
  assert.match((await checkout.workerDiff("one")).diff, /^\+one$/m);

  const controller = new AbortController();
  const checking = checkout.land({ id: "one", check: "touch ~/checking; sleep 600", signal: controller.signal });
  await until(async () => (await checkout.status(), sh("ls ~").includes("checking")));
  controller.abort();
  await assert.rejects(checking, { name: "AbortError" });
  assert.equal((await checkout.land({ id: "one", strategy: "squash", wait: "1m" })).commit, sh("git rev-parse HEAD"));
  await assert.rejects(checkout.land({ id: "two" }), interlock.ConflictError);
  assert.equal((await checkout.worker("two")).landing, "conflict");
  await checkout.removeWorker("two", { force: true });
  assert.equal((await checkout.workers()).filter((worker) => worker.worktree).length, 1);
  const outcomes = (await checkout.inbox()).map((outcome) => outcome.id);
  assert.equal((await checkout.acknowledge(outcomes)).acknowledged.length, outcomes.length);
  assert.deepEqual(await checkout.inbox({ peek: true }), []);
});

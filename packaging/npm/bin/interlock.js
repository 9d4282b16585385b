#!/usr/bin/env node
// Runs the native program, and ends as it does. Hooks and guarded Git do not come through here.
"use strict";

const { spawn } = require("node:child_process");
const { constants } = require("node:os");
const { isatty } = require("node:tty");

const { nativePath } = require("../lib/native.js");

/** @param {unknown} error */
function fail(error) {
  console.error(`interlock: ${error instanceof Error ? error.message : error}`);
  process.exit(127);
}

function main() {
  const child = spawn(nativePath(), process.argv.slice(2), { stdio: "inherit" });
  const hasTerminal = [0, 1, 2].some(isatty);
  for (const signal of /** @type {const} */ (["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"])) {
    // A terminal sends the keyboard's signals to both processes.
    const hasArrived = hasTerminal && (signal === "SIGINT" || signal === "SIGQUIT");
    process.on(signal, () => hasArrived || child.kill(signal));
  }
  child.on("error", fail);
  child.on("exit", (code, signal) => {
    process.exitCode = signal ? 128 + constants.signals[signal] : (code ?? 1);
    // Node.js would answer SIGUSR1 by starting its debugger.
    if (signal && signal !== "SIGUSR1") {
      process.removeAllListeners(signal);
      process.kill(process.pid, signal);
    }
  });
}

try {
  main();
} catch (error) {
  fail(error);
}

import { spawn } from "node:child_process";

/** @type {string[]} */
const HOOK = [];

/**
 * @typedef {object} Answer
 * @property {string} [actor]
 * @property {string} [deny]
 * @property {string} [for_model]
 * @property {string} [for_user]
 * @property {boolean} [duplicate]
 * @property {Record<string, string>} [env]
 */

/**
 * Calls Interlock's hook. If that is missing or fails the answer is empty, and the agent goes on.
 * @param {object} event
 * @returns {Promise<Answer>}
 */
export async function send(event) {
  try {
    const hook = spawn(HOOK[0], HOOK.slice(1), { stdio: ["pipe", "pipe", "ignore"] });
    const timer = setTimeout(() => hook.kill(), 120_000);
    let output = "";
    hook.stdout.setEncoding("utf8").on("data", (piece) => (output += piece));
    hook.stdin.on("error", () => {});
    hook.stdin.end(JSON.stringify({ version: 1, pid: process.pid, ...event }));
    await new Promise((resolve) => hook.on("close", resolve).on("error", resolve));
    clearTimeout(timer);
    return JSON.parse(output);
  } catch {
    return {};
  }
}

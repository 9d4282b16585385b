// calls.js PROGRAM CLIENT: prints each case, with the median seconds of the client and of its peer.
"use strict";

const { execFile, spawn } = require("node:child_process");
const { once } = require("node:events");
const { promisify } = require("node:util");

const ROUNDS = 301;
const [program, client] = process.argv.slice(2);
const checkout = new (require(client).Checkout)(".", { program });

/** @param {string} word */
async function direct(word) {
  return JSON.parse((await promisify(execFile)(program, ["--json", word])).stdout);
}

async function directSection() {
  const holder = spawn(program, ["edit", "--hold"]);
  JSON.parse(String(await once(holder.stdout, "data")));
  holder.stdin.end();
  await once(holder, "close");
}

/**
 * @param {string} name
 * @param {(() => Promise<unknown>)[]} sides
 */
async function compare(name, ...sides) {
  /** @type {number[][]} */
  const times = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, side] of sides.entries()) {
      const start = process.hrtime.bigint();
      await side();
      times[index].push(Number(process.hrtime.bigint() - start) / 1e9);
    }
  }
  const medians = times.map((all) => all.sort((one, other) => one - other)[ROUNDS >> 1]);
  console.log(JSON.stringify([`Node.js: ${name}`, ...medians]));
}

async function main() {
  await compare("`epoch`", () => checkout.epoch(), () => direct("epoch"));
  await compare("`status`", () => checkout.status(), () => direct("status"));
  await compare("an edit", async () => (await checkout.edit()).close(), directSection);
}

main();

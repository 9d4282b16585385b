// Appends a line to a file, as an edit: node hold.mts FILE LINE.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createInterface } from "node:readline";

/**
 * Runs `work` inside `interlock edit …` or `interlock bulk …`. A child that has the section in
 * INTERLOCK_SECTION joins. If this process dies, the section ends.
 */
async function hold<T>(args: string[], work: (section: string) => Promise<T>): Promise<T> {
  const holder = spawn("interlock", [...args, "--hold"], { stdio: ["pipe", "pipe", "inherit"] });
  await once(holder, "spawn");
  const left = once(holder, "close");
  try {
    for await (const line of createInterface(holder.stdout)) {
      return await work((JSON.parse(line) as { section: string }).section);
    }
  } finally {
    holder.stdin.end();
    await left;
  }
  throw new Error(`interlock exited with ${holder.exitCode}`);
}

const [file, text] = process.argv.slice(2);
await hold(["edit", "--wait=30s", `--path=${file}`], async () => {
  // No other writer of the file, and no `git switch`, comes between the read and the write.
  await writeFile(file, `${await readFile(file, "utf8")}${text}\n`);
});

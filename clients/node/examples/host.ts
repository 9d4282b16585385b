// Runs three agents side by side, shows their progress and lands their work: host [AGENT…].
//
// Run it in a Git repository. AGENT is a command that takes its task as the last argument, such as
// `claude -p`. Without one, a script stands in.

import { Checkout, InterlockError } from "git-interlock";

const TASKS = {
  usage: "Write usage.md, on how to use this project",
  layout: "Write layout.md, on how this project is laid out",
  testing: "Write testing.md, on how to test this project",
};
const STAND_IN = ["sh", "-c", 'echo thinking; echo "$0" > "$INTERLOCK_ACTOR.md"; echo done'];

const checkout = new Checkout(".", { onNotice: console.error });

async function work(agent: string[], name: string, task: string): Promise<void> {
  const { id } = await checkout.run([...agent, task], { name });
  for await (const { log } of checkout.logs(id)) {
    for (const line of log.trimEnd().split("\n")) console.log(`${name}: ${line}`);
  }
  try {
    const [{ state }] = await checkout.waitForWorkers([id]);
    if (state !== "succeeded") throw new Error(`it has ${state}`);
    const { target, commit } = await checkout.land({ id, message: task });
    console.log(`${name} has landed on ${target} as ${commit}`);
  } catch (error) {
    const hint = error instanceof InterlockError ? error.hint : "Its worktree stays.";
    console.error(`${name} has not landed: ${error}\n${hint}`);
    process.exitCode = 1;
  }
}

const agent = process.argv.length > 2 ? process.argv.slice(2) : STAND_IN;
void Promise.all(Object.entries(TASKS).map(([name, task]) => work(agent, name, task)));

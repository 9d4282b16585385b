import { send } from "./send.js";

const WRITERS = ["write", "edit", "bash"];

/** @param {{ on(name: string, handler: (event: any, context: any) => unknown): void }} pi */
export default function interlock(pi) {
  /** @type {string | undefined} */
  let greeting;

  /**
   * @param {any} context
   * @param {string} event
   * @param {object} [details]
   */
  async function tell(context, event, details) {
    const session = context.sessionManager.getSessionId();
    const { cwd, hasUI, ui } = context;
    const answer = await send({ event, session, cwd, ...details });
    if (answer.for_user && hasUI) ui.notify(answer.for_user, "warning");
    else if (answer.for_user) console.error(answer.for_user);
    return answer;
  }

  /** @param {{ toolCallId: string, toolName: string, input: object }} event */
  const call = (event) => ({ id: event.toolCallId, tool: event.toolName, input: event.input });

  pi.on("session_start", async ({ reason }, context) => {
    const continues = reason === "new" || reason === "fork";
    greeting = (await tell(context, "session_start", { continues })).for_model;
  });

  pi.on("before_agent_start", async (_, context) => {
    const content = [greeting, (await tell(context, "prompt")).for_model].join("\n").trim();
    greeting = undefined;
    return content ? { message: { customType: "interlock", content, display: false } } : undefined;
  });

  pi.on("tool_call", async (event, context) => {
    if (event.toolName !== "read" && !WRITERS.includes(event.toolName)) return undefined;
    const { deny, env } = await tell(context, "before_tool", call(event));
    // All conversations of a process share its environment, so the actor's name stays out of it.
    if (env?.PATH) Object.assign(process.env, { PATH: env.PATH, PI_CODING_AGENT: "true" });
    if (env?.BASH_ENV) process.env.BASH_ENV = env.BASH_ENV;
    return deny ? { block: true, reason: deny } : undefined;
  });

  pi.on("tool_result", async (event, context) => {
    if (!WRITERS.includes(event.toolName)) return undefined;
    const details = { ...call(event), failed: event.isError };
    const text = (await tell(context, "after_tool", details)).for_model;
    return text ? { content: [...event.content, { type: "text", text }] } : undefined;
  });

  pi.on("agent_end", (_, context) => tell(context, "stop"));
}

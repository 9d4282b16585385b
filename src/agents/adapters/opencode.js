import { send } from "./send.js";

const WRITERS = ["write", "edit", "apply_patch", "bash"];
// A server's conversations are unrelated. In a terminal, a new one is what `/clear` makes.
const IS_SERVER = ["serve", "web", "acp"].some((word) => process.argv.includes(word));

/**
 * A conversation or a subagent.
 * @typedef {object} Session
 * @property {{ session: string, subagent?: string }} ids
 * @property {string} [actor]
 * @property {boolean} [isBusy]
 * @property {boolean} [duplicate] Another copy of this plugin answers for it.
 * @property {Promise<unknown>} [stopping] OpenCode does not wait for the handlers of events.
 */

/** @param {{ directory: string, client: any }} context */
export async function Interlock({ directory, client }) {
  /** @type {Map<string, Session>} */
  const sessions = new Map();
  /** @type {Map<string, { tool: string, input: object, env?: object }>} */
  const calls = new Map();
  let hasFormatters = false;

  /**
   * @param {string} id
   * @returns {Promise<Session>}
   */
  async function find(id) {
    if (!sessions.has(id)) {
      const parent = (await client.session.get({ path: { id } })).data?.parentID;
      const root = parent && (await find(parent)).ids.session;
      const ids = root ? { session: root, subagent: id } : { session: id };
      sessions.set(id, sessions.get(id) ?? { ids });
    }
    return /** @type {Session} */ (sessions.get(id));
  }

  /**
   * @param {Session} session
   * @param {string} event
   * @param {object} [details]
   */
  async function tell(session, event, details) {
    await session.stopping;
    if (session.duplicate) return {};
    const answer = await send({ event, cwd: directory, ...session.ids, ...details });
    session.actor = answer.actor ?? session.actor;
    if (event === "session_start") session.duplicate = answer.duplicate;
    if (answer.for_user) {
      client.tui.showToast({ body: { message: answer.for_user, variant: "warning" } }).catch(() => {});
    }
    return answer;
  }

  /** @param {Session} session */
  function begin(session) {
    if (session.ids.subagent) return tell(session, "subagent_start");
    const busy = [...sessions.values()].filter((other) => other !== session && other.isBusy);
    if (session.actor && busy.some((other) => other.actor === session.actor)) {
      // A later conversation has carried its name on, and the two now run side by side.
      session.ids = { session: `${session.ids.session}+` };
    } else if (session.actor) {
      return tell(session, "prompt");
    }
    return tell(session, "session_start", { continues: !IS_SERVER && busy.length === 0 });
  }

  /**
   * @param {string} id
   * @param {string} callID
   * @param {object} outcome
   */
  async function end(id, callID, outcome) {
    const call = calls.get(id + callID);
    calls.delete(id + callID);
    if (!call) return {};
    const details = { id: callID, tool: call.tool, input: call.input, ...outcome };
    return tell(await find(id), "after_tool", details);
  }

  /** @type {Record<string, (input: any, output: any) => Promise<void>>} */
  const handlers = {
    async config(config) {
      hasFormatters = Boolean(config.formatter);
    },
    async "chat.message"({ sessionID }, { message, parts }) {
      const session = await find(sessionID);
      session.isBusy = true;
      const text = (await begin(session)).for_model;
      if (text) {
        const id = `${parts.at(-1)?.id ?? `prt_${message.id}`}i`;
        parts.push({ id, sessionID, messageID: message.id, type: "text", synthetic: true, text });
      }
    },
    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      const isWriter = WRITERS.includes(tool);
      if (!isWriter && tool !== "read" && !tool.startsWith("interlock_")) return;
      const call = { tool, input: args };
      const answer = await tell(await find(sessionID), "before_tool", { id: callID, ...call });
      if (answer.deny) throw new Error(answer.deny);
      if (isWriter) calls.set(sessionID + callID, { ...call, env: answer.env });
    },
    // The user's own commands come here too, and have no call.
    async "shell.env"({ sessionID, callID }, { env }) {
      Object.assign(env, calls.get(sessionID + callID)?.env);
    },
    async "tool.execute.after"({ sessionID, callID }, result) {
      const outcome = { exit_code: result?.metadata?.exit, formatted: hasFormatters };
      const text = (await end(sessionID, callID, outcome)).for_model;
      if (text) result.output += `\n\n${text}`;
    },
    async event({ event: { type, properties } }) {
      const { part, sessionID } = properties;
      const session = sessions.get(sessionID ?? part?.sessionID);
      if (!session) return;
      // A tool that fails has no second hook.
      if (type === "message.part.updated" && part.state?.status === "error") {
        await end(part.sessionID, part.callID, { failed: true });
      } else if (type === "session.idle" || type === "session.deleted") {
        const stop = type === "session.idle" ? "stop" : "session_end";
        session.isBusy = false;
        session.stopping = tell(session, session.ids.subagent ? "subagent_stop" : stop);
      }
    },
    async dispose() {
      await Promise.all([...sessions.values()].map((session) => session.stopping));
    },
  };
  return handlers;
}

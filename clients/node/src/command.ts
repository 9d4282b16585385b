// One run of `interlock --json`: its results are the lines of standard output.

import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";

import { errorOf } from "./errors.js";
import type { Failure, Notice, Problem } from "./types.js";

export interface Settings {
  /** Whose the changes are. By default INTERLOCK_ACTOR, or else the user's. */
  actor?: string;
  /** The URL of a PostgreSQL store. */
  store?: string;
  /** Variables to add to this process's. */
  env?: Record<string, string>;
  /** Gets each notice as it comes, such as whom a call waits for. */
  onNotice?: (notice: string) => void;
  /** By default the program of this package, or else `interlock` on PATH. */
  program?: string;
}

export type Flags = Record<string, string | number | boolean | undefined>;

/** `noVerify: true` is `--no-verify`. A value stays in its flag's word, so none is taken for a flag. */
export function flags(all: Flags): string[] {
  return Object.entries(all).flatMap(([name, value]) => {
    const flag = `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
    if (value === undefined || value === false) return [];
    return [value === true ? flag : `${flag}=${value}`];
  });
}

let ownProgram: string | undefined;

function findProgram(): string {
  try {
    return require.resolve(`git-interlock-${process.platform}-${process.arch}/interlock`);
  } catch {
    return "interlock";
  }
}

export class Command {
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #ended: Promise<void>;
  readonly #onNotice: Settings["onNotice"];
  #unread = "";
  #output = "";
  #problem?: Problem;

  /** `words` follow the options of every command. */
  constructor(folder: string, settings: Settings, words: string[]) {
    const { actor, store, env, onNotice } = settings;
    const program = settings.program ?? (ownProgram ??= findProgram());
    const all = ["--json", ...flags({ as: actor, store }), "-C", folder, ...words];
    const child = spawn(program, all, env && { env: { ...process.env, ...env } });
    this.#child = child;
    this.#onNotice = onNotice;
    this.#ended = new Promise((resolve) => {
      child.on("exit", () => resolve());
      child.on("error", (error) => {
        const hint = "Install git-interlock with its optional dependencies, or name the `program`.";
        this.#problem = { code: "command_not_found", message: error.message, hint };
        resolve();
      });
    });
    // A command that fails early says why, and does not read its input.
    child.stdin.on("error", () => {});
    child.stdout.setEncoding("utf8");
    child.stderr.setEncoding("utf8").on("data", (piece: string) => this.#hear(piece));
  }

  #hear(piece: string): void {
    const lines = (this.#unread + piece).split("\n");
    this.#unread = lines.pop() ?? "";
    for (const line of lines) {
      // A Git hook's last line may lack its line break.
      const start = Math.max(line.lastIndexOf('{"error":{'), line.lastIndexOf('{"notice":'));
      let said: Partial<Failure & Notice> = {};
      try {
        said = start < 0 ? {} : JSON.parse(line.slice(start));
      } catch {
        // It is the hook's own text.
      }
      this.#problem = said.error ?? this.#problem;
      if (said.notice !== undefined) this.#onNotice?.(said.notice);
      this.#output += said.error || said.notice ? line.slice(0, start) : `${line}\n`;
    }
  }

  /** Its one result, or `undefined` if it prints none. */
  async result<T>(input: string | Uint8Array | undefined, signal?: AbortSignal): Promise<T> {
    let text = "";
    this.#child.stdout.on("data", (piece: string) => (text += piece));
    this.#child.stdin.end(input);
    await this.#unless(signal, new Promise((resolve) => this.#child.on("close", resolve)));
    this.#check(text !== "");
    return (text ? JSON.parse(text) : undefined) as T;
  }

  /** Each result as it comes. Leaving the loop stops the command. */
  async *results<T>(signal?: AbortSignal): AsyncGenerator<T, void> {
    const pieces: AsyncIterator<string> = this.#child.stdout[Symbol.asyncIterator]();
    const closed = new Promise((resolve) => this.#child.on("close", resolve));
    try {
      for (let unread = "", next; !(next = await this.#unless(signal, pieces.next())).done; ) {
        const lines = (unread + next.value).split("\n");
        unread = lines.pop() ?? "";
        for (const line of lines) yield JSON.parse(line) as T;
      }
      await this.#unless(signal, closed);
      this.#check(false);
    } finally {
      await this.#stop();
    }
  }

  /** The line with which it says that it holds a section, and the way to leave that. */
  async held<T>(signal?: AbortSignal): Promise<[T, () => Promise<void>]> {
    const closed = new Promise((resolve) => this.#child.on("close", resolve));
    let text = "";
    const entered = new Promise((resolve) => {
      this.#child.stdout.on("data", (piece: string) => (text += piece).endsWith("\n") && resolve(0));
    });
    await this.#unless(signal, Promise.race([entered, closed]));
    if (!text.endsWith("\n")) this.#check(false);
    const leave = async (): Promise<void> => {
      this.#child.stdin.end();
      await closed;
      this.#check(false);
    };
    return [JSON.parse(text) as T, leave];
  }

  /** On an abort the command has ended, and so holds nothing, before this throws. */
  async #unless<T>(signal: AbortSignal | undefined, waiting: Promise<T>): Promise<T> {
    if (!signal) return waiting;
    let abort = (): void => {};
    const aborted = new Promise<void>((resolve) => (abort = resolve));
    signal.addEventListener("abort", abort);
    try {
      if (!signal.aborted) await Promise.race([waiting, aborted]);
      if (!signal.aborted) return await waiting;
    } finally {
      signal.removeEventListener("abort", abort);
    }
    waiting.catch(() => {});
    await this.#stop();
    throw signal.reason;
  }

  async #stop(): Promise<void> {
    this.#child.kill();
    await this.#ended;
    for (const stream of this.#child.stdio) stream?.destroy();
  }

  /** Some commands print their result and still exit with 1, as `worker wait` does. */
  #check(hasResult: boolean): void {
    const { exitCode, signalCode } = this.#child;
    if (exitCode === 0 || (hasResult && exitCode === 1 && !this.#problem)) return;
    const message = `interlock ended with ${signalCode ?? exitCode}`;
    const problem = this.#problem ?? { code: "io", message, hint: "See `interlock status`." };
    throw errorOf(problem, this.#output + this.#unread);
  }
}

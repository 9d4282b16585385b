/// <reference lib="esnext.disposable" preserve="true" />
// Interlock from Node.js. Each method runs the command of its name, and gives what that prints.

import { Command, flags, type Flags, type Settings } from "./command.js";
import type * as options from "./options.js";
import type * as types from "./types.js";

export type { Settings } from "./command.js";
export * from "./errors.js";
export type * from "./options.js";
export type * from "./types.js";

/** An edit or a bulk change. It ends with `close`, or with this process. */
export interface Section extends types.Held, AsyncDisposable {
  /** Its calls join the section, where others would wait for it. */
  checkout: Checkout;
  /** A child process that gets these variables joins too. */
  env: Record<string, string>;
  close(): Promise<void>;
}

/** Paths are relative to `folder`. */
export class Checkout {
  constructor(
    readonly folder = ".",
    readonly settings: Settings = {},
  ) {}

  /** The same checkout, for another actor. */
  as(actor: string): Checkout {
    return new Checkout(this.folder, { ...this.settings, actor });
  }

  /** Keeps bulk changes out. With `paths` it excludes their other writers, and records their change. */
  edit({ paths = [], ...rest }: options.EditOptions = {}): Promise<Section> {
    return this.#hold(["edit", ...paths.flatMap((path) => flags({ path }))], rest);
  }

  /** Keeps all edits and other bulk changes out. */
  bulk(given: options.BulkOptions = {}): Promise<Section> {
    return this.#hold(["bulk"], given);
  }

  /** Applies a diff, a `*** Begin Patch` envelope or JSON edits, whole or not at all. */
  apply(patch: string | Uint8Array, { signal, ...rest }: options.ApplyOptions = {}): Promise<types.Receipt> {
    return this.call(["apply", ...flags(rest)], { input: patch, signal });
  }

  /** Commits the actor's lines, and nobody else's. */
  commit(message: string, { paths, ...rest }: options.CommitOptions = {}): Promise<types.Commit> {
    return this.#ask("commit", { message, ...rest }, paths);
  }

  status(given: options.Cancellable = {}): Promise<types.Status> {
    return this.#ask("status", given);
  }

  epoch(given: options.Cancellable = {}): Promise<types.Epoch> {
    return this.#ask("epoch", given);
  }

  /** Oldest first. */
  history({ paths, ...rest }: options.HistoryOptions = {}): Promise<types.Event[]> {
    return this.#ask("history", rest, paths);
  }

  /** The history so far, and then each new event, until the loop is left. */
  events({ paths = [], signal, ...rest }: options.HistoryOptions = {}): AsyncGenerator<types.Event, void> {
    return this.#stream(["history", "--follow", ...flags(rest), "--", ...paths], signal);
  }

  show(id: string, given: options.Cancellable = {}): Promise<types.Shown> {
    return this.#ask("show", given, [id]);
  }

  blame(file: string, given: options.Cancellable = {}): Promise<types.BlamedLine[]> {
    return this.#ask("blame", given, [file]);
  }

  /** By default it takes back the actor's last step. All later work stays. */
  undo({ id, ...rest }: options.UndoOptions = {}): Promise<types.Receipt> {
    return this.#ask("undo", rest, [id]);
  }

  previewUndo({ id, ...rest }: options.UndoOptions = {}): Promise<types.Preview> {
    return this.#ask("undo --dry-run", rest, [id]);
  }

  restore(paths: string[], given: options.RestoreOptions): Promise<types.Restored> {
    return this.#ask("restore", given, paths);
  }

  /** Starts a worker, which goes on without this process. */
  run(command: string[], given: options.RunOptions = {}): Promise<types.Worker> {
    return this.#ask("run --detach", given, command);
  }

  worker(id: string, given: options.Cancellable = {}): Promise<types.Worker> {
    return this.#ask("worker show", given, [id]);
  }

  workers(given: options.ListOptions = {}): Promise<types.ListedWorker[]> {
    return this.#ask("worker list", given);
  }

  /** Gives them in their final states, whether or not they have succeeded. By default it is all live ones. */
  waitForWorkers(ids: string[] = [], given: options.Waiting = {}): Promise<types.ListedWorker[]> {
    return this.#ask("worker wait", given, ids);
  }

  /** What a worker prints, until it has ended. */
  logs(id: string, { signal }: options.Cancellable = {}): AsyncGenerator<types.Log, void> {
    return this.#stream(["worker", "logs", "--follow", "--", id], signal);
  }

  workerDiff(id: string, given: options.Cancellable = {}): Promise<types.Diff> {
    return this.#ask("worker diff", given, [id]);
  }

  cancelWorker(id: string, given: options.Cancellable = {}): Promise<types.Worker> {
    return this.#ask("worker cancel", given, [id]);
  }

  removeWorker(id: string, given: options.Cancellable & { force?: boolean } = {}): Promise<types.Worker> {
    return this.#ask("worker remove", given, [id]);
  }

  /** Takes the outcomes of workers. Each comes again until it is acknowledged. */
  inbox(given: options.InboxOptions = {}): Promise<types.Outcome[]> {
    return this.#ask("inbox", given);
  }

  acknowledge(ids: string[], given: options.Cancellable = {}): Promise<types.Acknowledged> {
    return this.#ask("inbox ack", given, ids);
  }

  conflicts(given: options.Cancellable = {}): Promise<types.Conflict[]> {
    return this.#ask("conflicts", given);
  }

  land({ id, ...rest }: options.LandOptions = {}): Promise<types.Landing> {
    return this.#ask("land", rest, [id]);
  }

  /** Any other command that prints one result, or none. `Outputs` has their types. */
  async call<T = unknown>(
    words: string[],
    { input, signal }: options.Cancellable & { input?: string | Uint8Array } = {},
  ): Promise<T> {
    return this.#start(words, signal).result(input, signal);
  }

  #start(words: string[], signal?: AbortSignal): Command {
    signal?.throwIfAborted();
    return new Command(this.folder, this.settings, words);
  }

  #ask<T>(command: string, { signal, ...rest }: options.Cancellable & { message?: string }, operands: (string | undefined)[] = []): Promise<T> {
    const given = operands.filter((word) => word !== undefined);
    return this.call([...command.split(" "), ...flags(rest as Flags), "--", ...given], { signal });
  }

  async *#stream<T>(words: string[], signal?: AbortSignal): AsyncGenerator<T, void> {
    yield* this.#start(words, signal).results<T>(signal);
  }

  async #hold(words: string[], { signal, ...rest }: options.Waiting): Promise<Section> {
    const command = this.#start([...words, "--hold", ...flags(rest)], signal);
    const [held, close] = await command.held<types.Held>(signal);
    const env = { INTERLOCK_SECTION: held.section };
    const checkout = new Checkout(this.folder, { ...this.settings, env: { ...this.settings.env, ...env } });
    return { ...held, checkout, env, close, [Symbol.asyncDispose]: close };
  }
}

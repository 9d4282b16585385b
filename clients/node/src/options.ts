// Each key is the command's flag of that name: `noVerify` is `--no-verify`.

import type { Strategy } from "./types.js";

/** Seconds, or a text such as `500ms` or `5m`. */
export type Duration = number | string;

export type Cancellable = {
  /** Aborting stops the command. The call then rejects with the reason, and nothing is held. */
  signal?: AbortSignal;
};
export type Waiting = Cancellable & { wait?: Duration };

export type EditOptions = Waiting & { paths?: string[]; epoch?: string };
export type BulkOptions = Waiting & { checkpoint?: boolean; skipMissing?: boolean };
export type ApplyOptions = Waiting & { key?: string; epoch?: string; fence?: string; noSync?: boolean };
export type CommitOptions = Waiting & { paths?: string[]; noVerify?: boolean };
export type HistoryOptions = Cancellable & { paths?: string[]; actor?: string; since?: string; limit?: number };
export type UndoOptions = Waiting & { id?: string; actor?: string; since?: string; skipConflicts?: boolean };
export type RestoreOptions = Waiting & { at: string; dryRun?: boolean };
export type ListOptions = Cancellable & { all?: boolean; branches?: boolean; size?: boolean };
export type InboxOptions = Cancellable & { limit?: number; visibility?: Duration; peek?: boolean };

export type RunOptions = Cancellable & {
  name?: string;
  from?: string;
  inPlace?: boolean;
  warm?: boolean;
  resume?: string;
  timeout?: Duration;
  grace?: Duration;
  retries?: number;
  coalesce?: string;
  land?: boolean;
  check?: string;
  notify?: string;
};

export type LandOptions = Waiting & {
  /** A worker, a branch or a worktree's path. By default it is this worktree. */
  id?: string;
  actor?: string;
  check?: string;
  strategy?: Strategy;
  onto?: string;
  push?: boolean;
  pr?: boolean;
  base?: string;
  remote?: string;
  message?: string;
  noVerify?: boolean;
  keepBoth?: boolean;
  allowRevert?: boolean;
  keep?: boolean;
};

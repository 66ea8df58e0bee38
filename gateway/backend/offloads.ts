import { hash } from "node:crypto";
import { StateBackend, StoreBackend } from "deepagents";
import { isWithin } from "../protocol/paths.js";
import { type RunConfig, threadName } from "./run-config.js";
import { OFFLOAD_FOLDERS } from "./system-prompt.js";

export { OFFLOAD_FOLDERS };

export function isOffload(path: string): boolean {
  return OFFLOAD_FOLDERS.some((folder) => isWithin(path, folder));
}

/** The run's store, under its thread, if it has both; otherwise its state. */
export function offloadBackend(config: RunConfig): StateBackend | StoreBackend {
  const thread = threadName(config);
  if (!config.store || !thread) return new StateBackend();
  // A hash, since stores refuse many characters in a label, and some match labels by prefix.
  return new StoreBackend({ store: config.store, namespace: ["fumehood-offloads", hash("sha256", thread)] });
}

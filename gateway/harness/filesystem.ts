import { hash } from "node:crypto";
import { statSync } from "node:fs";
import { posix } from "node:path";
import type { BaseStore } from "@langchain/langgraph-checkpoint";
import { type AnyBackendProtocol, FilesystemBackend } from "deepagents";
import { currentConfig, type RunConfig, userOf } from "../backend/run-config.js";
import type { Identity } from "../client/fumehood.js";
import { FumehoodError } from "../protocol/errors.js";
import { isWithin, SKILLS, writableFolders } from "../protocol/paths.js";
import { parseInput } from "../protocol/schemas.js";
import { type Route, type Rule, route } from "./settings.js";
import { StoreFiles } from "./store-files.js";

export type Scope = Extract<Route, string>;
/** By folder. "/" is for every path that has no route of its own. */
export type FilesystemOptions = Record<string, Route | AnyBackendProtocol>;

export interface Filesystem {
  /** By folder, with no trailing slash. It has "/". */
  backends: Record<string, AnyBackendProtocol>;
  /** Of those that are in the store. */
  scopes: Record<string, Scope>;
  /** That the agent may not write to folders of this machine. */
  rules: Rule[];
}

const DEFAULTS: FilesystemOptions = { "/": "thread", "/memories": "user", "/shared": "tenant", [SKILLS]: "user" };

/** A hash, since stores refuse many characters in a label, and some match labels by prefix. */
export function namespaceOf(scope: Scope, identity: Identity, config: RunConfig): string[] {
  const user = identity.user ?? userOf(config) ?? "";
  const thread = config.configurable?.thread_id;
  if (scope === "thread" && thread === undefined) {
    throw new FumehoodError("invalid_input", "The run has no thread_id.", {
      hint: "Pass { configurable: { thread_id } }.",
    });
  }
  const parts = { tenant: [], user: [user], thread: [user, String(thread)] }[scope];
  return ["fumehood", scope, hash("sha256", JSON.stringify([identity.tenant, ...parts]))];
}

/** The routes outside the sandbox. */
export function planFilesystem(
  given: FilesystemOptions,
  store: BaseStore,
  identity: Identity,
  workdir: string,
): Filesystem {
  const inSandbox = writableFolders(workdir);
  const chosen = Object.entries(given).map(([prefix, value]) => [posix.resolve("/", prefix), value] as const);
  const filesystem: Filesystem = { backends: {}, scopes: {}, rules: [] };
  for (const [folder, value] of new Map([...Object.entries(DEFAULTS), ...chosen])) {
    if (inSandbox.some((own) => isWithin(folder, own) || (folder !== "/" && isWithin(own, folder)))) {
      throw new FumehoodError("invalid_input", `The route ${folder} overlaps a folder of the sandbox's shell.`, {
        hint: `Choose one outside ${inSandbox.join(", ")}.`,
      });
    }
    if (typeof value === "object" && "read" in value) {
      filesystem.backends[folder] = value;
      continue;
    }
    if (typeof value === "function") {
      throw new FumehoodError("invalid_input", `The route ${folder} is a backend factory.`, {
        hint: "Pass an instance.",
      });
    }
    const kind = parseInput(route, value, `filesystem route ${folder}`);
    if (folder === "/" && typeof kind !== "string") {
      throw new FumehoodError(
        "invalid_input",
        "The route / must be writable: large tool results and history go there.",
      );
    }
    if (typeof kind === "string") {
      const name = hash("sha256", folder).slice(0, 16);
      filesystem.scopes[folder] = kind;
      filesystem.backends[folder] = new StoreFiles(store, () => [
        ...namespaceOf(kind, identity, currentConfig()),
        name,
      ]);
    } else if (kind) {
      if (!statSync(kind.folder, { throwIfNoEntry: false })?.isDirectory()) {
        throw new FumehoodError("invalid_input", `The route ${folder} names '${kind.folder}', which is no folder.`);
      }
      filesystem.backends[folder] = new FilesystemBackend({ rootDir: kind.folder, virtualMode: true });
      filesystem.rules.push({ operations: ["write"], paths: [`${folder}/**`], mode: "deny" });
    }
  }
  return filesystem;
}

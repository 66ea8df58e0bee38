import { hash } from "node:crypto";
import { posix } from "node:path";
import { allows } from "../harness/permissions.js";
import type { StoreFiles } from "../harness/store-files.js";
import { FumehoodError } from "../protocol/errors.js";
import type { memoryOperations } from "../protocol/operations/memory.js";
import { byPath, isWithin } from "../protocol/paths.js";
import type { GlobalCall, Handlers } from "../sandboxes/handlers/call.js";
import { refuseIfDiskIsFull } from "../sandboxes/policy.js";
import type { Agents } from "./agents.js";

const versionOf = (bytes: Uint8Array | null): string | null => bytes && hash("sha256", bytes, "base64url");
const resolve = (path: string): string => posix.resolve("/memories", path);
const missing = (path: string): FumehoodError =>
  new FumehoodError("file_not_found", `'${path}' was not found.`, { hint: "`fumehood memory ls` lists what is kept." });

/** People's way to the routes that outlive a thread. The agent's rules bind users too, though not a tenant's service. */
export function memoryHandlers(agents: Agents): Handlers<keyof typeof memoryOperations> {
  async function viewOf({ principal }: GlobalCall) {
    const { filesystem, rules } = (await agents.for(principal)).wiring;
    const folders = Object.keys(filesystem.scopes).filter(
      (folder) => folder !== "/" && filesystem.scopes[folder] !== "thread",
    );
    const may = (access: "read" | "write", path: string): boolean =>
      principal.role !== "user" || allows(rules, access, path);
    const filesOf = (folder: string): StoreFiles => filesystem.backends[folder] as StoreFiles;

    function locate(access: "read" | "write", path: string): { files: StoreFiles; key: string } {
      const folder = folders.filter((one) => isWithin(path, one)).sort((a, b) => b.length - a.length)[0];
      if (!folder || folder === path)
        throw new FumehoodError("invalid_input", `Name a file under ${folders.join("/, ")}/.`);
      if (may(access, path)) return { files: filesOf(folder), key: path.slice(folder.length) };
      throw new FumehoodError("forbidden", `The agent's permissions do not let users ${access} '${path}'.`, {
        hint: "Use the tenant's service token.",
      });
    }
    async function list(under: string) {
      const listed = folders.map(async (folder) =>
        ((await filesOf(folder).glob("**/*")).files ?? []).map(({ path, size = 0, modified_at = "" }) => {
          return { path: folder + path, size, modifiedAt: Date.parse(modified_at) };
        }),
      );
      return (await Promise.all(listed))
        .flat()
        .filter(({ path }) => isWithin(path, under))
        .sort(byPath);
    }
    return { may, locate, list };
  }

  return {
    async "memory.list"({ path }, call) {
      const { list, may } = await viewOf(call);
      return { files: (await list(resolve(path))).filter((file) => may("read", file.path)) };
    },

    async "memory.read"({ path }, call) {
      const { files, key } = (await viewOf(call)).locate("read", resolve(path));
      const content = (await files.downloadFiles([key]))[0]?.content;
      if (!content) throw missing(resolve(path));
      return { content: Buffer.from(content).toString("base64"), version: versionOf(content) as string };
    },

    async "memory.write"({ path, content, ifVersion }, call) {
      const { files, key } = (await viewOf(call)).locate("write", resolve(path));
      const bytes = Buffer.from(content, "base64");
      await refuseIfDiskIsFull(call.registry.services);
      await files.replace(key, bytes, (current) => {
        // The last is a repeat of this call, after a cut.
        if ([undefined, versionOf(current)].includes(ifVersion) || (current && bytes.equals(current))) return;
        throw new FumehoodError("file_changed", `'${resolve(path)}' has changed since it was read.`);
      });
      return {};
    },

    async "memory.remove"({ path }, call) {
      const { list, locate } = await viewOf(call);
      const found = (await list(resolve(path))).map((file) => locate("write", file.path));
      if (found.length === 0) throw missing(resolve(path));
      const { files, key } = locate("write", resolve(path));
      const { error } = await files.delete(key);
      if (error) throw new FumehoodError("failed", error);
      return {};
    },
  };
}

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, posix, relative, sep } from "node:path";
import { buffer } from "node:stream/consumers";
import type { Memory } from "../../client/memory.js";
import { commandLineDefaults } from "../../config.js";
import { FumehoodError } from "../../protocol/errors.js";
import { fileError } from "../../protocol/file-errors.js";
import { type AgentFlags, connectForAgent, wantsGateway } from "../hoods.js";
import { printableLines, say } from "../output.js";
import { printJson, printTable, size, time } from "../tables.js";
import { write } from "./exec.js";

async function withMemory(flags: AgentFlags, work: (memory: Memory) => Promise<unknown>): Promise<void> {
  if (wantsGateway(flags)) {
    await using hood = await connectForAgent(flags);
    await work(hood.memory);
  } else await (await import("../agent/connection.js")).withAgent(flags, ({ hood }) => work(hood.memory));
}

export function list(path: string | undefined, flags: AgentFlags): Promise<void> {
  return withMemory(flags, async (memory) =>
    printTable(await memory.list(path), flags, {
      PATH: (file) => file.path,
      SIZE: (file) => size(file.size),
      CHANGED: (file) => time(file.modifiedAt),
    }),
  );
}

export function show(path: string, flags: AgentFlags): Promise<void> {
  return withMemory(flags, async (memory) => {
    const { bytes, version } = await memory.read(path);
    if (flags.json) printJson({ text: String(bytes), version });
    else await write("stdout", process.stdout.isTTY ? Buffer.from(printableLines(String(bytes))) : bytes);
  });
}

export const remove = (path: string, flags: AgentFlags): Promise<void> =>
  withMemory(flags, (memory) => memory.remove(path));

export function put(path: string, source: string, flags: AgentFlags): Promise<void> {
  return withMemory(flags, async (memory) => {
    if (source === "-") return memory.write(path, await buffer(process.stdin));
    const stats = await stat(source).catch((error) => Promise.reject(fileError(error, source)));
    if (!stats.isDirectory()) return memory.write(path, await readFile(source));
    for (const entry of await readdir(source, { recursive: true, withFileTypes: true })) {
      const file = join(entry.parentPath, entry.name);
      const parts = relative(source, file).split(sep);
      const isHidden = parts.some((part) => part.startsWith("."));
      if (entry.isFile() && !isHidden) await memory.write(posix.join(path, ...parts), await readFile(file));
      else if (!entry.isDirectory() && !parts.includes(".git"))
        say(`skipped ${file}, which is hidden or no plain file`);
    }
  });
}

/** If the agent changes the file meanwhile, neither version is lost. */
export function edit(path: string, flags: AgentFlags): Promise<void> {
  return withMemory(flags, async (memory) => {
    const { bytes, version } = await memory.read(path).catch((error) => {
      if (!FumehoodError.isInstance(error, "file_not_found")) throw error;
      return { bytes: Buffer.alloc(0), version: null };
    });
    const folder = await mkdtemp(join(tmpdir(), "fumehood-memory-"));
    // The name reaches the editor's shell only as an argument.
    const file = join(folder, posix.basename(path));
    await writeFile(file, bytes);
    const { editor = "vi" } = commandLineDefaults();
    const [code] = await once(spawn("sh", ["-c", `${editor} "$0"`, file], { stdio: "inherit" }), "exit");
    try {
      if (code !== 0)
        throw new FumehoodError("failed", `${editor} ended with ${code}.`, {
          hint: "Set EDITOR, or use `memory put`.",
        });
      const edited = await readFile(file);
      if (!edited.equals(bytes)) await memory.write(path, edited, { ifVersion: version });
    } catch (error) {
      say(`your version is in ${file}`);
      throw error;
    }
    await rm(folder, { recursive: true });
  });
}

import type { Skipped } from "../../client/index.js";
import { type ClientFlags, connect, existing } from "../hoods.js";
import { printable, printableLines, say } from "../output.js";
import { printJson, printTable, size, time } from "../tables.js";

function sayLeftOut(skipped: Skipped[]): void {
  for (const { path, reason } of skipped) say(`left out ${printable(path)}: ${printable(reason)}`);
}

export async function create(name: string, label: string | undefined, flags: ClientFlags): Promise<void> {
  await using hood = await connect(flags);
  const snapshot = await (await existing(hood, name)).snapshot(label);
  if (flags.json) return printJson(snapshot);
  sayLeftOut(snapshot.skipped);
  console.log(snapshot.id);
}

export async function list(name: string, flags: ClientFlags): Promise<void> {
  await using hood = await connect(flags);
  printTable(await (await existing(hood, name)).snapshots(), flags, {
    ID: ({ id }) => id,
    TAKEN: ({ createdAt }) => time(createdAt),
    CAUSE: ({ cause }) => cause,
    FILES: ({ files }) => files,
    SIZE: ({ bytes }) => size(bytes),
    LABEL: ({ label }) => label,
  });
}

export async function restore(name: string, id: string, flags: ClientFlags & { keep: boolean }): Promise<void> {
  await using hood = await connect(flags);
  const result = await (await existing(hood, name)).restore(id, { keepPresent: flags.keep });
  if (flags.json) return printJson(result);
  sayLeftOut(result.skipped);
  say(result.present ? `restored; the files as they were are in the snapshot ${result.present.id}` : "restored");
}

export async function remove(name: string, ids: string[], flags: ClientFlags): Promise<void> {
  await using hood = await connect(flags);
  const box = await existing(hood, name);
  for (const id of ids) await box.removeSnapshot(id);
  if (flags.json) printJson(ids);
}

export async function diff(
  name: string,
  from: string | undefined,
  to: string | undefined,
  flags: ClientFlags & { list?: boolean },
): Promise<void> {
  await using hood = await connect(flags);
  const found = await (await existing(hood, name)).diff(from, to);
  if (flags.json) return printJson(found);
  sayLeftOut(found.skipped);
  if (flags.list) printTable(found.files, flags, { CHANGE: ({ change }) => change, PATH: ({ path }) => path });
  // Exact for git, but a terminal would obey the control characters in it.
  else process.stdout.write(process.stdout.isTTY ? printableLines(found.patch) : found.patch);
}

export async function fork(name: string, newName: string, flags: ClientFlags): Promise<void> {
  await using hood = await connect(flags);
  const box = await (await existing(hood, name)).fork(newName);
  if (flags.json) printJson(await box.info());
  else console.log(box.id);
}

import { createReadStream, createWriteStream, existsSync, linkSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { type Member, notABackup } from "./archive.js";

const PREFIX = "snapshots/";

/** Links the packs into `held`, where a collection cannot remove them. It may be called again, to add new ones. */
export function holdPacks(folder: string, held: string): void {
  mkdirSync(held, { recursive: true, mode: 0o700 });
  for (const id of existsSync(folder) ? readdirSync(folder) : []) {
    try {
      linkSync(join(folder, id), join(held, id));
    } catch (error) {
      if (!/^(EEXIST|ENOENT)$/.test((error as NodeJS.ErrnoException).code ?? "")) throw error;
    }
  }
}

export function* packMembers(held: string, ids: string[]): Generator<Member> {
  for (const id of ids) {
    if (existsSync(join(held, id))) yield { name: `${PREFIX}${id}.pack`, content: createReadStream(join(held, id)) };
  }
}

export const isPack = (name: string): boolean => name.startsWith(PREFIX);

export async function restorePack({ name, content }: Member, folder: string): Promise<void> {
  const id = /^snapshots\/([\w-]+)\.pack$/.exec(name)?.[1];
  if (!id) throw notABackup("it has a file that is no pack among its snapshots");
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  await pipeline(content, createWriteStream(join(folder, id), { mode: 0o600, flush: true }));
}

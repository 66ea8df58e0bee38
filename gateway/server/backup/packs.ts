import type { PackStore } from "../../storage/pack-store.js";
import type { Member } from "./archive.js";

/** One that is missing has spoilt its snapshots already, and must not cost the backup of everything else. */
export async function* packMembers(
  packs: Array<{ id: string; bytes: number }>,
  store: PackStore,
): AsyncGenerator<Member> {
  for (const { id, bytes } of packs) {
    if (await store.has(id)) yield { name: `snapshots/${id}.pack`, content: store.read(id, 0, bytes) };
  }
}

/** Undefined for a member of another kind. */
export function packIdOf(name: string): string | undefined {
  return /^snapshots\/([\w-]+)\.pack$/.exec(name)?.[1];
}

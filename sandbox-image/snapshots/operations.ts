import { MIB } from "../../gateway/protocol/bounds.js";
import type { IncomingCall } from "../../gateway/protocol/channel.js";
import type { Output, Parsed } from "../../gateway/protocol/operations.js";
import { HOME } from "../../gateway/protocol/paths.js";
import { applyChanges } from "../../gateway/protocol/tree/apply.js";
import { readContents } from "../../gateway/protocol/tree/contents.js";
import { toLines } from "../../gateway/protocol/tree/lines.js";
import { splitRoot } from "../../gateway/protocol/tree/roots.js";
import { Turns } from "../../gateway/protocol/waiting.js";
import type { DiskWatch } from "../limits/disk-watch.js";
import { settings, workdir } from "../settings.js";
import { unlock } from "./locked.js";
import { Scanner } from "./scanner.js";

const FOLDERS = { workspace: workdir, home: HOME };
const scanner = new Scanner(FOLDERS, settings.limits.diskMb * MIB);
const turns = new Turns();
/** One that the gateway has given up on may still be running. */
const inTurn = <T>(work: () => Promise<T>): Promise<T> => turns.take("", work);

export async function scan({ since }: Parsed<"snapshot.scan">, call: IncomingCall): Promise<Output<"snapshot.scan">> {
  const { found, ...result } = await inTurn(() => scanner.scan(since));
  for (const piece of toLines(found)) await call.send(piece);
  return result;
}

export function read({ files }: Parsed<"snapshot.read">, call: IncomingCall): Promise<Output<"snapshot.read">> {
  const sourceOf = (path: string): string => {
    const { root, rest } = splitRoot(path);
    return `${FOLDERS[root]}/${rest}`;
  };
  return inTurn(async () => {
    using _ = unlock(scanner.locked);
    for (const piece of readContents(files, sourceOf)) await call.send(piece);
    return {};
  });
}

export async function apply(
  { root, growthBytes, ...changes }: Parsed<"snapshot.apply">,
  body: AsyncIterable<Buffer>,
  disk: DiskWatch,
): Promise<Output<"snapshot.apply">> {
  await disk.reserve(Math.max(0, growthBytes));
  return inTurn(async () => ({ skipped: await applyChanges(FOLDERS[root], changes, body, { force: true }) }));
}

import type { IncomingCall } from "../../gateway/protocol/channel.js";
import type { Output, Parsed } from "../../gateway/protocol/operations.js";
import { applyChanges } from "../../gateway/protocol/tree/apply.js";
import { carriedFiles, readContents } from "../../gateway/protocol/tree/contents.js";
import { toLines } from "../../gateway/protocol/tree/lines.js";
import { isGitPath, walk } from "../../gateway/protocol/tree/manifest.js";
import type { DiskWatch } from "../limits/disk-watch.js";
import { workdir } from "../settings.js";

export async function sendManifest(
  { git, only }: Parsed<"tree.manifest">,
  call: IncomingCall,
): Promise<Output<"tree.manifest">> {
  const wanted = only && new Set(only);
  const entries = await walk(workdir, {
    exclude: (path) => (wanted && !wanted.has(path)) || (!git && isGitPath(path) && "it is git's own data"),
  });
  for (const piece of toLines(entries)) await call.send(piece);
  return {};
}

export async function sendContents(
  { files }: Parsed<"tree.contents">,
  call: IncomingCall,
): Promise<Output<"tree.contents">> {
  for await (const piece of readContents(files, (path) => `${workdir}/${path}`)) await call.send(piece);
  return {};
}

export async function apply(
  changes: Parsed<"tree.apply">,
  body: AsyncIterable<Buffer>,
  disk: DiskWatch,
): Promise<Output<"tree.apply">> {
  await disk.reserveFiles(carriedFiles(changes.write));
  return { skipped: await applyChanges(workdir, changes, body) };
}

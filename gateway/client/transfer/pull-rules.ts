import { existsSync, mkdtempSync, rmdirSync } from "node:fs";
import { basename, join } from "node:path";
import { ancestorsOf } from "../../protocol/paths.js";
import { isGitPath, skipped } from "../../protocol/tree/manifest.js";
import { withScratchFolder } from "./common.js";
import { GitView, isHistory } from "./git.js";
import type { HostFolder } from "./host-folder.js";
import type { Manifest } from "./plan.js";

// Each rule marks, in the box's manifest, what a pull must leave alone.

function skip(source: Manifest, path: string, reason: string): void {
  source.set(path, skipped(path, reason));
}

/** Done here whatever the box was asked to leave out: git runs the programs that its hooks and config name. */
export function skipGitData(source: Manifest, base: Manifest, allowHistory: boolean): void {
  for (const path of [...source.keys(), ...base.keys()].filter(isGitPath)) {
    const type = source.get(path)?.type ?? base.get(path)?.type;
    const [, inside] = /(?:^|\/)\.git(?:\/(.*))?$/s.exec(path) ?? [undefined, "elsewhere"];
    const isPlainHistory = inside === undefined ? type === "directory" : isHistory(inside) && type !== "symlink";
    if (!allowHistory || !isPlainHistory) skip(source, path, "it is git's own data");
  }
}

/** A virtual environment or a cache from the box would be mixed into the host's own, which was never pushed. */
export async function skipNewIgnored(source: Manifest, base: Manifest, host: HostFolder): Promise<void> {
  const added = [...source.values()].filter(
    ({ path, type }) => type !== "skipped" && !base.has(path) && !isGitPath(path),
  );
  if (added.length === 0) return;
  const asked = added
    .filter(({ path }) => ![...ancestorsOf(path), path].some((part) => host.typeOf(part) === "symlink"))
    .map(({ path, type }) => (type === "directory" ? `${path}/` : path));
  const ignored = await withScratchFolder(async (scratch) =>
    (await GitView.of(host.root, scratch)).ignoredAmong(asked),
  );
  for (const { path } of added) {
    if (ignored.has(path)) skip(source, path, "git ignores it");
    // These carry an ignore file of their own, which the host's git cannot see from here.
    else if (source.has(`${path}/CACHEDIR.TAG`)) skip(source, path, "it is a cache");
    else if (source.has(`${path}/pyvenv.cfg`)) skip(source, path, "it is a virtual environment");
  }
}

/** A name that is gone counts too: removing the old spelling of a renamed file would remove the new one. */
export function skipCaseCollisions(source: Manifest, base: Manifest, root: string): void {
  const spellings = new Map<string, string>();
  let collides: boolean | undefined;
  for (const path of new Set([...source.keys(), ...base.keys()])) {
    const folded = path.normalize().toLowerCase();
    const other = spellings.get(folded);
    spellings.set(folded, path);
    if (other === undefined) continue;
    collides ??= ignoresCase(root);
    if (!collides) return;
    const reason = `'${other}' and '${path}' differ only in case, which this disk ignores`;
    for (const name of [other, path]) skip(source, name, reason);
  }
}

function ignoresCase(root: string): boolean {
  const probe = mkdtempSync(join(root, ".fumehood-"));
  const ignores = existsSync(join(root, basename(probe).toUpperCase()));
  rmdirSync(probe);
  return ignores;
}

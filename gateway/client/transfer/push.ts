import type { Dispatch } from "../../protocol/operations.js";
import { ancestorsOf } from "../../protocol/paths.js";
import { carriedFiles, readContents } from "../../protocol/tree/contents.js";
import { isGitPath } from "../../protocol/tree/manifest.js";
import { boxManifest, locateFolder, withProgress, withScratchFolder } from "./common.js";
import { type Manifest, Plan, type TransferResult, toManifest } from "./plan.js";
import { type PushOptions, Selection } from "./select.js";

export async function push(dispatch: Dispatch, folder: string, options: PushOptions): Promise<TransferResult> {
  const { signal, overwrite = false } = options;
  const { root, origin } = await locateFolder(folder);
  return withScratchFolder(async (scratch) => {
    const base = toManifest((await dispatch("baseline.get", { origin })).entries ?? []);
    const inBox = (paths: IteratorObject<string>): Promise<Manifest> => {
      const only = [...new Set(paths.flatMap((path) => [...ancestorsOf(path), path]))];
      return boxManifest(dispatch, { git: true, only }, signal);
    };
    // The box starts, and goes through what was pushed before, while this side goes through the folder.
    const [box, selection] = await Promise.all([inBox(base.keys()), Selection.of(root, scratch, options)]);
    const source = selection.manifest;
    const added = source.keys().filter((path) => !base.has(path));
    for (const [path, entry] of await inBox(added)) box.set(path, entry);
    const plan = await Plan.of({
      source,
      base,
      target: (path) => box.get(path),
      // Merely running git changes its files, so a history that was pushed before follows the host's when that moves.
      mayReplace: (path, target) => overwrite || !target || (isGitPath(path) && base.has(path)),
      revisit: (path) => overwrite || !box.has(path) || !isGitPath(path),
    });
    const files = carriedFiles(plan.changes.write);
    const contents = readContents(files, (path) => selection.sourceOf(path));
    const body = withProgress(contents, files, options);
    const { skipped } = await dispatch("tree.apply", plan.changes, { body, signal });
    const outcome = plan.outcome(skipped);
    await dispatch("baseline.set", { origin, entries: outcome.base, pushed: true });
    return outcome.result;
  });
}

import { readdirSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { MIB } from "../../protocol/bounds.js";
import { download } from "../../protocol/download.js";
import { FumehoodError } from "../../protocol/errors.js";
import { fileError } from "../../protocol/file-errors.js";
import type { Dispatch } from "../../protocol/operations.js";
import type { FileEntry } from "../../protocol/schemas.js";
import { applyChanges } from "../../protocol/tree/apply.js";
import { carriedFiles } from "../../protocol/tree/contents.js";
import { boxManifest, locateFolder, withProgress } from "./common.js";
import { HostFolder } from "./host-folder.js";
import { Plan, type TransferOptions, type TransferResult, toManifest } from "./plan.js";
import { skipCaseCollisions, skipGitData, skipNewIgnored } from "./pull-rules.js";

/** It changes nothing, save that it may create the folder. */
export async function planPull(
  dispatch: Dispatch,
  folder: string,
  options: TransferOptions & { create?: boolean },
): Promise<{ plan: Plan; host: HostFolder; origin: string }> {
  const { signal, git = "none", overwrite = false } = options;
  const source = await boxManifest(dispatch, { git: git !== "none" }, signal);
  if (options.create)
    await mkdir(folder, { recursive: true }).catch((error) => Promise.reject(fileError(error, folder)));
  const { root, origin } = await locateFolder(folder);
  const pushed = readdirSync(root).length > 0 ? (await dispatch("baseline.get", { origin })).entries : null;
  const base = toManifest(pushed ?? []);
  const host = new HostFolder(root);

  if (git !== "all") skipGitData(source, base, git === "history");
  if (pushed && !options.ignored) await skipNewIgnored(source, base, host);
  skipCaseCollisions(source, base, root);
  const plan = await Plan.of({ source, base, target: (path) => host.describe(path), mayReplace: () => overwrite });
  return { plan, host, origin };
}

export async function pull(dispatch: Dispatch, folder: string, options: TransferOptions): Promise<TransferResult> {
  const { signal } = options;
  const { plan, host, origin } = await planPull(dispatch, folder, { ...options, create: true });
  const files = carriedFiles(plan.changes.write);
  await refuseIfImplausible(dispatch, files);
  const contents = download((call) => dispatch("tree.contents", { files }, call), signal).on("error", () => {});
  const body = withProgress(contents, files, options);
  const refused = await applyChanges(host.root, plan.changes, body).finally(() => contents.destroy());
  const outcome = plan.outcome(refused);
  await dispatch("baseline.set", { origin, entries: outcome.base });
  return outcome.result;
}

/** Sparse files, or a box that lies, could otherwise fill the host's disk. */
async function refuseIfImplausible(dispatch: Dispatch, files: FileEntry[]): Promise<void> {
  const sizeMb = Math.ceil(files.reduce((sum, { size }) => sum + size, 0) / MIB);
  const { diskMb } = (await dispatch("sandbox.info", {})).limits;
  if (sizeMb <= 2 * diskMb) return;
  throw new FumehoodError("too_large", `The pull would write ${sizeMb} MB, from a sandbox limited to ${diskMb} MB.`, {
    hint: "Remove the sandbox's large or sparse files, or raise limits.diskMb.",
  });
}

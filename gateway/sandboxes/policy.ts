import { statfsSync } from "node:fs";
import { MIB } from "../protocol/bounds.js";
import { FumehoodError } from "../protocol/errors.js";
import type { Limits } from "../protocol/schemas.js";
import type { Spec } from "../storage/sandbox-table.js";
import type { Services } from "./services.js";
import type { Settings } from "./settings.js";

type Choices = Pick<Spec, "image" | "runtime">;
const LIMITS = ["memoryMb", "cpus", "processes", "diskMb"] as const;

/** What a container gets now. Limits that the operator has lowered since the sandbox was made apply to it too. */
export function resolveSpec(spec: Spec, settings: Settings): Choices & { image: string; limits: Limits } {
  const { image = settings.image, runtime = settings.runtime } = spec;
  const limits = { ...spec.limits };
  for (const name of LIMITS) limits[name] = Math.min(limits[name], settings.policy?.maxLimits[name] ?? Infinity);
  return { image, runtime, limits };
}

const isListedAs = (entry: string, name: string): boolean =>
  entry.endsWith("*") ? name.startsWith(entry.slice(0, -1)) : name === entry;

export function refuseUnlisted(choices: Choices, { policy, ...defaults }: Settings): void {
  if (!policy) return;
  for (const what of ["image", "runtime"] as const) {
    const [chosen, listed] = [choices[what], policy[`${what}s`]];
    if (chosen === undefined || chosen === defaults[what] || listed.some((entry) => isListedAs(entry, chosen)))
      continue;
    throw new FumehoodError("forbidden", `The gateway does not allow the ${what} '${chosen}'.`, {
      hint: `Choose ${["the default", ...listed].join(" or ")}, or ask the operator to add it to ${what}s.`,
    });
  }
}

export function refuseAboveLimits(limits: Partial<Limits> | undefined, { policy }: Settings): void {
  const name = policy && LIMITS.find((name) => (limits?.[name] ?? 0) > policy.maxLimits[name]);
  if (!name) return;
  throw new FumehoodError("forbidden", `The gateway allows limits.${name} up to ${policy.maxLimits[name]}.`, {
    hint: `Ask for less, or ask the operator to raise maxLimits.${name}.`,
  });
}

export async function refuseOverQuota(tenant: string, { settings, table }: Services): Promise<void> {
  const quota = settings.policy?.quotaOf(tenant).sandboxes;
  if (quota === undefined || (await table.count(tenant)) < quota) return;
  throw new FumehoodError("quota_exceeded", `The tenant has reached its quota of ${quota} sandboxes.`);
}

/** Of the fuller of two disks: the database's, and the engine's if that can be seen from here. */
export async function freeBytes({ engine, settings }: Services): Promise<number> {
  const { bavail, bsize } = statfsSync(settings.dataDir);
  return Math.min(bavail * bsize, (await engine.freeBytes()) ?? Infinity);
}

export async function refuseIfDiskIsFull(services: Services): Promise<void> {
  const neededMb = services.settings.policy?.newSandboxFreeDiskMb;
  if (!neededMb) return;
  const freeMb = Math.floor((await freeBytes(services)) / MIB);
  if (freeMb >= neededMb) return;
  const reason = `The gateway's disk has ${freeMb} MB free, and it takes on nothing new with less than ${neededMb} MB.`;
  throw new FumehoodError("disk_full", reason, {
    hint: "Free space with `fumehood df` and `fumehood prune`, or have the operator lower newSandboxFreeDiskMb.",
  });
}

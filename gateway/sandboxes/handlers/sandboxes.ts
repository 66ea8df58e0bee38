import { FumehoodError } from "../../protocol/errors.js";
import type { sandboxOperations } from "../../protocol/operations/sandboxes.js";
import { WORKSPACE, writableFolders } from "../../protocol/paths.js";
import type { SandboxInfo } from "../../protocol/schemas.js";
import type { SandboxRow } from "../../storage/sandbox-table.js";
import { sandboxNotFound } from "../leases.js";
import type { LiveSandbox } from "../live-sandbox.js";
import { resolveSpec } from "../policy.js";
import type { Registry } from "../registry.js";
import { Template } from "../snapshots/templates.js";
import type { Handlers } from "./call.js";

function infoOf(row: SandboxRow, registry: Registry): SandboxInfo {
  const { id, name, containerId, createdAt } = row;
  const { image, limits } = resolveSpec(row.spec, registry.services.settings);
  const lastUsedAt = registry.lastUsedAt(row);
  const { readOnly = [], workdir = WORKSPACE, allow = [] } = row.spec;
  const prepared = row.prepared === 1;
  return {
    id,
    name,
    containerId,
    image,
    workdir,
    network: { allow },
    limits,
    readOnly,
    prepared,
    createdAt,
    lastUsedAt,
  };
}

/** From the database, since another process may be the one that is using it. */
export async function describe(sandbox: LiveSandbox, registry: Registry): Promise<SandboxInfo> {
  const row = await registry.services.table.get(sandbox.row.id);
  if (!row) throw sandboxNotFound();
  return infoOf(row, registry);
}

export const sandboxHandlers: Handlers<keyof typeof sandboxOperations> = {
  async "sandbox.open"(input, { registry, principal, caller, sink }) {
    const tell = (line: string): void => void Promise.resolve(sink?.(Buffer.from(`${line}\n`), false)).catch(() => {});
    const { services } = registry;
    const { from } = input;
    const template = from === undefined ? undefined : () => Template.of(from, principal, caller, services);
    return describe(
      await registry.open(principal, input, sink ? tell : services.settings.onProgress, { template }),
      registry,
    );
  },
  "sandbox.list": async (_, { registry, principal: { tenant, owner } }) => {
    const rows = await registry.services.table.list({ tenant, owner });
    return { sandboxes: rows.map((row) => infoOf(row, registry)) };
  },
  "sandbox.info": (_, { sandbox, registry }) => describe(sandbox, registry),
  "sandbox.markPrepared": (_, { sandbox }) => sandbox.change({ prepared: 1 }).then(() => ({})),
  async "sandbox.setReadOnly"({ folders }, { sandbox }) {
    const writable = writableFolders(sandbox.row.spec.workdir);
    if (folders.some((folder) => !writable.includes(folder))) {
      throw new FumehoodError("invalid_input", `Only ${writable.join(", ")} can be made read-only in this sandbox.`);
    }
    await sandbox.setReadOnly(writable.filter((folder) => folders.includes(folder)));
    return {};
  },
  async "sandbox.setNetwork"({ allow }, { sandbox, registry }) {
    registry.services.allowLists.refuseUnpermitted(allow);
    await sandbox.changeSpec((spec) => ({ ...spec, allow }));
    return {};
  },
  "sandbox.destroy": (_, { sandbox, record }) =>
    record(async (attempt) => {
      await attempt.begin();
      await sandbox.destroy();
      return {};
    }),
  "baseline.get": async ({ origin }, { sandbox, registry }) => ({
    entries: await registry.services.baselines.get(sandbox.row.id, origin),
  }),
  async "baseline.lastPushed"(_, { sandbox: { row }, registry: { services } }) {
    const push = await services.baselines.lastPushed(row.id);
    const snapshot = await services.snapshots.table.lastChosen(row.id);
    return { origin: push?.origin ?? null, hasLaterSnapshot: (snapshot?.matchedAt ?? 0) > (push?.pushedAt ?? 0) };
  },
  "baseline.set": ({ origin, entries, pushed }, { sandbox, registry }) =>
    registry.services.baselines.set(sandbox.row.id, origin, entries, pushed).then(() => ({})),
};

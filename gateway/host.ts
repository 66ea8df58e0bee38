import { mkdirSync } from "node:fs";
import type { Link } from "./client/fumehood.js";
import { type Config, loadConfig, type OpenOptions } from "./config.js";
import { Authority } from "./egress/authority.js";
import { MasterKey } from "./egress/master-key.js";
import { Outbound } from "./egress/outbound.js";
import { openEngine } from "./engine/open.js";
import { FumehoodError } from "./protocol/errors.js";
import { Turns } from "./protocol/waiting.js";
import { Dispatcher } from "./sandboxes/dispatch.js";
import type { Handlers } from "./sandboxes/handlers/call.js";
import { Journal } from "./sandboxes/journal.js";
import { AllowLists } from "./sandboxes/network/allow-list.js";
import { Secrets } from "./sandboxes/network/secrets.js";
import type { Observer } from "./sandboxes/observer.js";
import { type Peers, Places } from "./sandboxes/peers.js";
import { identityOf, type Principal } from "./sandboxes/principal.js";
import { Registry } from "./sandboxes/registry.js";
import type { Policy } from "./sandboxes/settings.js";
import { SnapshotStore } from "./sandboxes/snapshots/store.js";
import { AuditTable } from "./storage/audit-table.js";
import { BaselineTable } from "./storage/baseline-table.js";
import type { Database, Storage } from "./storage/database.js";
import { JournalTable } from "./storage/journal-table.js";
import { openStorage } from "./storage/open.js";
import { openPackStore } from "./storage/pack-store.js";
import { PlaceTable } from "./storage/place-table.js";
import { ProcessTable } from "./storage/process-table.js";
import { SandboxTable } from "./storage/sandbox-table.js";
import { SecretTable } from "./storage/secret-table.js";

/** The caller of an embedded Fumehood. */
export const LOCAL: Principal = { tenant: "local", owner: "", role: "admin" };
/** Its callers meet every cause in their own calls. */
const NO_OBSERVER: Observer = { call() {}, containerLost() {}, backgroundFailure() {} };

export interface Host {
  dispatcher: Dispatcher;
  registry: Registry;
  /** `last` runs when the containers have been let go, and the database is still open. */
  close(reason: FumehoodError, last?: () => Promise<void>): Promise<void>;
}

/** What a server adds. With a policy, containers outlive the host, for the next one to adopt. */
export interface Serving {
  policy?: Policy;
  observer?: Observer;
  peers?: Peers;
  handlers?: Partial<Handlers>;
  /** If they are not in the host's own database. */
  secretsIn?: Database;
}

/** Wires the sandboxes to the engine and the database. Closing it, or a failure here, closes the database too. */
export async function openHost(config: Config, { database, instanceId }: Storage, serving?: Serving): Promise<Host> {
  await using opening = new AsyncDisposableStack();
  opening.defer(async () => void (await Promise.all([database.close(), serving?.secretsIn?.close()])));
  // Its disk is watched even if the database is elsewhere.
  mkdirSync(config.dataDir, { recursive: true, mode: 0o700 });
  const engine = opening.adopt(await openEngine(config, instanceId), (it) => it.close());
  const settings = { ...config, image: config.image ?? engine.defaultImage, policy: serving?.policy };
  const packs = await openPackStore(config, instanceId);
  const [peers, turns] = [serving?.peers, new Turns()];
  const exclusively: Peers["exclusively"] = (tenant, work) =>
    peers?.exclusively(tenant, work) ?? turns.take(tenant, work);
  const key = new MasterKey(config.dataDir, config.secretsKey);
  const registry = new Registry({
    settings,
    egress: { outbound: new Outbound(config.egress), authority: new Authority(() => key.derive("authority")) },
    allowLists: new AllowLists(settings),
    secrets: new Secrets(new SecretTable(serving?.secretsIn ?? database), key),
    snapshots: new SnapshotStore(database, packs, settings, exclusively, peers !== undefined),
    exclusively,
    peers,
    places: peers && new Places(new PlaceTable(database), peers, settings.policy as Policy),
    observer: serving?.observer ?? NO_OBSERVER,
    engine,
    database,
    table: new SandboxTable(database),
    baselines: new BaselineTable(database),
    processes: new ProcessTable(database),
    audit: new AuditTable(database),
    journal: new Journal(new JournalTable(database)),
  });
  const dispatcher = new Dispatcher(registry, serving?.handlers);

  const opened = opening.move();
  const close = async (reason: FumehoodError, last?: () => Promise<void>): Promise<void> => {
    await dispatcher.close(reason, serving?.policy ? "leave" : "close");
    await last?.();
    await opened.disposeAsync();
  };
  try {
    await engine.ensureIsolation();
    await registry.start();
    if (config.image) await engine.obtainImage(config.image, config.onProgress);
  } catch (error) {
    await close(FumehoodError.from(error));
    throw error;
  }
  return { dispatcher, registry, close };
}

export function linkTo({ dispatcher, registry, close }: Host, principal: Principal): Link {
  return {
    dispatch: (operation, input, options) => dispatcher.dispatch(principal, operation, input, options),
    identity: identityOf(principal),
    home: { database: registry.services.database },
    close: () => close(new FumehoodError("closed", "Fumehood has been closed.")),
  };
}

/** A gateway inside this process. */
export async function openEmbedded(options?: OpenOptions): Promise<Link> {
  const config = loadConfig(options);
  return linkTo(await openHost(config, await openStorage(config, "embedded")), LOCAL);
}

/** For one throwaway sandbox. It leaves the embedded sandboxes alone, and shares their secrets. */
export async function openTemporary(config: Config): Promise<Link> {
  const { database: secretsIn } = await openStorage(config, "embedded");
  const host = await openHost({ ...config, pool: { size: 0 } }, await openStorage(config, "run"), { secretsIn });
  return linkTo(host, LOCAL);
}

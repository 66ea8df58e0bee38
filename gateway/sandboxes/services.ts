import type { Egress } from "../egress/proxy.js";
import type { Engine } from "../engine/engine.js";
import type { AuditTable } from "../storage/audit-table.js";
import type { BaselineTable } from "../storage/baseline-table.js";
import type { Database } from "../storage/database.js";
import type { ProcessTable } from "../storage/process-table.js";
import type { SandboxTable } from "../storage/sandbox-table.js";
import type { Admission } from "./admission.js";
import type { Journal } from "./journal.js";
import type { Leases } from "./leases.js";
import type { AllowLists } from "./network/allow-list.js";
import type { Secrets } from "./network/secrets.js";
import type { Observer } from "./observer.js";
import type { Peers, Places } from "./peers.js";
import type { Settings } from "./settings.js";
import type { SnapshotStore } from "./snapshots/store.js";

/** What all the sandboxes of one instance share. */
export interface Services {
  settings: Settings;
  engine: Engine;
  database: Database;
  table: SandboxTable;
  baselines: BaselineTable;
  processes: ProcessTable;
  audit: AuditTable;
  journal: Journal;
  egress: Egress;
  allowLists: AllowLists;
  secrets: Secrets;
  snapshots: SnapshotStore;
  /** For a look at a tenant's quota and the change that it allows, so that no two both take the last place. */
  exclusively: Peers["exclusively"];
  /** These two are there if other gateways share the database. */
  peers?: Peers;
  places?: Places;
  observer: Observer;
  leases: Leases;
  admission: Admission;
  onIdle(): void;
}

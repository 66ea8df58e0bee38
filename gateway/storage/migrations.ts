import { FumehoodError } from "../protocol/errors.js";

export const INSTANCE_TABLE = "CREATE TABLE IF NOT EXISTS instance (id TEXT NOT NULL, version INTEGER NOT NULL)";

export function migrationsAfter(version: number, migrations: string[], database: string): string[] {
  if (version <= migrations.length) return migrations.slice(version);
  const reason = `The database ${database} has format ${version}, and this Fumehood knows up to ${migrations.length}.`;
  throw new FumehoodError("storage_failed", reason, { hint: "Upgrade Fumehood." });
}

/** The format's version is the number of these that have run. Never change a released one: add another. */
export const MIGRATIONS: string[] = [
  `CREATE TABLE sandboxes (
     id TEXT PRIMARY KEY,
     tenant TEXT NOT NULL,
     owner TEXT NOT NULL,
     name TEXT,
     session TEXT,
     spec TEXT NOT NULL,
     workspace_volume TEXT NOT NULL,
     home_volume TEXT NOT NULL,
     volumes_exist INTEGER NOT NULL DEFAULT 0,
     prepared INTEGER NOT NULL DEFAULT 0,
     container_id TEXT,
     container_spec TEXT,
     notice TEXT,
     lease_holder TEXT,
     lease_epoch INTEGER NOT NULL,
     lease_expires_at BIGINT NOT NULL,
     created_at BIGINT NOT NULL,
     UNIQUE (tenant, owner, name)
   );
   CREATE INDEX sandboxes_by_holder ON sandboxes (lease_holder);
   CREATE INDEX sandboxes_by_session ON sandboxes (session);

   CREATE TABLE journal (
     sandbox_id TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
     key TEXT NOT NULL,
     request TEXT NOT NULL,
     expires_at BIGINT NOT NULL,
     outcome TEXT,
     PRIMARY KEY (sandbox_id, key)
   );
   CREATE INDEX journal_by_expiry ON journal (expires_at);

   CREATE TABLE processes (
     sandbox_id TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
     id TEXT NOT NULL,
     command TEXT NOT NULL,
     terminal INTEGER NOT NULL,
     started_at BIGINT NOT NULL,
     ending TEXT,
     exit_code INTEGER,
     result TEXT,
     PRIMARY KEY (sandbox_id, id)
   );

   CREATE TABLE baselines (
     sandbox_id TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
     origin TEXT NOT NULL,
     pushed_at BIGINT,
     entries TEXT NOT NULL,
     PRIMARY KEY (sandbox_id, origin)
   );

   CREATE TABLE audit (
     id TEXT PRIMARY KEY,
     tenant TEXT NOT NULL,
     owner TEXT NOT NULL,
     token TEXT,
     operation TEXT NOT NULL,
     sandbox_id TEXT,
     sandbox_name TEXT,
     job TEXT,
     started_at BIGINT NOT NULL,
     outcome TEXT,
     exit_code INTEGER,
     ended_at BIGINT,
     detail TEXT NOT NULL
   );
   CREATE INDEX audit_by_tenant ON audit (tenant, id);
   CREATE INDEX audit_by_sandbox ON audit ((COALESCE(sandbox_name, sandbox_id)), id);
   CREATE INDEX audit_open ON audit (job) WHERE outcome IS NULL;

   CREATE TABLE tokens (
     id TEXT PRIMARY KEY,
     hash TEXT NOT NULL UNIQUE,
     role TEXT NOT NULL,
     tenant TEXT NOT NULL,
     owner TEXT NOT NULL,
     created_at BIGINT NOT NULL,
     revoked_at BIGINT
   );

   CREATE TABLE threads (
     tenant TEXT NOT NULL,
     owner TEXT NOT NULL,
     thread_id TEXT NOT NULL,
     status TEXT NOT NULL,
     created_at BIGINT NOT NULL,
     updated_at BIGINT NOT NULL,
     metadata TEXT NOT NULL,
     PRIMARY KEY (tenant, owner, thread_id)
   );

   CREATE TABLE runs (
     id TEXT PRIMARY KEY,
     tenant TEXT NOT NULL,
     owner TEXT NOT NULL,
     thread_id TEXT NOT NULL,
     token TEXT,
     status TEXT NOT NULL,
     holder TEXT,
     attempts INTEGER NOT NULL,
     base_checkpoint TEXT,
     created_at BIGINT NOT NULL,
     updated_at BIGINT NOT NULL,
     error TEXT,
     request TEXT NOT NULL,
     FOREIGN KEY (tenant, owner, thread_id) REFERENCES threads ON DELETE CASCADE
   );
   CREATE INDEX runs_by_thread ON runs (tenant, owner, thread_id, id);
   CREATE INDEX runs_active ON runs (tenant, owner, thread_id) WHERE status IN ('pending', 'running');
   CREATE UNIQUE INDEX runs_running ON runs (tenant, owner, thread_id) WHERE status = 'running';

   CREATE TABLE checkpoints (
     thread TEXT NOT NULL,
     ns TEXT NOT NULL,
     id TEXT NOT NULL,
     parent_id TEXT,
     pruned INTEGER NOT NULL DEFAULT 0,
     channels TEXT NOT NULL,
     metadata TEXT NOT NULL,
     checkpoint TEXT NOT NULL,
     PRIMARY KEY (thread, ns, id)
   );

   CREATE TABLE checkpoint_writes (
     thread TEXT NOT NULL,
     ns TEXT NOT NULL,
     checkpoint_id TEXT NOT NULL,
     task_id TEXT NOT NULL,
     position INTEGER NOT NULL,
     task_path TEXT NOT NULL,
     channel TEXT NOT NULL,
     value TEXT NOT NULL,
     PRIMARY KEY (thread, ns, checkpoint_id, task_id, position)
   );

   CREATE TABLE checkpoint_values (
     thread TEXT NOT NULL,
     hash TEXT NOT NULL,
     last_id TEXT NOT NULL,
     value TEXT NOT NULL,
     PRIMARY KEY (thread, hash)
   );

   CREATE TABLE store (
     namespace TEXT NOT NULL,
     key TEXT NOT NULL,
     created_at BIGINT NOT NULL,
     updated_at BIGINT NOT NULL,
     value TEXT NOT NULL,
     PRIMARY KEY (namespace, key)
   );`,

  `CREATE TABLE secrets (
     tenant TEXT NOT NULL,
     owner TEXT NOT NULL,
     name TEXT NOT NULL,
     hosts TEXT NOT NULL,
     sealed TEXT NOT NULL,
     updated_at BIGINT NOT NULL,
     PRIMARY KEY (tenant, owner, name)
   );`,

  `ALTER TABLE sandboxes ADD COLUMN restoring TEXT;
   ALTER TABLE sandboxes ADD COLUMN resting_at TEXT;
   ALTER TABLE baselines ADD COLUMN updated_at BIGINT NOT NULL DEFAULT 0;

   CREATE TABLE snapshots (
     id TEXT PRIMARY KEY,
     tenant TEXT NOT NULL,
     owner TEXT NOT NULL,
     sandbox_id TEXT REFERENCES sandboxes ON DELETE SET NULL,
     state TEXT NOT NULL,
     cause TEXT NOT NULL,
     label TEXT,
     checkpoint TEXT,
     root TEXT,
     token TEXT,
     files BIGINT NOT NULL DEFAULT 0,
     bytes BIGINT NOT NULL DEFAULT 0,
     created_at BIGINT NOT NULL,
     matched_at BIGINT NOT NULL
   );
   CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox_id, created_at);
   CREATE INDEX snapshots_by_owner ON snapshots (tenant, owner);
   CREATE INDEX snapshots_pending ON snapshots (created_at) WHERE state = 'pending';

   CREATE TABLE packs (
     id TEXT PRIMARY KEY,
     tenant TEXT NOT NULL,
     owner TEXT NOT NULL,
     bytes BIGINT NOT NULL,
     live_bytes BIGINT NOT NULL,
     opened_at BIGINT
   );
   CREATE INDEX packs_by_owner ON packs (tenant, owner, live_bytes);

   CREATE TABLE blobs (
     tenant TEXT NOT NULL,
     owner TEXT NOT NULL,
     hash TEXT NOT NULL,
     pack TEXT NOT NULL REFERENCES packs ON DELETE CASCADE,
     start BIGINT NOT NULL,
     size BIGINT NOT NULL,
     claimed_at BIGINT NOT NULL,
     PRIMARY KEY (tenant, owner, hash)
   );
   CREATE INDEX blobs_by_pack ON blobs (pack);

   CREATE TABLE backups (id TEXT PRIMARY KEY, started_at BIGINT NOT NULL);`,

  `ALTER TABLE threads ADD COLUMN holder TEXT;
   CREATE INDEX threads_by_holder ON threads (holder);

   CREATE TABLE gateways (
     holder TEXT PRIMARY KEY,
     address TEXT NOT NULL,
     state TEXT NOT NULL,
     beats BIGINT NOT NULL
   );

   CREATE TABLE places (
     sandbox_id TEXT PRIMARY KEY REFERENCES sandboxes ON DELETE CASCADE,
     tenant TEXT NOT NULL,
     position BIGINT NOT NULL
   );
   CREATE INDEX places_in_line ON places (tenant, position);`,

  `CREATE INDEX audit_refused ON audit (id)
     WHERE outcome IN ('host_not_allowed', 'address_not_allowed', 'host_mismatch');
   CREATE INDEX audit_refused_by_tenant ON audit (tenant, id)
     WHERE outcome IN ('host_not_allowed', 'address_not_allowed', 'host_mismatch');`,
];

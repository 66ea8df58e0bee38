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
   CREATE INDEX audit_open ON audit (sandbox_id, job) WHERE outcome IS NULL;

   CREATE TABLE tokens (
     id TEXT PRIMARY KEY,
     hash TEXT NOT NULL UNIQUE,
     role TEXT NOT NULL,
     tenant TEXT NOT NULL,
     owner TEXT NOT NULL,
     created_at BIGINT NOT NULL,
     revoked_at BIGINT
   );`,
];

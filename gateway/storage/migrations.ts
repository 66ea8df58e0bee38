/** The format's version is the number of these that have run. Never change a released one: add another. */
export const MIGRATIONS: string[] = [
  `CREATE TABLE sandboxes (
     id TEXT PRIMARY KEY,
     tenant TEXT NOT NULL,
     owner TEXT NOT NULL,
     name TEXT,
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

   CREATE TABLE journal (
     sandbox_id TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
     key TEXT NOT NULL,
     request TEXT NOT NULL,
     outcome TEXT,
     created_at BIGINT NOT NULL,
     PRIMARY KEY (sandbox_id, key)
   );

   CREATE TABLE baselines (
     sandbox_id TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
     origin TEXT NOT NULL,
     entries TEXT NOT NULL,
     PRIMARY KEY (sandbox_id, origin)
   );`,
];

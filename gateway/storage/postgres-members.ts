// What only gateways that share a PostgreSQL database need of it.
import { hash } from "node:crypto";
import pg from "pg";
import { Turns } from "../protocol/waiting.js";
import type { Database, Storage } from "./database.js";
import { MIGRATIONS } from "./migrations.js";
import { connection, failure, inTransaction, openPostgres } from "./postgres.js";

export interface Member {
  /** As leases name it. */
  holder: string;
  address: string;
  /** It is "frozen" if it was still connected to the database when it was replaced. */
  state: "live" | "gone" | "frozen";
  /** It counts up while the gateway lives, so that nothing depends on clocks. */
  beats: number;
}

const ALL = "holder, address, state, beats";
/** By which its connections can be told from all others. */
const nameOf = (holder: string): string => `fumehood ${hash("sha1", holder)}`;

/** One gateway's place among those that share a database. */
export class Members {
  private readonly turns = new Turns();

  private constructor(
    readonly storage: Storage,
    private readonly locks: pg.Pool,
    private readonly url: string,
    readonly holder: string,
  ) {}

  /** Once others have replaced it, it has no connection to the database and can make none. */
  static async join(
    url: string,
    schema: string,
    { holder, address }: Pick<Member, "holder" | "address">,
    onReplaced: () => never,
  ): Promise<Members> {
    const onConnect = async (client: pg.ClientBase): Promise<void> => {
      // The name comes first, so that whoever marks it as replaced after this look also finds this connection.
      await client.query("SELECT set_config('application_name', $1, false)", [nameOf(holder)]);
      const sql = `SELECT 1 FROM ${schema}.gateways WHERE holder = $1 AND state = 'live'`;
      if ((await client.query(sql, [holder])).rowCount === 0) onReplaced();
    };
    const storage = await openPostgres(url, schema, MIGRATIONS, onConnect);
    await inTransaction(url, schema, (client) =>
      client.query("INSERT INTO gateways VALUES ($1, $2, 'live', 0)", [holder, address]),
    );
    const locks = new pg.Pool({ ...connection(url), onConnect, max: 4, allowExitOnIdle: true }).on("error", () => {});
    return new Members(storage, locks, url, holder);
  }

  private get database(): Database {
    return this.storage.database;
  }

  /** Returns all members, this one too unless it has been replaced. */
  async beat(): Promise<Member[]> {
    const beat = "UPDATE gateways SET beats = beats + 1 WHERE holder = ?";
    return this.database.query(`WITH beat AS (${beat}) SELECT ${ALL} FROM gateways`, [this.holder]);
  }

  async get(holder: string): Promise<Member | undefined> {
    return (await this.database.query<Member>(`SELECT ${ALL} FROM gateways WHERE holder = ?`, [holder]))[0];
  }

  /** Unless it has beaten since, or another has marked it. Returns it as it then is. */
  async markReplaced({ holder, beats }: Member): Promise<Member | undefined> {
    const isConnected = "EXISTS (SELECT 1 FROM pg_stat_activity WHERE application_name = ?)";
    const sql = `UPDATE gateways SET state = CASE WHEN ${isConnected} THEN 'frozen' ELSE 'gone' END
      WHERE holder = ? AND beats = ? AND state = 'live'`;
    await this.database.query(sql, [nameOf(holder), holder, beats]);
    return this.get(holder);
  }

  /** Waits until they have ended, so that no statement of that gateway's can still commit. */
  async disconnect({ holder }: Member): Promise<void> {
    const sql = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = ?";
    await this.database.query(sql, [nameOf(holder)]);
  }

  /** Frees all that it held, and all that is held in the name of no member at all. */
  async remove(holder: string): Promise<void> {
    const isFree = (column: string): string =>
      `${column} IS NOT NULL AND ${column} NOT IN (SELECT holder FROM gateways WHERE holder <> ?)`;
    const { database } = this;
    await database.query(
      `UPDATE sandboxes SET lease_holder = NULL, lease_epoch = lease_epoch + 1, lease_expires_at = ?
        WHERE ${isFree("lease_holder")}`,
      [Date.now(), holder],
    );
    await database.query(`UPDATE threads SET holder = NULL WHERE ${isFree("holder")}`, [holder]);
    await database.query("DELETE FROM gateways WHERE holder = ?", [holder]);
  }

  /** No gateway does other work under this name meanwhile. */
  exclusively<T>(name: string, work: () => Promise<T>): Promise<T> {
    return this.turns.take(name, async () => {
      const fail = (error: unknown): never => {
        throw failure(this.url, error);
      };
      const client = await this.locks.connect().catch(fail);
      const ignore = (): void => {};
      client.on("error", ignore);
      try {
        await client.query("SELECT pg_advisory_lock(1, hashtext($1))", [name]).catch(fail);
        return await work();
      } finally {
        const broken = await client.query("SELECT pg_advisory_unlock_all()").then(ignore, (error: Error) => error);
        client.off("error", ignore).release(broken ?? undefined);
      }
    });
  }

  close(): Promise<void> {
    return this.locks.end();
  }
}

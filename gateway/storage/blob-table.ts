import { randomUUID } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import type { Database, SqlValue } from "./database.js";
import { insertion, matching, type Owner, type Scope, valuesOf } from "./sql.js";

/** Where a content is: one stretch of a pack. */
export interface BlobRow {
  hash: string;
  pack: string;
  start: number;
  size: number;
}

export interface PackRow {
  id: string;
  bytes: number;
  /** While it is being written: since when. */
  openedAt: number | null;
  /** How many blobs are in it, and their size. */
  blobs: number;
  liveBytes: number;
}

const BATCH = 100;
const DAY_MS = 24 * 60 * 60_000;
const MINE = "tenant = ? AND owner = ?";
const BLOB = "hash, pack, start, size";
const marks = (items: unknown[]): string => items.map(() => "?").join();

/** The index of one owner's contents, and their packs. */
export class BlobTable {
  private readonly mine: string[];

  constructor(
    private readonly database: Database,
    { tenant, owner }: Owner,
  ) {
    this.mine = [tenant, owner];
  }

  /** What counts against a quota. */
  static async bytesOf(database: Database, scope: Scope): Promise<number> {
    const { condition, values } = matching(scope);
    const sql = `SELECT CAST(COALESCE(SUM(live_bytes), 0) AS BIGINT) AS bytes FROM packs WHERE ${condition}`;
    return (await database.query<{ bytes: number }>(sql, values))[0]?.bytes ?? 0;
  }

  static ownersWithPacksOpen(database: Database, before: number): Promise<Owner[]> {
    return database.query("SELECT DISTINCT tenant, owner FROM packs WHERE opened_at < ?", [before]);
  }

  static packsInUse(database: Database): Promise<Array<{ id: string; bytes: number }>> {
    return database.query("SELECT id, bytes FROM packs WHERE id IN (SELECT pack FROM blobs)");
  }

  /** No pack is removed until the result is disposed of, or a day has passed. */
  static async holdForBackup(database: Database): Promise<AsyncDisposable> {
    const id = randomUUID();
    await database.query("INSERT INTO backups VALUES (?, ?)", [id, Date.now()]);
    return { [Symbol.asyncDispose]: async () => void (await database.query("DELETE FROM backups WHERE id = ?", [id])) };
  }

  async isHeldForBackup(): Promise<boolean> {
    return (await this.database.query("SELECT 1 FROM backups WHERE started_at > ?", [Date.now() - DAY_MS])).length > 0;
  }

  locate(hashes: string[]): Promise<BlobRow[]> {
    return this.inBatches(hashes, (some) => [
      `SELECT ${BLOB} FROM blobs WHERE ${MINE} AND hash IN (${marks(some)})`,
      [...this.mine, ...some],
    ]);
  }

  /** Like `locate`, and a collection that is under way then spares them. */
  claim(hashes: string[]): Promise<BlobRow[]> {
    return this.inBatches(hashes, (some) => [
      `UPDATE blobs SET claimed_at = ? WHERE ${MINE} AND hash IN (${marks(some)}) RETURNING ${BLOB}`,
      [Date.now(), ...this.mine, ...some],
    ]);
  }

  /** One that is known already moves to the new place. */
  async add(blobs: BlobRow[]): Promise<void> {
    // In the order of the index, each batch rewrites few of its pages.
    await this.inBatches(
      blobs.toSorted((a, b) => (a.hash < b.hash ? -1 : 1)),
      (some) => [
        `INSERT INTO blobs (tenant, owner, ${BLOB}, claimed_at) VALUES ${some.map(() => "(?, ?, ?, ?, ?, ?, ?)")}
        ON CONFLICT (tenant, owner, hash)
        DO UPDATE SET pack = excluded.pack, start = excluded.start, claimed_at = excluded.claimed_at`,
        some.flatMap(({ hash, pack, start, size }) => [...this.mine, hash, pack, start, size, Date.now()]),
      ],
    );
  }

  async *pages(): AsyncGenerator<BlobRow[]> {
    const sql = `SELECT ${BLOB} FROM blobs WHERE ${MINE} AND hash > ? ORDER BY hash LIMIT 2000`;
    for (let after: string | undefined = ""; after !== undefined; await setImmediate()) {
      const page: BlobRow[] = await this.database.query(sql, [...this.mine, after]);
      yield page;
      after = page.at(-1)?.hash;
    }
  }

  /** Returns those that it deleted. */
  deleteUnclaimed(hashes: string[], since: number): Promise<BlobRow[]> {
    return this.inBatches(hashes, (some) => [
      `DELETE FROM blobs WHERE ${MINE} AND claimed_at < ? AND hash IN (${marks(some)}) RETURNING ${BLOB}`,
      [...this.mine, since, ...some],
    ]);
  }

  inPack(pack: string): Promise<BlobRow[]> {
    return this.database.query(`SELECT ${BLOB} FROM blobs WHERE pack = ? ORDER BY start`, [pack]);
  }

  async openPack(id: string, bytes: number): Promise<void> {
    const [tenant, owner] = this.mine;
    const row = { id, tenant, owner, bytes, liveBytes: bytes, openedAt: Date.now() };
    await this.database.query(insertion("packs", row), valuesOf(row));
  }

  async closePack(id: string, bytes: number, liveBytes: number): Promise<void> {
    const sql = "UPDATE packs SET bytes = ?, live_bytes = ?, opened_at = NULL WHERE id = ?";
    await this.database.query(sql, [bytes, liveBytes, id]);
  }

  packs(): Promise<PackRow[]> {
    const sql = `SELECT id, bytes, opened_at AS "openedAt", COUNT(hash) AS blobs,
        CAST(COALESCE(SUM(size), 0) AS BIGINT) AS "liveBytes"
      FROM packs LEFT JOIN blobs ON pack = id WHERE packs.tenant = ? AND packs.owner = ? GROUP BY id`;
    return this.database.query(sql, this.mine);
  }

  /** With the blobs that were in it. */
  async deletePack(id: string): Promise<void> {
    await this.database.query("DELETE FROM packs WHERE id = ?", [id]);
  }

  private async inBatches<Item>(items: Item[], statement: (some: Item[]) => [string, SqlValue[]]): Promise<BlobRow[]> {
    const rows: BlobRow[] = [];
    for (let start = 0; start < items.length; start += BATCH) {
      if (start > 0) await setImmediate();
      rows.push(...(await this.database.query<BlobRow>(...statement(items.slice(start, start + BATCH)))));
    }
    return rows;
  }
}

import { join } from "node:path";
import type { Storage } from "./database.js";

/** With a URL everything is in PostgreSQL, and otherwise in SQLite files in the folder. */
export interface Location {
  dataDir: string;
  databaseUrl?: string;
}

/** Each has a database of its own, or one would adopt the containers that another left running for its return. */
export type Owner = "gateway" | "embedded" | "run";

export const fileOf = ({ dataDir }: Location, owner: Owner): string => join(dataDir, `${owner}.db`);
export const schemaOf = (owner: Owner): string => `fumehood_${owner}`;

export async function openStorage(location: Location, owner: Owner): Promise<Storage> {
  const { databaseUrl } = location;
  if (databaseUrl) return (await import("./postgres.js")).openPostgres(databaseUrl, schemaOf(owner));
  return (await import("./sqlite.js")).openSqlite(fileOf(location, owner));
}

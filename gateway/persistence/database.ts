import { loadLocation } from "../config.js";
import type { Database } from "../storage/database.js";
import { type Location, openStorage } from "../storage/open.js";

/** As for `Fumehood.open`, whose database it is. */
export type DatabaseOptions = Partial<Location>;

/** Opens it on first use, so that constructors need not be awaited. It does not keep Node running. */
export function lazyDatabase(options: DatabaseOptions | Database): Database {
  if ("query" in options) return options;
  const location = loadLocation(options);
  let opening: Promise<Database> | undefined;
  const opened = (): Promise<Database> => {
    opening ??= openStorage(location, "embedded").then(
      ({ database }) => database,
      (error) => {
        opening = undefined;
        throw error;
      },
    );
    return opening;
  };
  return {
    query: async (sql, parameters) => (await opened()).query(sql, parameters),
    sizeBytes: async () => (await opened()).sizeBytes(),
    close: async () => (await opening)?.close(),
  };
}

let local: Database | undefined;

/** The default one, for agents on a connected hood: their state stays with the process that runs them. */
export function localDatabase(): Database {
  local ??= lazyDatabase({});
  return local;
}

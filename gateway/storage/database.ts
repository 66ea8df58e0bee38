export type SqlValue = string | number | null;

/** Asynchronous, and used only with SQL that SQLite and PostgreSQL share. Parameters are written `?`. */
export interface Database {
  query<Row = never>(sql: string, parameters?: SqlValue[]): Promise<Row[]>;
  sizeBytes(): Promise<number>;
  close(): Promise<void>;
}

export interface Storage {
  database: Database;
  /** Labels all that this instance makes on the engine. */
  instanceId: string;
}

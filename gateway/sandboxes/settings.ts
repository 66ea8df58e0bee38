import type { Limits } from "../protocol/schemas.js";

/** The resolved options of `Fumehood.open()`, where config.ts describes them. */
export interface Settings {
  image: string;
  limits: Limits;
  pool: { size: number };
  maxContainers: number;
  commandTimeoutMs: number;
  idleTimeoutMs: number;
  orphanTimeoutMs: number;
  retentionMs?: number;
  minFreeDiskMb: number;
}

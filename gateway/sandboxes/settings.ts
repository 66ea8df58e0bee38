import type { Limits } from "../protocol/schemas.js";

/** What one tenant may have at a time. */
export interface Quota {
  containers: number;
  sandboxes: number;
  /** Sandboxes that wait for a container. */
  queue: number;
  /** Of the hosted agent, running or waiting. */
  runs: number;
  snapshotsMb: number;
}

/** What a gateway's operator permits. The owner of an embedded Fumehood has no need of one. */
export interface Policy {
  maxLimits: Limits;
  images: string[];
  runtimes: string[];
  newSandboxFreeDiskMb: number;
  quotaOf(tenant: string): Quota;
}

/** The resolved options of `Fumehood.open()`, where config.ts describes them. */
export interface Settings {
  dataDir: string;
  image: string;
  runtime?: string;
  limits: Limits;
  pool: { size: number };
  maxContainers: number;
  commandTimeoutMs: number;
  idleTimeoutMs: number;
  orphanTimeoutMs: number;
  retentionMs?: number;
  journalRetentionMs: number;
  auditRetentionMs: number;
  sweepEveryMs: number;
  minFreeDiskMb: number;
  snapshotStore?: object;
  egress: { hosts?: string[]; groups: Record<string, string[]>; certificates: string[] };
  onProgress(line: string): void;
  policy?: Policy;
}

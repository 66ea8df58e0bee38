export { type ErrorCode, FumehoodError } from "../protocol/errors.js";
export type { SecretInfo } from "../protocol/operations/secrets.js";
export type { SnapshotInfo } from "../protocol/operations/snapshots.js";
export type { AuditEntry, OwnedSandbox, TokenInfo } from "../protocol/operations/upkeep.js";
export type {
  ExecResult,
  FileInfo,
  Limits,
  Network,
  ProcessInfo,
  SandboxInfo,
  Skipped,
} from "../protocol/schemas.js";
export type { Content } from "./content.js";
export type { CallOptions, ChangeOptions, Files } from "./files.js";
export type { ForwardOptions, PortForward } from "./forward.js";
export { Fumehood, type SandboxOptions } from "./fumehood.js";
export type { LogPage, Process, SpawnOptions, Terminal, TerminalOptions } from "./process.js";
export type { ConnectOptions } from "./remote/session.js";
export { type ExecOptions, Sandbox } from "./sandbox.js";
export type { Diff, DiffOptions } from "./transfer/diff.js";
export type { TransferOptions, TransferResult } from "./transfer/plan.js";
export type { PushOptions } from "./transfer/select.js";

export { type ErrorCode, FumehoodError } from "../protocol/errors.js";
export type { ExecResult, FileInfo, Limits, SandboxInfo, SandboxOptions, Skipped } from "../protocol/schemas.js";
export type { Content } from "./content.js";
export type { CallOptions, ChangeOptions, Files } from "./files.js";
export { Fumehood } from "./fumehood.js";
export { type ExecOptions, Sandbox } from "./sandbox.js";
export type { TransferOptions, TransferResult } from "./transfer/plan.js";
export type { PushOptions } from "./transfer/select.js";

import type { ExecResult } from "./schemas.js";

export const OUTPUT_GAP = "Part of the live output was dropped while the connection was down.";

export function withNotice(result: ExecResult, notice: string | undefined): ExecResult {
  return notice ? { ...result, notice: [notice, result.notice].join(" ").trim() } : result;
}

/** The result of a command that never gave one of its own. */
export function unfinished(ending: ExecResult["ending"], notice: string, durationMs = 0): ExecResult {
  return { exitCode: null, stdout: "", stderr: "", truncated: false, durationMs, ending, notice };
}

export const cancelledEarly = (durationMs = 0): ExecResult =>
  unfinished("cancelled", "The call was cancelled while it waited.", durationMs);

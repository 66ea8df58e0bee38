import { type FumehoodError, isDisconnect, RETRY_AFTER_MS } from "../protocol/errors.js";

/** An error as an HTTP response. */
export function refusal(error: FumehoodError): { status: number; headers: Record<string, string>; body: string } {
  const headers: Record<string, string> = { "content-type": "application/json; charset=utf-8" };
  if (error.status === 429 || isDisconnect(error)) headers["retry-after"] = String(RETRY_AFTER_MS / 1000);
  if (error.status === 401) headers["www-authenticate"] = "Bearer";
  return { status: error.status, headers, body: `${JSON.stringify({ error })}\n` };
}

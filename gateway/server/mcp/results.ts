import { isUtf8 } from "node:buffer";
import type { CallToolResult } from "@modelcontextprotocol/server";
import { binaryTypeOf } from "../../backend/file-types.js";
import { FumehoodError } from "../../protocol/errors.js";
import type { Operation } from "../../protocol/operations/operation.js";
import { type OperationName, type Output, operations } from "../../protocol/operations.js";
import { type ExecResult, execResult } from "../../protocol/schemas.js";

/** A result goes into a model's context, and a message of over 10 MB would end a client's stdio connection. */
const MAX_CHARS = 100_000;
/** The types that model providers take. */
const IMAGE = /^image\/(png|jpeg|gif|webp)$/;

function clipped(text: string): CallToolResult {
  if (text.length <= MAX_CHARS) return { content: [{ type: "text", text }] };
  const note = `\n[${text.length - MAX_CHARS} characters were cut here. Ask for a smaller part.]\n`;
  const ends = text.slice(0, MAX_CHARS / 2) + note + text.slice(-MAX_CHARS / 2);
  return { content: [{ type: "text", text: ends.toWellFormed() }] };
}

function commandText({ stdout, stderr, notice, exitCode, ending }: ExecResult): string {
  const status = exitCode === null ? `[ended: ${ending}]` : `[exit code ${exitCode}]`;
  const parts = [stdout, stderr && `[stderr]\n${stderr}`, notice && `[${notice}]`, status];
  return parts.flatMap((part) => (part ? part.replace(/\n$/, "") : [])).join("\n");
}

/** Text that a model may copy into an edit is given as it is, not inside JSON. */
function textOf(name: OperationName | undefined, output: object): string {
  if (name !== "files.readLines") return JSON.stringify(output);
  const { text, more, totalLines } = output as Output<"files.readLines">;
  return more ? `${text}[More lines follow${totalLines ? `; the file has ${totalLines}` : ""}.]` : text;
}

/** As text for a model and, unless that had to be cut, as it is for a program. */
export function outputResult(output: object, name?: OperationName): CallToolResult {
  const run = name && (operations[name] as Operation).output === execResult ? (output as ExecResult) : undefined;
  const text = run ? commandText(run) : textOf(name, output);
  return {
    ...clipped(text),
    ...(text.length <= MAX_CHARS && { structuredContent: { ...output } }),
    ...(run?.exitCode === null && { isError: true }),
  };
}

export function bytesResult(bytes: Buffer, path = "/"): CallToolResult {
  const mimeType = binaryTypeOf(path);
  if (!mimeType && isUtf8(bytes) && !bytes.includes(0)) return clipped(bytes.toString());
  const data = bytes.toString("base64");
  if (mimeType && IMAGE.test(mimeType)) return { content: [{ type: "image", data, mimeType }] };
  // Not file:, which a client could take for a file of its own machine.
  const uri = `fumehood:${encodeURI(path.toWellFormed())}`;
  return {
    content: [{ type: "resource", resource: { uri, blob: data, mimeType: mimeType ?? "application/octet-stream" } }],
  };
}

/** The hints that name the library's methods would mean nothing to a model. */
export function errorResult(thrown: unknown): CallToolResult {
  const { code, reason, hint } = FumehoodError.from(thrown);
  const advice = code === "sandbox_not_found" ? "sandbox_list shows those that exist." : hint;
  return { ...clipped(`${code}: ${reason} ${advice}`), isError: true };
}

import * as z from "zod";
import type { Operation } from "../../protocol/operations/operation.js";
import { type OperationName, operations } from "../../protocol/operations.js";

export interface Route {
  name: OperationName;
  operation: Operation;
  method: "GET" | "POST" | "DELETE";
  path: string;
  /** The JSON Schema of the input. */
  input: z.core.JSONSchema.ObjectSchema;
}

export const INPUT_LENGTH = "fumehood-input-length";
export const CANCEL = "fumehood-cancel";
export const TRANSIENT = "fumehood-transient";
export const NDJSON = "application/x-ndjson";

export function jsonSchema(schema: z.ZodType, io: "input" | "output"): z.core.JSONSchema.BaseSchema {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io });
  return rest;
}

/** `files.read` becomes `GET /v1/sandboxes/{sandbox}/files/read`. */
export const ROUTES: Route[] = Object.entries<Operation>(operations)
  .filter(([, { duplex }]) => !duplex)
  .map(([name, operation]) => ({
    name: name as OperationName,
    operation,
    method: operation.method ?? (operation.changes ? "POST" : "GET"),
    path: `/v1${operation.global ? "" : "/sandboxes/{sandbox}"}${operation.path ?? `/${name.replace(".", "/")}`}`,
    input: jsonSchema(operation.input, "input") as Route["input"],
  }));

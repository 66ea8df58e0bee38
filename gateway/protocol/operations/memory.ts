import * as z from "zod";
import { BOUNDS } from "../bounds.js";
import * as s from "../schemas.js";
import { nothing, type Operation } from "./operation.js";

/** A relative one is under /memories/. */
const atPath = z.strictObject({ path: s.path });
const base64 = z
  .string()
  .max(Math.ceil(BOUNDS.storedFileBytes / 3) * 4)
  .regex(/^[A-Za-z0-9+/]*={0,2}$/, "Must be base64");

/** What the hosted agent keeps for the caller and the caller's tenant, across threads. */
export const memoryOperations = {
  "memory.list": {
    summary: "List the files that the agent keeps across threads.",
    input: z.strictObject({ path: s.path.default("/") }),
    output: z.object({ files: z.array(z.object({ path: z.string(), size: s.count, modifiedAt: z.number() })) }),
    global: true,
  },
  "memory.read": {
    summary: "Read one of them, as base64.",
    input: atPath,
    output: z.object({ content: z.string(), version: z.string() }),
    global: true,
  },
  "memory.write": {
    summary: "Create or replace one. With ifVersion, only if it is still as it was read, or for null still absent.",
    input: atPath.extend({ content: base64, ifVersion: s.label.nullable().optional() }),
    output: nothing,
    changes: true,
    global: true,
  },
  "memory.remove": {
    summary: "Remove one, or a folder of them.",
    input: atPath,
    output: nothing,
    changes: true,
    global: true,
  },
} as const satisfies Record<string, Operation>;

import * as z from "zod";
import { BOUNDS } from "../bounds.js";
import { nameOf, parseTarget, type Target } from "../hosts.js";
import * as s from "../schemas.js";
import { nothing, type Operation } from "./operation.js";

const name = z
  .string()
  .regex(/^[A-Za-z_]\w{0,99}$/, "Use up to 100 letters, digits and _, as in a variable's name")
  .refine((given) => !/^(PATH|HOME|SHELL|\w+_proxy)$/i.test(given), "The sandbox needs that variable for itself");

const host = z
  .string()
  .refine((given) => parseTarget(given, 443), "Write one host, like git.example.com or git.example.com:8443")
  .transform((given) => nameOf(parseTarget(given, 443) as Target));

const secretInfo = z.object({
  name: z.string(),
  hosts: z.array(z.string()),
  /** Null for one that all the tenant's users share. */
  user: z.string().nullable(),
  /** What the variable of that name holds in the box. */
  placeholder: z.string(),
  updatedAt: z.number(),
});
export type SecretInfo = z.output<typeof secretInfo>;

/** A user's token keeps that user's secrets, and a service token the tenant's. No operation returns a value. */
export const secretOperations = {
  "secret.set": {
    summary: "Store a secret, which the gateway puts into the headers of HTTPS requests to these hosts.",
    input: z.strictObject({
      name,
      value: z
        .string()
        .min(8, "Must have at least 8 characters, or its echoes could not be told from other text")
        .max(BOUNDS.secretChars)
        .regex(/^[^\p{Cc}\p{Cs}]*$/u, "Must be one line, with no control characters"),
      hosts: z.array(host).min(1).max(20),
    }),
    output: secretInfo,
    changes: true,
    global: true,
  },
  "secret.list": {
    summary: "List the secrets that the caller's sandboxes can use.",
    input: nothing,
    output: z.object({ secrets: z.array(secretInfo) }),
    global: true,
  },
  "secret.remove": {
    summary: "Remove a secret.",
    input: z.strictObject({ name: s.label }),
    output: nothing,
    changes: true,
    global: true,
  },
} as const satisfies Record<string, Operation>;

// What LangGraph's clients send. Fields that change nothing here are ignored, and those that we cannot honour refused.
import * as z from "zod";
import * as s from "../protocol/schemas.js";

const object = z.record(z.string(), z.unknown());
const metadata = object.refine((value) => JSON.stringify(value).length <= 64_000, "It is limited to 64,000 characters");
const unsupported = z.null({ error: "This gateway does not support it" }).optional();
const checkpoint = z.object({ checkpoint_id: s.label.nullish(), checkpoint_ns: s.text(4096).nullish() });
const page = {
  limit: z.coerce.number().int().min(1).max(1000).default(10),
  offset: z.coerce.number().int().min(0).default(0),
};

/** It is part of a sandbox's name. */
export const threadId = s.label.refine((id) => id.length <= 100 && !/^\.\.?$/.test(id), "Use up to 100 characters");

export const newThread = z.object({
  thread_id: threadId.optional(),
  metadata: metadata.default({}),
  if_exists: z.enum(["raise", "do_nothing"]).default("raise"),
  supersteps: unsupported,
  ttl: unsupported,
});
export const threadPatch = z.object({ metadata: metadata.default({}), ttl: unsupported });
export const threadSearch = z.object({
  ...page,
  metadata: metadata.default({}),
  ids: z.array(z.string()).optional(),
  status: z.string().optional(),
  sort_by: z.enum(["thread_id", "status", "created_at", "updated_at", "state_updated_at"]).default("created_at"),
  sort_order: z.enum(["asc", "desc"]).default("desc"),
  select: z.array(z.string()).optional(),
  values: unsupported,
});

/** Ours alone: whether a run could use this model, or the default one. */
export const agentCheck = z.object({ model: s.label.optional() });

export const stateAt = z.object({ checkpoint: checkpoint.nullish(), subgraphs: z.unknown().optional() });
export const history = z.object({
  limit: page.limit,
  before: z.object({ configurable: checkpoint }).nullish(),
  metadata: metadata.optional(),
  checkpoint: checkpoint.nullish(),
});
export const runList = z.object({ ...page, status: s.label.optional() });

const streamMode = z.enum(["values", "updates", "messages", "messages-tuple", "custom", "tasks", "tools"]);
export type StreamMode = z.output<typeof streamMode>;

/** Of `configurable` only the model and the checkpoint are read. The user comes from the token alone. */
export const runRequest = z.object({
  assistant_id: s.label.default("agent"),
  input: object.nullish(),
  command: z.strictObject({ resume: z.unknown() }).nullish(),
  config: z
    .object({
      configurable: z.object({ model: s.label.optional(), checkpoint_id: s.label.nullish() }).optional(),
      recursion_limit: z.int().min(1).max(10_000).optional(),
    })
    .nullish(),
  context: object.nullish(),
  metadata: metadata.default({}),
  checkpoint: checkpoint.nullish(),
  checkpoint_id: s.label.nullish(),
  stream_mode: z.preprocess((modes) => [modes ?? "values"].flat(), z.array(streamMode)),
  stream_subgraphs: z.boolean().default(false),
  multitask_strategy: z.enum(["reject", "enqueue", "interrupt"]).default("reject"),
  on_disconnect: z.enum(["cancel", "continue"]).default("continue"),
  if_not_exists: z.enum(["create", "reject"]).default("reject"),
  interrupt_before: unsupported,
  interrupt_after: unsupported,
  after_seconds: unsupported,
  webhook: unsupported,
});
export type RunRequest = z.output<typeof runRequest>;

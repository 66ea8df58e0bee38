import * as z from "zod";
import { imageName, network, path, workdir } from "../protocol/schemas.js";

/** Who shares a route's files. `folder` is one on this machine, which the agent may only read. */
export const route = z.union(
  [z.enum(["user", "tenant", "thread"]), z.strictObject({ folder: path }), z.literal(false)],
  {
    error: 'Expected "user", "tenant", "thread", { folder } or false',
  },
);
export type Route = z.output<typeof route>;

const absolute = path.regex(/^\//, "Must start with /");

/** Stricter than deepagents, where a mistyped mode allows. */
export const permissions = z.array(
  z.strictObject({
    operations: z.array(z.enum(["read", "write"])).min(1),
    paths: z.array(absolute).min(1),
    mode: z.enum(["allow", "deny"]).default("allow"),
  }),
);
export type Rule = z.output<typeof permissions>[number];

export const approvals = z.strictObject({
  tools: z.array(path).default([]),
  /** Words that a command contains, with * for anything. */
  commands: z.array(path.regex(/\S/, "Must not be blank")).default([]),
});

/** What can be said of an agent in a config file. */
export const agentSettings = z
  .strictObject({
    model: path,
    systemPrompt: z.string(),
    filesystem: z.record(absolute, route),
    memory: z.array(absolute),
    skills: z.array(absolute),
    permissions,
    approvals,
    image: imageName,
    workdir,
    network,
    snapshots: z.boolean(),
  })
  .partial();

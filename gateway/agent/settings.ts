import * as z from "zod";
import { agentSettings } from "../harness/settings.js";
import { path } from "../protocol/schemas.js";

/** The `agent` of a config file. */
export const hostedAgent = agentSettings.extend({
  /** Its default export is options for `createSandboxAgent`, or a function from `{ hood }` to those or to the agent. */
  module: path.optional(),
  /** What a run may choose instead of `model`. By default any of Anthropic's and OpenAI's. */
  models: z.array(path).optional(),
  keepCheckpoints: z.int().min(10).optional(),
});
export type HostedAgent = z.output<typeof hostedAgent>;

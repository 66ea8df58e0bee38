import type { Link } from "../client/fumehood.js";
import type { Config } from "../config.js";
import { type Host, LOCAL, linkTo, openHost } from "../host.js";
import { FumehoodError } from "../protocol/errors.js";
import { label, parseInput } from "../protocol/schemas.js";
import { openStorage } from "../storage/open.js";
import type { ApiRequest } from "./api.js";
import { LazyAgentService } from "./lazy-service.js";
import type { HostedAgent } from "./settings.js";

const HEARTBEAT_MS = 10_000;
const LEAVE_DEADLINE_MS = 5000;

/** The hosted agent for one user of this process, with the data that `Fumehood.open()` has. */
export async function openEmbeddedAgent(
  config: Config,
  settings: HostedAgent,
  user?: string,
): Promise<{ link: Link; answer(request: ApiRequest): Promise<Response> }> {
  const principal = { ...LOCAL, owner: parseInput(label.optional(), user, "user") ?? "" };
  const agent = new LazyAgentService(() => host, settings, HEARTBEAT_MS);
  const host: Host = await openHost(config, await openStorage(config, "embedded"), { handlers: agent.handlers });
  const link = linkTo(host, principal);
  const close = async (): Promise<void> => {
    await agent.loaded?.leave(new FumehoodError("gateway_unavailable", "The process is ending."), LEAVE_DEADLINE_MS);
    await link.close();
  };
  return { link: { ...link, close }, answer: async (request) => (await agent.get()).answer(principal, request) };
}

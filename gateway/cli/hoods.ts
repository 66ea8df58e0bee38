import { Fumehood } from "../client/fumehood.js";
import type { Sandbox } from "../client/sandbox.js";
import { commandLineDefaults, loadConfig } from "../config.js";
import { FumehoodError } from "../protocol/errors.js";
import { DEFAULT_PORT } from "../protocol/socket-channel.js";
import type { Flags } from "../server/settings.js";
import { say } from "./output.js";

/** What every command that calls a gateway takes. The token is no flag, since other users can see those. */
export interface ClientFlags {
  url?: string;
  user?: string;
  json?: boolean;
}

/** Whether the user has pointed us at a gateway. */
export function wantsGateway(flags: ClientFlags = {}): boolean {
  const { url, token } = commandLineDefaults();
  return Boolean(flags.url ?? url ?? token);
}

export function gatewayUrl(flags: ClientFlags = {}): string {
  return flags.url ?? commandLineDefaults().url ?? `http://127.0.0.1:${DEFAULT_PORT}`;
}

export function connect(flags: ClientFlags = {}): Promise<Fumehood> {
  const { token, user } = commandLineDefaults();
  if (token) return Fumehood.connect({ url: gatewayUrl(flags), token, user: flags.user ?? user });
  throw new FumehoodError("unauthorized", "This command calls a gateway, and FUMEHOOD_TOKEN is not set.", {
    hint: "Start one with `fumehood serve`, which prints a token, or use `fumehood run`, which needs none.",
  });
}

export type AgentFlags = ClientFlags & Pick<Flags, "config" | "dataDir" | "agent">;

export function connectForAgent(flags: AgentFlags): Promise<Fumehood> {
  if (flags.config ?? flags.dataDir ?? flags.agent) {
    throw new FumehoodError("invalid_input", "--config, --data-dir and --agent do not apply to a gateway's agent.", {
      hint: "Give them to `fumehood serve`, or unset FUMEHOOD_URL and FUMEHOOD_TOKEN.",
    });
  }
  return connect(flags);
}

/** What applies only when there is no gateway. */
export interface LocalFlags {
  config?: string;
  dataDir?: string;
  allowPrivate?: string[];
}

/** The gateway, if the user has named one. Otherwise Docker directly, for one throwaway sandbox. */
export async function connectOrOpen(flags: ClientFlags & LocalFlags = {}): Promise<Fumehood> {
  const {
    config: file = commandLineDefaults().config,
    dataDir,
    allowPrivate = [],
    user = commandLineDefaults().user,
  } = flags;
  if (wantsGateway(flags)) {
    if (!flags.config && !dataDir && !flags.allowPrivate) return connect(flags);
    throw new FumehoodError("invalid_input", "--config, --data-dir and --allow-private do not apply to a gateway.", {
      hint: "Its operator decides those. To go without it, unset FUMEHOOD_URL and FUMEHOOD_TOKEN.",
    });
  }
  const config = file
    ? (await import("../server/settings.js")).loadServerSettings({ config: file, dataDir }).config
    : loadConfig({ dataDir });
  const egress = { ...config.egress, private: [...config.egress.private, ...allowPrivate] };
  const hood = new Fumehood(await (await import("../host.js")).openTemporary({ ...config, egress }));
  return user ? hood.forUser(user) : hood;
}

export function existing(hood: Fumehood, name: string): Promise<Sandbox> {
  return hood.find(name).catch((error) => {
    if (!FumehoodError.isInstance(error, "sandbox_not_found")) throw error;
    throw new FumehoodError(error.code, `You have no sandbox '${name}'.`, { hint: "`fumehood ls` lists yours." });
  });
}

/** Says when it makes one, in case the name was mistyped. */
export function existingOrNew(hood: Fumehood, name: string): Promise<Sandbox> {
  return hood.find(name).catch(async (error) => {
    if (!FumehoodError.isInstance(error, "sandbox_not_found")) throw error;
    const box = await hood.sandbox(name);
    say(`created the sandbox ${name}`);
    return box;
  });
}

import { setImmediate } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { currentConfig, type RunConfig } from "../backend/run-config.js";
import { Fumehood } from "../client/fumehood.js";
import { createSandboxAgent, type SandboxAgent, type SandboxAgentOptions } from "../harness/sandbox-agent.js";
import type { Host } from "../host.js";
import { SqlCheckpointer } from "../persistence/checkpointer.js";
import { overriding } from "../persistence/overriding.js";
import { FumehoodError, sentence } from "../protocol/errors.js";
import type { Dispatch } from "../protocol/operations.js";
import { observe } from "../sandboxes/observer.js";
import { identityOf, type Principal } from "../sandboxes/principal.js";
import type { HostedAgent } from "./settings.js";

type Options = Omit<SandboxAgentOptions, "hood">;
type Definition = Options | ((given: { hood: Fumehood }) => Options | SandboxAgent | Promise<Options | SandboxAgent>);

const MAX_CACHED = 200;
const BUILT_IN_PROVIDERS = /^(anthropic|openai):./;

/** Makes the operator's agent for each caller. Its hood acts as that caller, and so decides whose all its files are. */
export class Agents {
  /** Told of commands' output as it comes. */
  onOutput?: (text: string, config: RunConfig) => void;
  private readonly made = new Map<string, Promise<SandboxAgent>>();
  private readonly inFlight = new Map<Promise<unknown>, string | undefined>();
  private definition?: Promise<Definition>;

  constructor(
    private readonly host: Host,
    private readonly settings: HostedAgent,
    /** From then on it is as if this process had died: commands go on, and nothing more is recorded. */
    private readonly stopped: AbortSignal,
  ) {}

  for(principal: Principal, model?: string): Promise<SandboxAgent> {
    const key = JSON.stringify([principal.tenant, principal.owner, principal.token, model]);
    const agent = this.made.get(key) ?? this.make(principal, model);
    this.made.set(key, agent);
    agent.catch(() => this.made.delete(key));
    if (this.made.size > MAX_CACHED) this.made.delete(this.made.keys().next().value as string);
    return agent;
  }

  checkpointerOf(principal: Principal): SqlCheckpointer {
    const { tenant, user } = identityOf(principal);
    const options = {
      scope: JSON.stringify([tenant, user]),
      keep: this.settings.keepCheckpoints,
      frozen: this.stopped,
    };
    return new SqlCheckpointer(this.host.registry.services.database, options);
  }

  /** Resolves when the run's calls and checkpoints have ended: LangGraph does not wait for them when it is aborted. */
  async settled(runId: string): Promise<void> {
    for (;;) {
      // The end of one may start the next.
      await setImmediate();
      const calls = [...this.inFlight].flatMap(([call, run]) => (run === runId ? call : []));
      if (calls.length === 0) return;
      await Promise.allSettled(calls);
    }
  }

  private tracked(saver: BaseCheckpointSaver): BaseCheckpointSaver {
    const put: BaseCheckpointSaver["put"] = (config, ...rest) => {
      const written = saver.put(config, ...rest);
      this.inFlight.set(written, config.configurable?.run_id);
      return written.finally(() => this.inFlight.delete(written));
    };
    return overriding(saver, { put });
  }

  private async make(principal: Principal, chosen?: string): Promise<SandboxAgent> {
    const { module, models, keepCheckpoints: _, ...settings } = this.settings;
    if (chosen && chosen !== settings.model && !(models?.includes(chosen) ?? BUILT_IN_PROVIDERS.test(chosen))) {
      throw new FumehoodError("forbidden", `The model '${chosen}' is not one that a run may choose.`, {
        hint: `Choose ${models ? ["the default", ...models].join(" or ") : "anthropic:NAME or openai:NAME"}.`,
      });
    }
    const hood = new Fumehood({
      dispatch: this.dispatchAs(principal),
      identity: identityOf(principal),
      close: async () => {},
      home: {
        database: this.host.registry.services.database,
        settings: chosen ? { ...settings, model: chosen } : settings,
        onOutput: (text, config) => this.onOutput?.(text, config as RunConfig),
      },
    });
    this.definition ??= module ? load(module) : Promise.resolve({});
    const definition = await this.definition;
    const made = typeof definition === "function" ? await definition({ hood }) : definition;
    if (!made || ("invoke" in made && (typeof definition !== "function" || !("wiring" in made))))
      throw notAnAgent(module);
    const agent = "wiring" in made ? made : createSandboxAgent({ ...made, hood });
    agent.checkpointer = this.tracked(agent.wiring.withFiles(this.checkpointerOf(principal)));
    return agent;
  }

  private dispatchAs(principal: Principal): Dispatch {
    return async (operation, input, { signal: given, ...options } = {}) => {
      this.stopped.throwIfAborted();
      const controller = new AbortController();
      const onAbort = (): void => {
        if (!this.stopped.aborted) controller.abort(given?.reason);
        else if (operation === "exec") controller.abort(this.stopped.reason);
      };
      given?.throwIfAborted();
      given?.addEventListener("abort", onAbort);
      const call = { principal, name: operation, options: { ...options, signal: controller.signal } };
      const result = observe(this.host.registry.services.observer, call, () =>
        this.host.dispatcher.dispatch(principal, operation, input, call.options),
      );
      this.inFlight.set(result, currentConfig().configurable?.run_id);
      return result.finally(() => {
        this.inFlight.delete(result);
        given?.removeEventListener("abort", onAbort);
      });
    };
  }
}

function notAnAgent(file?: string): FumehoodError {
  return new FumehoodError("invalid_input", `${file} does not export an agent that can be hosted.`, {
    hint: "Write `export default { tools }`, or `export default ({ hood }) => createSandboxAgent({ hood, tools })`.",
  });
}

async function load(file: string): Promise<Definition> {
  const loaded = await import(pathToFileURL(file).href).catch((cause) => {
    throw new FumehoodError("invalid_input", `${file} could not be loaded: ${sentence(cause)}`, { cause });
  });
  return loaded.default;
}

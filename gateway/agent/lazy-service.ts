import type { Host } from "../host.js";
import { memoryOperations } from "../protocol/operations/memory.js";
import type { Handlers } from "../sandboxes/handlers/call.js";
import type { AgentService } from "./service.js";
import type { HostedAgent } from "./settings.js";

/** LangChain takes a second and 80 MB to load, which a gateway that hosts no runs is spared. */
export class LazyAgentService {
  loaded?: AgentService;
  /** For the host's dispatcher. */
  readonly handlers = Object.fromEntries(
    Object.keys(memoryOperations).map((name) => [
      name,
      async (input: never, call: never) =>
        (await this.get()).memory[name as keyof typeof memoryOperations](input, call),
    ]),
  ) as Partial<Handlers>;

  constructor(
    private readonly host: () => Host,
    private readonly settings: HostedAgent,
    private readonly heartbeatMs: number,
  ) {}

  async get(): Promise<AgentService> {
    const { AgentService } = await import("./service.js");
    this.loaded ??= new AgentService(this.host(), this.settings, this.heartbeatMs);
    return this.loaded;
  }
}

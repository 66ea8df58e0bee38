import { setMaxListeners } from "node:events";
import type { Host } from "../host.js";
import type { FumehoodError } from "../protocol/errors.js";
import type { Principal } from "../sandboxes/principal.js";
import { Agents } from "./agents.js";
import { type ApiRequest, answer } from "./api.js";
import { memoryHandlers } from "./memory.js";
import { isActive, Runs } from "./runs.js";
import type { HostedAgent } from "./settings.js";
import { Threads } from "./threads.js";

/** The hosted agent, in a gateway or in the command line's own process. */
export class AgentService {
  readonly runs: Runs;
  readonly memory: ReturnType<typeof memoryHandlers>;
  private readonly agents: Agents;
  private readonly stopping = new AbortController();

  constructor(
    private readonly host: Host,
    settings: HostedAgent,
    private readonly heartbeatMs: number,
  ) {
    const { signal } = this.stopping;
    setMaxListeners(0, signal);
    this.agents = new Agents(host, settings, signal);
    this.runs = new Runs(host.registry.services, this.agents, signal);
    this.memory = memoryHandlers(this.agents);
  }

  /** Throws what is wrong with the agent's settings or module. */
  async check(): Promise<void> {
    await this.agents.for({ tenant: "", owner: "", role: "service" });
  }

  async answer(principal: Principal, request: ApiRequest): Promise<Response> {
    const { runs, heartbeatMs } = this;
    this.stopping.signal.throwIfAborted();
    const threads = new Threads(principal, this.host, this.agents, runs);
    return answer(request, { threads, runs, heartbeatMs, stopped: this.stopping.signal });
  }

  /** The ids of the tokens that have runs in progress. */
  get tokens(): string[] {
    return [...this.runs.live.values()].flatMap(({ row }) => (isActive(row) && row.token) || []);
  }

  async cancelRunsOf(token: string): Promise<void> {
    const { runs } = this;
    const rows = [...runs.live.values()].map(({ row }) => row).filter((row) => row.token === token);
    await Promise.all(rows.reverse().map((row) => runs.inTurn(row, () => runs.cancel(row))));
  }

  /** Leaves the runs, and their commands, for the next process to carry on. */
  async leave(reason: FumehoodError, timeoutMs: number): Promise<void> {
    this.stopping.abort(reason);
    const deadline = new Promise((passed) => setTimeout(passed, timeoutMs).unref());
    await Promise.race([this.runs.leave(), deadline]);
  }
}

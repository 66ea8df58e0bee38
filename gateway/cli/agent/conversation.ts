import type { Client } from "@langchain/langgraph-sdk";
import type { HITLRequest } from "langchain";
import { FumehoodError } from "../../protocol/errors.js";
import type { Prompts } from "./prompts.js";
import { Transcript } from "./transcript.js";

/** For a stream that is cut again and again while the run is silent. */
const RECONNECTING = { maxReconnectAttempts: 300, reconnectDelayMs: (): number => 1000 };

/** One thread, as a person at a terminal has it. Its methods are false if an approval is left unanswered. */
export class Conversation {
  private runId?: string;
  private cancelling?: Promise<unknown>;

  constructor(
    private readonly client: Client,
    private readonly thread: string,
    private readonly prompts: Prompts,
    private readonly options: { model?: string; signal: AbortSignal },
  ) {
    options.signal.addEventListener("abort", () => this.cancelIfInterrupted());
  }

  /** Sees through what an earlier command left unfinished. */
  async catchUp(): Promise<boolean> {
    for (const { run_id, status } of (await this.client.runs.list(this.thread, { limit: 100 })).reverse()) {
      if (status !== "running" && status !== "pending") continue;
      this.runId = run_id;
      await this.follow(this.client.runs.joinStream(this.thread, run_id, RECONNECTING));
    }
    return this.answerApprovals();
  }

  async send(content: string): Promise<boolean> {
    await this.run({ input: { messages: [{ role: "user", content }] } });
    return this.answerApprovals();
  }

  private async answerApprovals(): Promise<boolean> {
    while (!this.options.signal.aborted) {
      const waiting = (await this.client.threads.getState(this.thread)).tasks.flatMap(({ interrupts }) => interrupts);
      if (waiting.length === 0) return true;
      const resume: Record<string, unknown> = {};
      for (const { id = "", value } of waiting) {
        const isApproval = typeof value === "object" && value && "actionRequests" in value;
        const decisions = isApproval && (await this.prompts.decide(value as HITLRequest));
        resume[id] = isApproval ? decisions && { decisions } : await this.prompts.ask(`${JSON.stringify(value)} `);
        if (resume[id] === undefined) return false;
      }
      await this.run({ command: { resume } });
    }
    return false;
  }

  private run(request: { input?: Record<string, unknown>; command?: { resume: unknown } }): Promise<void> {
    return this.follow(
      this.client.runs.stream(this.thread, "agent", {
        ...{ ...request, ...RECONNECTING, config: { configurable: { model: this.options.model } } },
        streamMode: ["messages-tuple", "updates", "custom"],
        streamSubgraphs: true,
        onRunCreated: ({ run_id }) => {
          this.runId = run_id;
          this.cancelIfInterrupted();
        },
      }),
    );
  }

  private async follow(events: AsyncIterable<{ event: string; data: unknown }>): Promise<void> {
    const transcript = new Transcript();
    let error: string | undefined;
    for await (const event of events) error = transcript.show(event) ?? error;
    transcript.endLine();
    this.runId = undefined;
    await this.cancelling;
    if (error)
      throw new FumehoodError("failed", `The run failed: ${error}`, { hint: `Go on with --thread ${this.thread}.` });
  }

  private cancelIfInterrupted(): void {
    if (this.options.signal.aborted && this.runId)
      this.cancelling = this.client.runs.cancel(this.thread, this.runId).catch(() => {});
  }
}

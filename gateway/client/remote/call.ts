import { randomUUID } from "node:crypto";
import type { Channel, Sink } from "../../protocol/channel.js";
import { FumehoodError, isDisconnect, type SerializedError } from "../../protocol/errors.js";
import type { Operation } from "../../protocol/operations/operation.js";
import { type DispatchOptions, type OperationName, operations } from "../../protocol/operations.js";
import { cancelledEarly } from "../../protocol/results.js";
import { ResumableBody } from "../../protocol/resumable-body.js";
import type { Envelope } from "../../protocol/socket-channel.js";
import { abortable, unlessAborted } from "../../protocol/waiting.js";

/** How long a cancel waits for a gateway that is away, before the caller is told that it has not got through. */
const CANCEL_PATIENCE_MS = 3000;

/** To a gateway, over as many connections as it takes. */
export interface Way {
  readonly channel?: Pick<Channel, "call">;
  /** Why no more tries can be made. */
  readonly ended?: FumehoodError;
  connected(signal?: AbortSignal): Promise<Pick<Channel, "call">>;
  pause(signal: AbortSignal | undefined, refusal: FumehoodError): Promise<void>;
}

let calls = 0;

/** One call to a gateway, made again after each cut or 429 until it has an answer. Its key keeps it from running twice. */
export class RemoteCall {
  private readonly operation: Operation;
  private readonly body?: ResumableBody;
  private readonly key?: string;
  private readonly number = calls++;
  /** Whether a try may have reached the gateway. */
  private wasCut: boolean;
  private receivedBytes: number;
  /** Unlike other calls, a command that is cancelled still has a result, which the gateway sends. */
  private readonly isCommand: boolean;

  constructor(
    private readonly session: Way,
    private readonly name: OperationName,
    private readonly input: unknown,
    private readonly options: DispatchOptions,
  ) {
    this.operation = operations[name];
    this.isCommand = name === "exec";
    this.body = options.body && new ResumableBody(options.body, options.resume?.inputOffset);
    // A gateway may be passing on a call that its own client is repeating.
    this.wasCut = options.resume !== undefined;
    this.receivedBytes = options.resume?.offset ?? 0;
    this.key = options.key ?? (this.operation.changes && randomUUID());
  }

  async run(): Promise<unknown> {
    const { signal } = this.options;
    const answer = this.untilAnswered().finally(() => this.body?.close());
    if (!this.isCommand || !signal) return answer;

    const undelivered = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    const onAbort = (): void => {
      const reason = "The gateway cannot be reached to cancel the command, which may still be running.";
      const check = (): unknown =>
        this.session.channel ?? undelivered.abort(new FumehoodError("gateway_unavailable", reason));
      timer = setInterval(check, CANCEL_PATIENCE_MS);
    };
    signal.addEventListener("abort", onAbort);
    // The tries go on after that, so that the cancel gets through when the gateway is back.
    return abortable(answer, undelivered.signal).finally(() => {
      signal.removeEventListener("abort", onAbort);
      clearInterval(timer);
    });
  }

  private async untilAnswered(): Promise<unknown> {
    const { session } = this;
    for (let refusal: FumehoodError | undefined; ; ) {
      const signal = this.isCommand && this.wasCut ? undefined : this.options.signal;
      let channel: Pick<Channel, "call">;
      try {
        signal?.throwIfAborted();
        if (refusal) await session.pause(signal, refusal);
        channel = session.channel ?? (await session.connected(signal));
        if (session.ended) throw session.ended;
      } catch (error) {
        if (this.isCommand && signal?.aborted) return cancelledEarly();
        throw this.wasCut && isDisconnect(error) ? this.inDoubt(FumehoodError.from(error)) : error;
      }

      try {
        return await this.attempt(channel);
      } catch (error) {
        if (!FumehoodError.isInstance(error)) throw error;
        if (session.ended) throw session.ended;
        if (!isDisconnect(error) && error.status !== 429) throw error;
        this.wasCut ||= isDisconnect(error);
        if (!this.canGoOn()) throw isDisconnect(error) ? this.inDoubt(error) : error;
        refusal = session.channel === channel ? error : undefined;
      }
    }
  }

  private canGoOn(): boolean {
    if (this.operation.duplex) return !this.wasCut;
    return this.isCommand || (this.receivedBytes === 0 && !this.body?.offset);
  }

  private inDoubt({ reason }: FumehoodError): FumehoodError {
    const hint = this.operation.changes ? "The call may have taken effect; check before you repeat it." : "Try again.";
    return new FumehoodError("gateway_unavailable", reason, { hint });
  }

  private async attempt(channel: Pick<Channel, "call">): Promise<unknown> {
    const { sandbox, user, signal } = this.options;
    const { body, key, input, number: call } = this;
    const sink = this.options.sink && this.counting(this.options.sink);
    const envelope: Envelope = {
      ...{ input, call, sandbox, user, key, hasBody: body !== undefined, hasSink: sink !== undefined },
      transient: this.options.transient || key !== this.options.key,
      resume: this.wasCut ? { offset: this.receivedBytes, inputOffset: body?.offset ?? 0 } : undefined,
    };
    const softSignal = this.isCommand ? signal : undefined;
    const replied = channel.call(this.name, envelope, {
      body: body?.read(),
      sink,
      signal: softSignal ? undefined : signal,
    });
    const cancel = (): void => void channel.call("cancel", { call }).catch(() => {});
    if (softSignal?.aborted) cancel();
    softSignal?.addEventListener("abort", cancel);
    const { output, error } = await replied.finally(() => softSignal?.removeEventListener("abort", cancel));
    if (error) throw FumehoodError.revive(error as SerializedError);
    return output;
  }

  private counting(sink: Sink): Sink {
    const { signal } = this.options;
    return (bytes, side) => {
      this.receivedBytes += bytes.length;
      return unlessAborted(sink(bytes, side), signal);
    };
  }
}

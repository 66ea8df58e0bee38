import { randomInt } from "node:crypto";
import type { Writable } from "node:stream";
import type { Engine } from "../engine/engine.js";
import { BOUNDS } from "../protocol/bounds.js";
import type { Body } from "../protocol/bytes.js";
import { type CallOptions, Channel, type IncomingCall, type Sink } from "../protocol/channel.js";
import { FumehoodError } from "../protocol/errors.js";
import { type Hello, HelloCodec, PROTOCOL_VERSION } from "../protocol/hello.js";
import { PROXY_CALL } from "../protocol/network.js";
import { executorOperations } from "../protocol/operations/executor.js";
import type { ExecutorOperationName, Output, Parsed } from "../protocol/operations.js";
import { serializedError } from "../protocol/schemas.js";

export interface ConnectionCall extends CallOptions {
  /** How long the box may take. Time spent waiting for the caller's own body or sink is not counted. */
  deadlineMs?: number;
}

interface Clock {
  leftMs: number;
  paused: number;
}

export const SILENCE_MS = 10_000;
const DEFAULT_DEADLINE_MS = 60_000;
const NOT_OUR_PROTOCOL = "it sent data that is not Fumehood's protocol";
const STDERR_CHARS = 1000;
/** Callers act on these, by trying again or by starting over, so a box must not be able to claim one. */
const NOT_FROM_A_BOX = /^(gateway_unavailable|queue_full|rate_limited|unauthorized|sandbox_not_found)$/;

/** One attach to an executor. It trusts nothing that comes back: a bad or late reply closes it. */
export class Connection {
  closed = false;
  /** The end of what the executor printed, which tells why it would not start. */
  stderr = "";
  private input?: Writable;
  private channel?: Channel;
  private onHello?: (hello?: Hello) => void;
  private readonly codec: HelloCodec;
  private readonly clocks = new Set<Clock>();
  private silentMs = 0;
  private pings = 0;
  private proxied = 0;

  constructor(
    sandboxId: string,
    private readonly proxy: (call: IncomingCall) => Promise<void>,
    /** `cut` is true if only the stream ended, so that the executor may be well. */
    private readonly onClose: (why: string, cut: boolean) => void,
  ) {
    this.codec = new HelloCodec(sandboxId);
  }

  get busy(): boolean {
    return this.clocks.size > 0;
  }

  async attach(engine: Engine, containerId: string): Promise<void> {
    const onBytes = (bytes: Buffer): void => this.channel?.receive(bytes);
    const onHello = (hello: Hello): void => {
      // Every attached client gets all output, and what follows another's hello are the answers to its calls.
      if (this.channel) this.close("another process took the sandbox over");
      else this.onHello?.(hello);
    };
    this.input = await engine.attach(containerId, {
      onStdout: (bytes) => {
        this.silentMs = 0;
        this.codec.scan(bytes, onBytes, onHello);
      },
      onStderr: (bytes) => {
        this.stderr = (this.stderr + bytes.toString()).slice(-STDERR_CHARS);
      },
      onEnd: () => this.close("the connection to it ended", { cut: true }),
    });
    if (this.closed) this.input.destroy();
  }

  /** False unless an executor of this version answers in time. Everything before its answer is discarded. */
  greet(epoch: number, deadlineMs: number): Promise<boolean> {
    const { input } = this;
    if (this.closed || !input) return Promise.resolve(false);
    const nonce = randomInt(2 ** 32);
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.onHello?.(), deadlineMs);
      this.onHello = (hello) => {
        if (hello && hello.nonce !== nonce) return;
        clearTimeout(timer);
        this.onHello = undefined;
        if (hello?.version === PROTOCOL_VERSION) {
          this.channel = new Channel(input, {
            initiator: true,
            maxMessageBytes: BOUNDS.replyBytes,
            handle: (operation, _input, call) => this.answer(operation, call),
            onViolation: () => this.close(NOT_OUR_PROTOCOL),
          });
        }
        resolve(this.channel !== undefined);
      };
      input.write(this.codec.encode({ nonce, version: PROTOCOL_VERSION, epoch }));
    });
  }

  async call<Name extends ExecutorOperationName>(
    operation: Name,
    input: Parsed<Name>,
    { body, sink, signal, deadlineMs = DEFAULT_DEADLINE_MS }: ConnectionCall = {},
  ): Promise<Output<Name>> {
    const clock: Clock = { leftMs: deadlineMs, paused: 0 };
    this.clocks.add(clock);
    if (operation === "ping") this.pings++;
    try {
      const reply = await (this.channel as Channel).call(operation, input, {
        signal,
        // A command's time runs on while it waits for input.
        body: body && !operation.startsWith("job.") && Symbol.asyncIterator in body ? untimedBody(body, clock) : body,
        sink: sink && untimedSink(sink, clock),
      });
      if (reply.error === undefined) {
        const output = executorOperations[operation].output.safeParse(reply.output);
        if (output.success) return output.data as Output<Name>;
      } else {
        const error = serializedError.safeParse(reply.error);
        if (error.success && !NOT_FROM_A_BOX.test(error.data.code)) throw FumehoodError.revive(error.data);
      }
      throw this.close("it sent a reply that is not valid");
    } finally {
      this.clocks.delete(clock);
      if (operation === "ping") this.pings--;
    }
  }

  /** Deadlines count ticks and not the time of day, so that a gateway that was paused does not blame the box. */
  tick(elapsedMs: number): void {
    this.silentMs = this.pings > 0 ? this.silentMs + elapsedMs : 0;
    if (this.silentMs > SILENCE_MS) this.close("it stopped answering");
    for (const clock of this.clocks) {
      if (clock.paused === 0) clock.leftMs -= elapsedMs;
      if (clock.leftMs < 0) this.close("it did not finish a call in time");
    }
  }

  /** Returns the error with which the open calls fail. */
  close(why: string, { cut = false, error = lostDuringCall(why) } = {}): FumehoodError {
    if (this.closed) return error;
    this.closed = true;
    this.onClose(why, cut);
    this.onHello?.();
    this.channel?.close(error);
    this.input?.destroy();
    return error;
  }

  /** An executor keeps to the limit itself. The slack is for connections that it has closed and we are still closing. */
  private async answer(operation: string, call: IncomingCall): Promise<object> {
    if (operation !== PROXY_CALL || this.proxied >= 2 * BOUNDS.connections) throw this.close(NOT_OUR_PROTOCOL);
    this.proxied++;
    try {
      await this.proxy(call);
      return {};
    } finally {
      // Otherwise answers would pile up for a box that calls and never reads.
      await this.channel?.drained;
      this.proxied--;
    }
  }
}

function lostDuringCall(why: string): FumehoodError {
  return new FumehoodError("sandbox_lost", `The sandbox's container was lost during the call: ${why}.`);
}

async function* untimedBody(body: Body, clock: Clock): AsyncGenerator<Uint8Array> {
  clock.paused++;
  for await (const piece of body) {
    clock.paused--;
    yield piece;
    clock.paused++;
  }
  clock.paused--;
}

function untimedSink(sink: Sink, clock: Clock): Sink {
  return async (bytes, side) => {
    clock.paused++;
    await sink(bytes, side);
    clock.paused--;
  };
}

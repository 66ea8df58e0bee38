import type { Writable } from "node:stream";
import type { Body } from "./bytes.js";
import { FumehoodError, inputTooLarge, sentence } from "./errors.js";
import { type Frame, frameHeader, frameReader, Kind } from "./frames.js";
import { Stream, type Wire } from "./stream.js";

/** Takes a call's data. While a promise that it returns is pending, the sender is held back. */
export type Sink = (bytes: Buffer, side: boolean) => unknown;

export interface CallOptions {
  body?: Body;
  sink?: Sink;
  signal?: AbortSignal;
}

/** The answering side's view of a call. */
export interface IncomingCall {
  body: AsyncIterable<Buffer>;
  send(bytes: Uint8Array, side?: boolean): Promise<void>;
  /** Fires when the caller cancels or the channel closes. */
  readonly signal: AbortSignal;
}

/** Unchecked: the caller knows which shapes to expect, and how far to trust the peer. */
export interface Reply {
  output?: unknown;
  error?: unknown;
}

export interface ChannelOptions {
  /** The side that made the connection opens odd streams, and the other even ones. */
  initiator: boolean;
  maxMessageBytes: number;
  /** What the peer accepts. A larger call is refused here, which spares the connection. */
  maxCallBytes?: number;
  /** Without it, a call from the peer is a violation. */
  handle?: (operation: string, input: unknown, call: IncomingCall) => unknown;
  /** The peer broke the protocol. The owner must close the channel. */
  onViolation: (what: string) => void;
  /** Told how many bytes pass, either way. */
  onTraffic?: (bytes: number) => void;
}

interface Open {
  stream: Stream;
  abort(reason: unknown): void;
  /** Only on streams that this side opened. */
  onReply?(reply: Reply): void;
  acceptsData: boolean;
}

const EMPTY = Buffer.alloc(0);

/** Many calls at once over one byte stream. It writes to `output`; its owner feeds it through `receive`. */
export class Channel implements Wire {
  drained: Promise<void> | undefined;
  private readonly open = new Map<number, Open>();
  private readonly reader;
  private nextId: number;
  private closed?: { reason: unknown };
  private onDrain?: () => void;

  constructor(
    private readonly output: Writable,
    private readonly options: ChannelOptions,
  ) {
    this.nextId = options.initiator ? 1 : 2;
    this.reader = frameReader(options.maxMessageBytes, (frame) => this.onFrame(frame));
  }

  receive(bytes: Buffer): void {
    if (this.closed) return;
    this.options.onTraffic?.(bytes.length);
    try {
      this.reader.push(bytes);
    } catch (error) {
      this.options.onViolation(sentence(error));
    }
  }

  call(operation: string, input: unknown, { body, sink, signal }: CallOptions = {}): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.closed) throw this.closed.reason;
      signal?.throwIfAborted();
      const message = Buffer.from(JSON.stringify({ operation, input }));
      if (message.length > (this.options.maxCallBytes ?? Infinity)) throw inputTooLarge();
      const stream = new Stream(this.nextId, this);
      this.nextId = (this.nextId + 2) >>> 0;

      let replied = false;
      const forget = (reason?: unknown): void => {
        this.open.delete(stream.id);
        signal?.removeEventListener("abort", onSignal);
        stream.fail(reason);
      };
      const abort = (reason: unknown): void => {
        if (!replied && this.open.has(stream.id)) this.write(stream.id, Kind.cancel);
        forget(reason);
        reject(reason);
      };
      const onSignal = (): void => abort(signal?.reason);
      const delivered = sink ? deliver(stream, sink).catch(abort) : Promise.resolve();
      const onReply = (reply: Reply): void => {
        replied = true;
        // It stays open until the sink has taken the rest, so that closing the channel still ends the call.
        this.open.set(stream.id, { stream, abort, onReply: () => {}, acceptsData: false });
        stream.end();
        void delivered.then(() => {
          forget();
          resolve(reply);
        });
      };

      signal?.addEventListener("abort", onSignal);
      this.open.set(stream.id, { stream, abort, onReply, acceptsData: sink !== undefined });
      this.write(stream.id, Kind.call, message);
      // The peer may answer without reading the whole body.
      if (body) this.sendBody(stream, body).catch((error) => replied || abort(error));
      else this.write(stream.id, Kind.end);
    });
  }

  /** Fails every open call, on both sides, with `reason`. */
  close(reason: unknown): void {
    this.closed ??= { reason };
    for (const open of [...this.open.values()]) open.abort(reason);
    this.onDrain?.();
  }

  write(stream: number, kind: Kind, bytes: Uint8Array = EMPTY): void {
    if (this.closed) return;
    const { output } = this;
    this.options.onTraffic?.(bytes.length);
    // Frames written in one turn leave in one system call, and so cross the engine together.
    if (!output.writableCorked) {
      output.cork();
      process.nextTick(() => output.uncork());
    }
    output.write(frameHeader(stream, kind, bytes.length));
    if (bytes.length > 0) output.write(bytes);
    if (output.writableNeedDrain) this.drained ??= this.untilDrained();
  }

  private untilDrained(): Promise<void> {
    return new Promise((resolve) => {
      const onDrain = (): void => {
        this.output.off("drain", onDrain);
        this.drained = this.onDrain = undefined;
        resolve();
      };
      this.onDrain = onDrain;
      this.output.on("drain", onDrain);
    });
  }

  private async sendBody(stream: Stream, body: Body): Promise<void> {
    for await (const piece of body) await stream.send(piece);
    this.write(stream.id, Kind.end);
  }

  private onFrame(frame: Frame): void {
    if (this.closed) return;
    const open = this.open.get(frame.stream);
    if (frame.kind === Kind.call) {
      const { handle, initiator } = this.options;
      if (!handle || open || (frame.stream % 2 === 1) === initiator) throw new Error("a call that it may not make");
      const { operation, input } = JSON.parse(frame.bytes.toString());
      void this.answer(new Stream(frame.stream, this), (call) => handle(operation, input, call));
      return;
    }
    // Frames may still be under way for a stream that this side has finished with.
    if (!open) return;
    if (frame.kind === Kind.credit) open.stream.accept(frame);
    else if ((frame.kind === Kind.data || frame.kind === Kind.sideData) && open.acceptsData) open.stream.accept(frame);
    else if (frame.kind === Kind.reply && open.onReply) open.onReply({ ...JSON.parse(frame.bytes.toString()) });
    else if (frame.kind === Kind.end && !open.onReply) open.stream.end();
    else if (frame.kind === Kind.cancel && !open.onReply) open.abort(new Error("The caller cancelled."));
    else throw new Error("a frame that the call does not allow");
  }

  private async answer(stream: Stream, handle: (call: IncomingCall) => unknown): Promise<void> {
    const controller = new AbortController();
    const abort = (reason: unknown): void => {
      this.open.delete(stream.id);
      stream.fail(reason);
      controller.abort(reason);
    };
    this.open.set(stream.id, { stream, abort, acceptsData: true });
    let reply: Reply;
    try {
      const call: IncomingCall = {
        body: { [Symbol.asyncIterator]: () => bodyOf(stream) },
        send: (bytes, side) => stream.send(bytes, side),
        // Node makes a signal only when it is asked for, which most calls never do.
        get signal() {
          return controller.signal;
        },
      };
      reply = { output: await handle(call) };
    } catch (error) {
      reply = { error: FumehoodError.from(error) };
    }
    if (this.open.delete(stream.id)) this.write(stream.id, Kind.reply, Buffer.from(JSON.stringify(reply)));
    stream.fail(undefined);
  }
}

async function deliver(stream: Stream, sink: Sink): Promise<void> {
  for (let frame = await stream.receive(); frame; frame = await stream.receive()) {
    await sink(frame.bytes, frame.kind === Kind.sideData);
  }
}

async function* bodyOf(stream: Stream): AsyncGenerator<Buffer> {
  for (let frame = await stream.receive(true); frame; frame = await stream.receive(true)) yield frame.bytes;
}

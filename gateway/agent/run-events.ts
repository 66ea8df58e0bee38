import { randomBytes } from "node:crypto";
import { type BaseMessage, BaseMessageChunk } from "@langchain/core/messages";
import type { RunConfig } from "../backend/run-config.js";
import { KIB, MIB } from "../protocol/bounds.js";
import { abortable, Wakeup } from "../protocol/waiting.js";
import type { StreamMode } from "./requests.js";
import { toJson } from "./wire.js";

export interface RunEvent {
  id?: string;
  event: string;
  json(): string;
}

const KEPT_CHARS = 8 * MIB;
/** What an event that repeats all that came before it counts as. It is written out only if someone reads it. */
const SNAPSHOT_CHARS = 16 * KIB;
const LIVE_OUTPUT_CHARS = MIB;

/** A run's recent events, for any number of readers. A reader that falls too far behind misses some. */
export class RunEvents {
  private readonly kept = new Map<number, RunEvent & { chars: number }>();
  private first = 0;
  private keptChars = 0;
  private ended = false;
  /** Ids from before a restart mean nothing here. */
  private readonly epoch = randomBytes(4).toString("hex");
  private readonly changed = new Wakeup();
  private readonly partial = new Map<string | undefined, BaseMessage>();
  private readonly outputChars = new WeakMap<RunConfig, number>();

  constructor(private readonly modes: StreamMode[]) {}

  add(event: string, data: unknown, isSnapshot = false): void {
    const text = isSnapshot ? undefined : toJson(data);
    const chars = text?.length ?? SNAPSHOT_CHARS;
    const number = this.first + this.kept.size;
    this.kept.set(number, { id: `${this.epoch}-${number}`, event, chars, json: () => text ?? toJson(data) });
    for (this.keptChars += chars; this.keptChars > KEPT_CHARS && this.kept.size > 1; this.kept.delete(this.first++)) {
      this.keptChars -= this.kept.get(this.first)?.chars ?? 0;
    }
    this.changed.notify();
  }

  /** One item of a graph's stream. */
  addFromGraph(namespace: string[], mode: string, data: unknown): void {
    const named = (event: string): string => [event, ...namespace].join("|");
    if (this.modes.includes(mode === "messages" ? "messages-tuple" : (mode as StreamMode))) {
      this.add(named(mode), data, mode === "values");
    }
    if (mode !== "messages" || !this.modes.includes("messages")) return;
    const [piece, metadata] = data as [BaseMessage, object];
    const earlier = this.partial.get(piece.id);
    const isPiece = BaseMessageChunk.isInstance(piece);
    const message = isPiece && BaseMessageChunk.isInstance(earlier) ? earlier.concat(piece) : piece;
    this.partial.set(piece.id, message);
    if (!earlier) this.add(named("messages/metadata"), { [String(piece.id)]: { metadata } });
    this.add(named(isPiece ? "messages/partial" : "messages/complete"), [message], true);
  }

  addOutput(text: string, config: RunConfig): void {
    const before = this.outputChars.get(config) ?? 0;
    if (!this.modes.includes("custom") || before > LIVE_OUTPUT_CHARS) return;
    this.outputChars.set(config, before + text.length);
    const rest = before + text.length > LIVE_OUTPUT_CHARS ? "\n[The rest of this output is not shown live.]\n" : "";
    this.add("custom", { type: "output", tool_call_id: config.metadata?.lc_tool_call_id, text: text + rest });
  }

  end(): void {
    this.partial.clear();
    this.ended = true;
    this.changed.notify();
  }

  /** Those after the one with this id, or else all. It yields undefined whenever there has been none for `quietMs`. */
  async *follow(lastId: string | null, quietMs: number, signal: AbortSignal): AsyncGenerator<RunEvent | undefined> {
    // Clears the wait's timer, which would keep a gateway that is stopping alive.
    signal.addEventListener("abort", () => this.changed.notify());
    const [epoch, last] = lastId?.split("-") ?? [];
    for (let next = epoch === this.epoch ? Number(last) + 1 || 0 : 0; ; ) {
      next = Math.max(next, this.first);
      if (!this.kept.has(next) && !this.ended) await abortable(this.changed.next(quietMs), signal);
      const event = this.kept.get(Math.max(next, this.first));
      if (!event && this.ended) return;
      if (event) next = Math.max(next, this.first) + 1;
      yield event;
    }
  }
}

import { StringDecoder } from "node:string_decoder";
import type { ServerContext } from "@modelcontextprotocol/server";
import type { Sink } from "../../protocol/channel.js";

const EVERY_MS = 200;
/** Clients that give up on a silent call start their timer again at each notification. */
const HEARTBEAT_MS = 3000;
const MAX_MESSAGE_CHARS = 2000;

/** Tells a client that asked for progress what a call has printed since last time, or that it still runs. */
export class Progress implements Disposable {
  /** Absent if the client did not ask, so that no output is sent out of the box for nothing. */
  readonly sink?: Sink;
  private readonly timer?: NodeJS.Timeout;
  private readonly startedAt = performance.now();
  private sentAt = this.startedAt;
  private unsent = "";

  constructor(private readonly request: ServerContext["mcpReq"]) {
    const progressToken = request._meta?.progressToken;
    if (progressToken === undefined) return;
    const decoders = [new StringDecoder(), new StringDecoder()] as const;
    this.sink = (bytes, isStderr) => {
      this.unsent = (this.unsent + decoders[isStderr ? 1 : 0].write(bytes)).slice(-MAX_MESSAGE_CHARS);
    };
    this.timer = setInterval(() => this.tell(progressToken), EVERY_MS);
  }

  [Symbol.dispose](): void {
    clearInterval(this.timer);
  }

  private tell(progressToken: string | number): void {
    const now = performance.now();
    if (!this.unsent && now - this.sentAt < HEARTBEAT_MS) return;
    const seconds = Math.round(now - this.startedAt) / 1000;
    const message = this.unsent.toWellFormed() || `Still running, after ${Math.round(seconds)} s.`;
    [this.sentAt, this.unsent] = [now, ""];
    // A client that has gone cancels the call by that.
    this.request
      .notify({ method: "notifications/progress", params: { progressToken, progress: seconds, message } })
      .catch(() => {});
  }
}

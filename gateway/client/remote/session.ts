import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { WebSocket } from "ws";
import * as z from "zod";
import { BOUNDS } from "../../protocol/bounds.js";
import type { Channel } from "../../protocol/channel.js";
import { FumehoodError, isDisconnect, RETRY_AFTER_MS } from "../../protocol/errors.js";
import { label } from "../../protocol/schemas.js";
import { CLOSE, socketChannel } from "../../protocol/socket-channel.js";
import { abortable, Wakeup } from "../../protocol/waiting.js";
import { dial } from "./dial.js";

export const connectOptions = z.strictObject({
  url: z.url({ protocol: /^(http|ws)s?$/, error: "Expected an address like http://127.0.0.1:7411" }),
  token: z
    .string()
    .trim()
    .regex(/^[!-~]{1,1000}$/, "Expected a token as `fumehood token create` prints it"),
  /** The user to act for, with a tenant's service token. */
  user: label.optional(),
  /** The certificate, as PEM, of the CA that signed the gateway's. */
  ca: z.union([z.string(), z.instanceof(Buffer)]).optional(),
  /** How long calls wait for a gateway that has gone away. */
  reconnectTimeoutMs: z.number().nonnegative().max(3_600_000).default(300_000),
  /** A connection that is silent for three of these is given up and made again. */
  heartbeatMs: z.number().min(10).max(3_600_000).default(10_000),
});
export type ConnectOptions = z.input<typeof connectOptions>;

const FIRST_RETRY_MS = 25;
/** How long `close()` waits for a gateway that is away. */
const FAREWELL_MS = 3000;

/** A client's lasting relation to a gateway, over as many connections as it takes. */
export class Session {
  /** Why no more calls can be made. */
  ended?: FumehoodError;
  /** There while it is connected. */
  channel?: Channel;
  private socket?: WebSocket;
  private readonly id = randomUUID();
  private readonly changed = new Wakeup();
  private readonly stopped = new AbortController();
  private outage = { since: 0, why: "" };

  constructor(private readonly options: z.output<typeof connectOptions>) {}

  connect(): Promise<void> {
    return dial(this.options, this.id, this.stopped.signal, (socket) => {
      const { heartbeatMs } = this.options;
      const limits = { maxMessageBytes: BOUNDS.requestBytes, maxCallBytes: BOUNDS.inputBytes };
      this.channel = socketChannel(socket, { initiator: true, heartbeatMs, ...limits });
      this.socket = socket.on("close", (code, reason) => this.onClose(code, reason.toString()));
      this.changed.notify();
    });
  }

  /** Waits for a connection, unless the gateway has been away for too long. */
  async connected(signal?: AbortSignal, patienceMs = this.options.reconnectTimeoutMs): Promise<Channel> {
    while (!this.channel) {
      if (this.stopped.signal.aborted) throw this.ended;
      const leftMs = this.outage.since + patienceMs - Date.now();
      if (leftMs <= 0) throw new FumehoodError("gateway_unavailable", this.outage.why);
      await abortable(this.changed.next(Math.min(leftMs, RETRY_AFTER_MS)), signal);
    }
    return this.channel;
  }

  /** After a refusal. It ends early if the connection changes, and at random so that a crowd does not return as one. */
  pause(signal?: AbortSignal): Promise<void> {
    return abortable(this.changed.next(RETRY_AFTER_MS * (0.5 + Math.random())), signal);
  }

  async close(): Promise<void> {
    this.ended ??= new FumehoodError("closed", "Fumehood has been closed.");
    // If the gateway is not told, it destroys the session's unnamed sandboxes later by itself.
    for (const giveUp = AbortSignal.timeout(FAREWELL_MS); !giveUp.aborted; ) {
      const channel = await this.connected(giveUp, Infinity).catch(() => undefined);
      const reply = await channel?.call("close", {}).catch((error) => ({ error }));
      if (!reply?.error) break;
      await this.pause(giveUp).catch(() => {});
    }
    this.stop(this.ended);
  }

  private stop(reason: FumehoodError): void {
    this.ended ??= reason;
    this.stopped.abort();
    this.channel?.close(reason);
    this.channel = undefined;
    this.socket?.terminate();
    this.changed.notify();
  }

  private onClose(code: number, reason: string): void {
    this.channel = undefined;
    this.changed.notify();
    if (code === CLOSE.revoked) this.stop(new FumehoodError("unauthorized", "The token has been revoked."));
    else if (code === CLOSE.violation) {
      const hint = "Use a client and a gateway of the same version.";
      this.stop(new FumehoodError("failed", `The connection was closed because it carried ${reason}`, { hint }));
    } else void this.reconnect();
  }

  private async reconnect(): Promise<void> {
    const { signal } = this.stopped;
    this.outage = { since: Date.now(), why: "The connection to the gateway was cut." };
    for (let delayMs = FIRST_RETRY_MS; !signal.aborted; delayMs = Math.min(2 * delayMs, RETRY_AFTER_MS)) {
      try {
        await sleep(delayMs * (0.5 + Math.random() / 2), undefined, { signal });
        return await this.connect();
      } catch (thrown) {
        const error = FumehoodError.from(thrown);
        this.outage.why = error.reason;
        if (!isDisconnect(error) && error.status < 429) this.stop(error);
      }
    }
  }
}

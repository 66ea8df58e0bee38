import { Writable } from "node:stream";
import type { WebSocket } from "ws";
import * as z from "zod";
import { MIB } from "./bounds.js";
import { coalesce } from "./bytes.js";
import { Channel, type ChannelOptions } from "./channel.js";
import { FumehoodError } from "./errors.js";
import { MAX_DATA_BYTES } from "./frames.js";
import { count } from "./schemas.js";

export const DEFAULT_PORT = 7411;
export const SOCKET_PATH = "/v1/channel";
/** Raised whenever a gateway could no longer work with the clients that are already out there. */
export const SUBPROTOCOL = "fumehood.1";
/** The channel is a stream of bytes, so ws messages can be small whatever it carries. */
export const SOCKET_OPTIONS = { maxPayload: MIB, perMessageDeflate: false };
/** Close codes after which a client does not reconnect. */
export const CLOSE = { revoked: 4401, violation: 4400 };

/** The input of a call on a client's channel: `DispatchOptions`, as they travel. */
export const envelope = z.strictObject({
  input: z.unknown(),
  /** Names the call in a later `cancel`. */
  call: count,
  sandbox: z.string().optional(),
  user: z.string().optional(),
  key: z.string().optional(),
  transient: z.boolean().optional(),
  resume: z.strictObject({ offset: count, inputOffset: count }).optional(),
  hasBody: z.boolean(),
  hasSink: z.boolean(),
});
export type Envelope = z.output<typeof envelope>;

const SILENT_BEATS = 3;
const MAX_BACKLOG_BYTES = 16 * MIB;

/** Runs the channel over an open ws. When that closes or falls silent, every call fails as a disconnect. */
export function socketChannel(
  socket: WebSocket,
  { heartbeatMs, ...options }: Omit<ChannelOptions, "onViolation"> & { heartbeatMs: number },
): Channel {
  let silentBeats = 0;
  const heard = (): void => {
    silentBeats = 0;
  };
  const output = new Writable({
    highWaterMark: MAX_DATA_BYTES,
    writev(chunks, done) {
      const messages = toMessages(chunks.map(({ chunk }) => chunk));
      for (const [index, message] of messages.entries()) {
        socket.send(message, () => {
          // While nothing is read, that the peer takes what we send is the only sign of life.
          if (socket.isPaused) heard();
          if (index === messages.length - 1) done();
        });
      }
    },
  }).on("drain", () => socket.resume());
  const end = (why: string): void => channel.close(new FumehoodError("gateway_unavailable", why));
  const channel: Channel = new Channel(output, {
    ...options,
    onViolation(what) {
      end(`The connection was closed because it carried ${what}`);
      socket.close(CLOSE.violation, what.slice(0, 100).replace(/[^ -~]/g, "?"));
    },
  });

  // Beats are counted and not timed, so that a process that was paused does not blame its peer.
  const heartbeat = setInterval(() => (++silentBeats > SILENT_BEATS ? socket.terminate() : socket.ping()), heartbeatMs);
  socket
    .on("message", (bytes: Buffer) => {
      heard();
      channel.receive(bytes);
      // A client that does not read its answers gets no more calls read. If both sides did this, both could wait.
      if (!options.initiator && output.writableLength > MAX_BACKLOG_BYTES) socket.pause();
    })
    .on("ping", heard)
    .on("pong", heard)
    // A close follows.
    .on("error", () => {})
    .on("close", () => {
      clearInterval(heartbeat);
      end("The connection to the gateway was cut.");
    });
  return channel;
}

/** Joins small pieces and cuts large ones, copying only the small. */
function toMessages(pieces: Buffer[]): Uint8Array[] {
  const messages: Uint8Array[] = [];
  for (const piece of coalesce(pieces, 16 * 1024)) {
    for (let start = 0; start < piece.length; start += MAX_DATA_BYTES) {
      messages.push(piece.subarray(start, start + MAX_DATA_BYTES));
    }
  }
  return messages;
}

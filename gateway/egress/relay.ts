import { once } from "node:events";
import {
  Agent,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type RequestOptions,
  request,
} from "node:http";
import type { Socket } from "node:net";
import { BOUNDS } from "../protocol/bounds.js";
import { FumehoodError, sentence } from "../protocol/errors.js";
import { nameOf, type Target } from "../protocol/hosts.js";

/** These are about one connection. A body's framing is passed on, since Node frames it by those headers. */
const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade|expect)$/;

export function endToEnd(headers: IncomingHttpHeaders, alsoWithout = /^$/): OutgoingHttpHeaders {
  return Object.fromEntries(
    Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name) && !alsoWithout.test(name)),
  );
}

/** Passes requests on to one server, over a connection that is kept between them and made again if it closes. */
export class Relay extends Agent {
  constructor(
    readonly target: Target,
    private readonly open: () => Promise<Socket>,
  ) {
    super({ keepAlive: true, maxSockets: 1 });
  }

  override createConnection(_options: unknown, done?: (error: Error | null, socket: Socket) => void): undefined {
    this.open().then(
      (socket) => done?.(null, socket),
      (error) => done?.(error, undefined as never),
    );
  }

  /** Undefined if the server had dropped a kept connection. The client should see just that, and so try again. */
  async send(incoming: IncomingMessage, options: RequestOptions): Promise<IncomingMessage | undefined> {
    const outgoing = request({ ...options, method: incoming.method, agent: this, maxHeaderSize: BOUNDS.headerBytes });
    // A server may answer and close without reading all that it was sent.
    incoming.pipe(outgoing.on("error", () => incoming.resume()));
    try {
      return (await once(outgoing, "response"))[0];
    } catch (error) {
      if (outgoing.reusedSocket) return undefined;
      if (FumehoodError.isInstance(error)) throw error;
      throw new FumehoodError("host_unreachable", `${nameOf(this.target)} did not answer: ${sentence(error)}`);
    }
  }
}

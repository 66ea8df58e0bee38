import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { addAbortSignal, Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { IncomingCall } from "../protocol/channel.js";
import { FumehoodError } from "../protocol/errors.js";
import { nameOf, parseTarget, type Target } from "../protocol/hosts.js";
import type { Authority } from "./authority.js";
import { type Gate, noting } from "./gate.js";
import { refuse, serveHttp } from "./http-server.js";
import { intercept } from "./intercept.js";
import { credentialsFor, type Outbound, type Route } from "./outbound.js";
import { endToEnd, Relay } from "./relay.js";

export interface Egress {
  outbound: Outbound;
  authority: Authority;
}

/** Speaks HTTP's proxy protocol on one connection from a box, until it ends. */
export async function serveProxy(call: IncomingCall, gate: Gate, egress: Egress): Promise<void> {
  const box = socketOf(call);
  let plain: { relay: Relay; route: Route } | undefined;

  async function forward(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [, host = "", path = ""] = /^http:\/\/([^/?#]*)\/?(.*)$/i.exec(request.url ?? "") ?? [];
    const target = targetOf(host, 80);
    await noting(target, gate, async () => {
      if (!plain || nameOf(plain.route.target) !== nameOf(target)) {
        plain?.relay.destroy();
        const route = await gate.admit(target, "plain");
        plain = { route, relay: new Relay(target, () => egress.outbound.connect(route, gate.signal)) };
      }
      const { proxy } = plain.route;
      const checked = nameOf(target).replace(/:80$/, "");
      const answer = await plain.relay.send(request, {
        path: `${proxy ? `http://${checked}` : ""}/${path}`,
        headers: { ...endToEnd(request.headers), host: checked, ...(proxy && credentialsFor(proxy)) },
        signal: gate.signal,
      });
      if (!answer) return void response.destroy();
      const headers = endToEnd(answer.headers, /^transfer-encoding$/);
      await pipeline(answer, response.writeHead(answer.statusCode as number, answer.statusMessage, headers));
    });
  }

  serveHttp(box, forward).on("connect", (request: IncomingMessage, _socket, early: Buffer) => {
    box.unshift(early);
    tunnel(request.url ?? "", box, gate, egress).catch((error) => refuse(box, error));
  });
  try {
    // Not the other direction's end: a client may stop sending, and still wait for its answer.
    await Promise.race([once(box, "finish"), once(addAbortSignal(gate.signal, box), "close")]);
  } finally {
    plain?.relay.destroy();
    box.destroy();
  }
}

async function tunnel(address: string, box: Duplex, gate: Gate, { outbound, authority }: Egress): Promise<void> {
  const target = targetOf(address, 443);
  const accept = (): boolean => box.write("HTTP/1.1 200 Connection established\r\n\r\n");
  await noting(target, gate, async () => {
    const route = await gate.admit(target, "tunnel");
    if ((await gate.secretsFor(target)).length > 0) {
      const open = async (): Promise<Socket> =>
        addAbortSignal(gate.signal, await outbound.secureTunnel(route, gate.signal));
      const [first, identity] = await Promise.all([open(), authority.identityFor(target.host)]);
      accept();
      return intercept(box, { target, identity, first, open }, gate);
    }
    const server = addAbortSignal(gate.signal, await outbound.tunnel(route, gate.signal));
    accept();
    box
      .pipe(server)
      .on("error", () => box.destroy())
      .pipe(box);
  });
}

function targetOf(address: string, defaultPort: number): Target {
  const target = parseTarget(address, defaultPort);
  if (target) return target;
  throw new FumehoodError("invalid_input", "The request names no valid host.", {
    hint: "This is a proxy: it takes CONNECT, and http:// addresses.",
  });
}

function socketOf({ body, send }: IncomingCall): Duplex {
  const pieces = body[Symbol.asyncIterator]();
  return new Duplex({
    read() {
      pieces.next().then(
        ({ value = null }) => this.push(value),
        (error) => this.destroy(error),
      );
    },
    writev(written, done) {
      send(written.length === 1 ? written[0]?.chunk : Buffer.concat(written.map(({ chunk }) => chunk))).then(
        () => done(),
        done,
      );
    },
  }).on("error", () => {});
}

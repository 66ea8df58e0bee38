import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { Duplex, Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import { type SecureContext, TLSSocket } from "node:tls";
import { constants, createBrotliDecompress, createUnzip } from "node:zlib";
import { FumehoodError } from "../protocol/errors.js";
import { nameOf, parseTarget, type Target } from "../protocol/hosts.js";
import { type Gate, noting } from "./gate.js";
import { serveHttp } from "./http-server.js";
import { endToEnd, Relay } from "./relay.js";
import { Scrubber } from "./scrubber.js";
import { mapHeaders, withSecrets } from "./secret-headers.js";

export interface Interception {
  target: Target;
  /** What the box is shown. */
  identity: SecureContext;
  /** A connection to the verified server, and the way to make another. */
  first: Socket;
  open(): Promise<Socket>;
}

const unzip = (): Transform => createUnzip({ finishFlush: constants.Z_SYNC_FLUSH });
const DECODERS = new Map([
  ...["gzip", "x-gzip", "deflate"].map((name) => [name, unzip] as const),
  ["br", () => createBrotliDecompress({ finishFlush: constants.BROTLI_OPERATION_FLUSH })],
]);
/** Servers behind a proxy take these for the host. */
const OTHER_HOST = /^(forwarded|x-(forwarded-|original-)?host)$/;

/** Ends the box's TLS here, so that secrets can go into its requests and their echoes be taken out of the answers. */
export function intercept(box: Duplex, { target, identity, first, open }: Interception, gate: Gate): void {
  const ready = [first];
  const relay = new Relay(
    target,
    async () => ready.splice(0).find(({ readyState }) => readyState === "open") ?? open(),
  );
  const secure = new TLSSocket(box as Socket, { isServer: true, secureContext: identity, ALPNProtocols: ["http/1.1"] });
  secure.on("error", () => box.destroy());
  serveHttp(secure, (request, response) => noting(target, gate, () => exchange(request, response, relay, gate)));
}

async function exchange(request: IncomingMessage, response: ServerResponse, relay: Relay, gate: Gate): Promise<void> {
  const { target } = relay;
  const { method, url: path = "" } = request;
  const named = parseTarget(request.headers.host ?? "", 443);
  if (!named || nameOf(named) !== nameOf(target) || !path.startsWith("/")) {
    throw new FumehoodError("host_mismatch", `A request on the connection to ${nameOf(target)} named another host.`);
  }
  // For each request, so that a secret that was removed is not used again.
  const secrets = await gate.secretsFor(target);
  const { headers, used, substitutions } = withSecrets(endToEnd(request.headers, OTHER_HOST), secrets);
  if (used.length > 0) await gate.noteSecretsUsed(target, { names: used, method, path: path.split("?")[0] });
  const accepted = /gzip/.test(request.headers["accept-encoding"] ?? "") ? "gzip" : "identity";
  const answer = await relay.send(request, {
    path,
    headers: { ...headers, host: nameOf(target).replace(/:443$/, ""), "accept-encoding": accepted },
    signal: gate.signal,
  });
  if (answer) await passBack(answer, response, new Scrubber(substitutions), target);
  else response.destroy();
}

async function passBack(
  answer: IncomingMessage,
  response: ServerResponse,
  scrubber: Scrubber,
  from: Target,
): Promise<void> {
  const codings =
    `${answer.headers["content-encoding"] ?? ""},${answer.headers["transfer-encoding"] ?? ""}`.toLowerCase();
  const decoders = (codings.match(/[^\s,]+/g) ?? [])
    .filter((coding) => coding !== "chunked" && coding !== "identity")
    .map((coding) => DECODERS.get(coding));
  if (decoders.length > 2 || decoders.includes(undefined)) {
    answer.destroy();
    const reason = `${nameOf(from)} answered in an encoding that cannot be checked for secrets.`;
    throw new FumehoodError("host_unreachable", reason, { hint: "The server must offer gzip or none." });
  }
  // Scrubbing can change a body's length. The answer to HEAD has none, and is asked for its length.
  const outdated =
    response.req.method === "HEAD" ? /^transfer-encoding$/ : /^(content-length|(content|transfer)-encoding)$/;
  const kept = Object.entries(endToEnd(answer.headers, outdated)).filter(([name]) => !scrubber.isIn(name));
  const headers = mapHeaders(Object.fromEntries(kept), scrubber.text);
  response.writeHead(answer.statusCode as number, scrubber.text(answer.statusMessage ?? ""), headers).flushHeaders();
  await pipeline([answer, ...decoders.reverse().map((make) => make?.() as Transform), scrubber.stream(), response]);
}

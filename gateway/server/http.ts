import { readFileSync } from "node:fs";
import { type FastifyInstance, type FastifyReply, fastify } from "fastify";
import { KIB } from "../protocol/bounds.js";
import { FumehoodError, sentence } from "../protocol/errors.js";
import { fileError } from "../protocol/file-errors.js";
import { restarting } from "./calls.js";
import { serveConsole } from "./console.js";
import type { Gateway } from "./gateway.js";
import { routeMcp } from "./mcp/route.js";
import { refuseForeignSites } from "./origin.js";
import { refusal } from "./refusal.js";
import { answer } from "./rest/answer.js";
import { openApiDocument } from "./rest/openapi.js";
import { routePython } from "./rest/python.js";
import { ROUTES } from "./rest/routes.js";

/** Keep-alive probes find a peer that vanished while its call was silent. */
const SERVER_OPTIONS = { maxHeaderSize: 64 * KIB, keepAlive: true, keepAliveInitialDelay: 30_000 };
/** What a box wrote is never a page of the gateway's. */
const ALWAYS = {
  "x-content-type-options": "nosniff",
  "content-security-policy": "default-src 'none'; sandbox",
  "cache-control": "no-store",
};
const CROSS_ORIGIN = {
  "allow-methods": "GET, POST, PATCH, DELETE",
  "expose-headers": "content-location, location, retry-after",
};

function refuse(reply: FastifyReply, thrown: Error & { statusCode?: number }): void {
  const isMalformed = !FumehoodError.isInstance(thrown) && (thrown.statusCode ?? 500) < 500;
  const error = isMalformed ? new FumehoodError("invalid_input", sentence(thrown)) : FumehoodError.from(thrown);
  const { status, headers, body } = refusal(error);
  reply.code(status).headers(headers).send(body);
}

function readPem(file: string): Buffer {
  try {
    return readFileSync(file);
  } catch (error) {
    throw fileError(error, file);
  }
}

/** Only the console's page, the two health checks and the descriptions of the API are served without a token. */
export function createHttpServer(gateway: Gateway): FastifyInstance {
  const { settings, tokens, monitor, host, calls, sockets } = gateway;
  const tls = settings.tls && { ...SERVER_OPTIONS, cert: readPem(settings.tls.cert), key: readPem(settings.tls.key) };
  const app = fastify({
    ...(tls ? { https: tls } : { http: SERVER_OPTIONS }),
    routerOptions: { maxParamLength: 16 * KIB },
    exposeHeadRoutes: false,
    forceCloseConnections: true,
    frameworkErrors: (error, _, reply) => refuse(reply as FastifyReply, error),
  }) as FastifyInstance;

  // Bodies are streamed or read by their route, whatever type curl gave them.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", (_request, _body, done) => done(null));
  app.addHook("onRequest", async (request, reply) => {
    for (const [name, value] of Object.entries(ALWAYS)) reply.raw.setHeader(name, value);
    refuseForeignSites(request.headers, settings);
    const { origin, "access-control-request-headers": asked = "" } = request.headers;
    if (!origin) return;
    for (const [name, value] of Object.entries({ ...CROSS_ORIGIN, "allow-origin": origin, "allow-headers": asked })) {
      reply.raw.setHeader(`access-control-${name}`, value);
    }
    if (request.method === "OPTIONS") return reply.code(204).send();
  });
  app.setErrorHandler((error: Error, _, reply) => refuse(reply, error));
  app.setNotFoundHandler(({ method, url }) => {
    throw new FumehoodError("not_found", `There is no route ${method} ${url.split("?")[0]?.slice(0, 300)}.`);
  });

  app.get("/healthz", () => ({ status: "ok" }));
  app.get("/readyz", async () => {
    if (calls.draining) throw restarting();
    await Promise.all([host.registry.services.engine.ping(), host.registry.services.database.sizeBytes()]).catch(
      (error) => {
        monitor.backgroundFailure(error);
        throw new FumehoodError("gateway_unavailable", "The engine or the database does not answer.", {
          hint: "The gateway's log says which.",
        });
      },
    );
    return { status: "ready" };
  });
  let document: object | undefined;
  app.get("/openapi.json", () => {
    document ??= openApiDocument();
    return document;
  });
  app.get("/metrics", async (request, reply) => {
    const { role } = await tokens.authenticate(request.headers.authorization);
    if (role === "admin" || role === "metrics")
      return reply.type(monitor.metrics.contentType).send(await monitor.metrics.metrics());
    throw new FumehoodError("forbidden", "This takes a token from `fumehood token create --role metrics`.");
  });
  for (const route of ROUTES) {
    const url = route.path.replace("{sandbox}", ":sandbox");
    app.route({ method: route.method, url, handler: (request, reply) => answer(route, request, reply, gateway) });
  }
  gateway.threads.route(app);
  routePython(app, gateway);
  routeMcp(app, gateway);
  serveConsole(app);

  app.server.on("upgrade", (request, socket, head) => void sockets.upgrade(request, socket, head));
  return app;
}

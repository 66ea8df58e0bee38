import type { ServerResponse } from "node:http";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import type { ApiRequest } from "../agent/api.js";
import { VERSION } from "../package.js";
import { parseInput } from "../protocol/schemas.js";
import { addressing } from "../sandboxes/dispatch.js";
import { HeldElsewhere } from "../sandboxes/peers.js";
import { authorise, type Principal } from "../sandboxes/principal.js";
import { restarting } from "./calls.js";
import type { Gateway } from "./gateway.js";
import { addressOf } from "./rest/answer.js";
import { readJson } from "./rest/request.js";

/** Puts the hosted agent's API behind tokens and quotas. */
export class ThreadsApi {
  readonly open = new Map<ServerResponse, Principal>();

  constructor(private readonly gateway: Gateway) {}

  route(app: FastifyInstance): void {
    app.get("/info", () => ({ version: VERSION, flags: { assistants: false, crons: false } }));
    const method = ["GET", "POST", "PATCH", "DELETE"];
    for (const url of ["/threads", "/threads/*", "/agent"])
      app.route({ method, url, handler: (request, reply) => this.answer(request, reply) });
  }

  /** From the gateway that runs the thread, if that is another. */
  async respond(principal: Principal, request: ApiRequest, hops = 0): Promise<Response> {
    const { agent, peers } = this.gateway;
    return (await agent.get()).answer(principal, request).catch((error) => {
      if (!peers || !(error instanceof HeldElsewhere)) throw error;
      return peers.forwardThread(error.id, principal, request, hops);
    });
  }

  private async answer(request: FastifyRequest, reply: FastifyReply): Promise<void> {
    const { tokens, throttle, calls } = this.gateway;
    const { method, url, headers } = request;
    const caller = await tokens.authenticate(
      headers["x-api-key"] ? `Bearer ${headers["x-api-key"]}` : headers.authorization,
    );
    const principal = authorise(caller, {}, parseInput(addressing, addressOf(request), "call").user);
    if (calls.draining) throw restarting();
    const leave = throttle.enter(principal.tenant, "calls");
    this.open.set(reply.raw, principal);
    try {
      const lastEventId = (headers["last-event-id"] as string | undefined) ?? null;
      const body = await readJson(request.raw);
      const response = await this.respond(principal, { method, url, body, lastEventId });
      reply.hijack();
      reply.raw.writeHead(response.status, Object.fromEntries(response.headers));
      // A stream that breaks off cuts the connection, after which clients join the run again.
      await send(response, reply.raw).catch(() => reply.raw.destroy());
    } finally {
      this.open.delete(reply.raw);
      leave();
    }
  }
}

async function send({ body }: Response, response: ServerResponse): Promise<void> {
  if (body) await pipeline(Readable.fromWeb(body as never), response);
  else response.end();
}

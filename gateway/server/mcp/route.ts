import type { FastifyInstance } from "fastify";
import type { Gateway } from "../gateway.js";
import type { McpEndpoint } from "./endpoint.js";

/** The SDK is loaded by the first request that has a valid token. */
export function routeMcp(app: FastifyInstance, gateway: Gateway): void {
  let endpoint: Promise<McpEndpoint> | undefined;
  app.route({
    method: ["GET", "POST", "DELETE"],
    url: "/mcp",
    async handler(request, reply) {
      const caller = await gateway.tokens.authenticate(request.headers.authorization);
      endpoint ??= import("./endpoint.js").then(({ McpEndpoint }) => new McpEndpoint(gateway));
      await (await endpoint).answer(caller, request, reply);
    },
  });
}

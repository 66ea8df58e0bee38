import { randomUUID } from "node:crypto";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler } from "@modelcontextprotocol/server";
import type { FastifyReply, FastifyRequest } from "fastify";
import * as z from "zod";
import { label, parseInput } from "../../protocol/schemas.js";
import { addressing } from "../../sandboxes/dispatch.js";
import { authorise, type Principal } from "../../sandboxes/principal.js";
import { restarting } from "../calls.js";
import { dispatchAs } from "../dispatch-as.js";
import type { Gateway } from "../gateway.js";
import { addressOf } from "../rest/answer.js";
import { readJson } from "../rest/request.js";
import { type Access, createMcpServer } from "./server.js";

const DEFAULT_SANDBOX = "mcp";
const SESSION = "mcp-session-id";
/** Strict, since a mistyped `sandbox` would lift the confinement that it was meant to set. */
const query = z.strictObject({ sandbox: label.optional() });

interface Message {
  method?: unknown;
  id?: unknown;
  params?: { requestId?: unknown };
}

/**
 * MCP's streamable HTTP. Each request gets a server of its own, so nothing is lost in a restart. A client cancels by
 * closing its request or, before the protocol of 2026, by a notification in another request. The session id exists
 * only for that: it tells apart two clients that share a token and number their requests alike.
 */
export class McpEndpoint {
  private readonly cancellable = new Map<string, AbortController>();

  constructor(private readonly gateway: Gateway) {}

  async answer(caller: Principal, request: FastifyRequest, reply: FastifyReply): Promise<void> {
    const { user } = parseInput(addressing, addressOf(request), "call");
    const { tenant } = authorise(caller, {}, user);
    const { sandbox } = parseInput(query, { ...(request.query as object) }, "query");
    if (this.gateway.calls.draining) throw restarting();
    const leave = this.gateway.throttle.enter(tenant, "connections");
    try {
      await this.serve(this.accessFor(caller, user, sandbox), caller, request, reply);
    } finally {
      leave();
    }
  }

  private async serve(access: Access, caller: Principal, request: FastifyRequest, reply: FastifyReply): Promise<void> {
    const message: Message | undefined = request.method === "POST" ? await readJson(request.raw) : undefined;
    const keyOf = (id: unknown): string => JSON.stringify([caller.token, request.headers[SESSION], id]);
    if (message?.method === "initialize") reply.raw.setHeader(SESSION, randomUUID());
    if (message?.method === "notifications/cancelled") this.cancellable.get(keyOf(message.params?.requestId))?.abort();

    const cancel = new AbortController();
    const key = message?.method === "tools/call" && SESSION in request.headers ? keyOf(message.id) : undefined;
    if (key) this.cancellable.set(key, cancel);
    const { fetch } = createMcpHandler(() => createMcpServer(access), {
      keepAliveMs: this.gateway.settings.heartbeatMs,
    });
    const handle = toNodeHandler({
      fetch: (given, options) =>
        fetch(new Request(given, { signal: AbortSignal.any([given.signal, cancel.signal]) }), options),
    });
    reply.hijack();
    await handle(request.raw, reply.raw, message).finally(() => key && this.cancellable.delete(key));
  }

  private accessFor(caller: Principal, user: string | undefined, pinned: string | undefined): Access {
    const dispatch = dispatchAs(this.gateway.calls, caller, { user });
    const name = pinned ?? DEFAULT_SANDBOX;
    return {
      dispatch,
      isPinned: pinned !== undefined,
      defaultSandbox: async (missing) => (missing ? (await dispatch("sandbox.open", { name })).id : name),
    };
  }
}

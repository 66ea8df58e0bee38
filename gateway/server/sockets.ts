import { type IncomingMessage, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { type WebSocket, WebSocketServer } from "ws";
import { FumehoodError } from "../protocol/errors.js";
import { CLOSE, SOCKET_OPTIONS, SOCKET_PATH, SUBPROTOCOL } from "../protocol/socket-channel.js";
import type { Principal } from "../sandboxes/principal.js";
import { restarting } from "./calls.js";
import { ClientConnection } from "./client-connection.js";
import type { Gateway } from "./gateway.js";
import { refuseForeignSites } from "./origin.js";
import { refusal } from "./refusal.js";

const SERVICE_RESTART = 1012;
/** A peer that does not answer a close is not waited for. */
const CLOSE_DEADLINE_MS = 1000;

/** The clients that are connected over ws, by their session. */
export class Sockets {
  readonly sessions = new Map<string, ClientConnection>();
  private readonly server = new WebSocketServer({
    ...SOCKET_OPTIONS,
    noServer: true,
    handleProtocols: () => SUBPROTOCOL,
  });

  constructor(private readonly gateway: Gateway) {}

  async upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    socket.on("error", () => {});
    try {
      const principal = await this.admit(request);
      if (socket.destroyed) return;
      // The client may know that its last connection is dead before we do.
      this.sessions.get(principal.session)?.socket.terminate();
      socket.on("close", this.gateway.throttle.enter(principal.tenant, "connections"));
      this.server.handleUpgrade(request, socket, head, (opened) => this.serve(opened, principal));
    } catch (error) {
      const { status, headers, body } = refusal(FumehoodError.from(error));
      const lines = Object.entries({ ...headers, connection: "close" }).map(([name, value]) => `${name}: ${value}\r\n`);
      socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${lines.join("")}\r\n${body}`, () => socket.destroy());
    }
  }

  closeRevoked(token: string): void {
    for (const connection of this.sessions.values()) {
      if (connection.principal.token === token) void this.close(connection, CLOSE.revoked);
    }
  }

  async closeAll(): Promise<void> {
    await Promise.all([...this.sessions.values()].map((connection) => this.close(connection, SERVICE_RESTART)));
  }

  private close({ socket, channel }: ClientConnection, code: number): Promise<void> {
    channel.close(restarting());
    socket.close(code);
    const deadline = setTimeout(() => socket.terminate(), CLOSE_DEADLINE_MS);
    return new Promise((closed) => socket.once("close", () => closed(clearTimeout(deadline))));
  }

  private async admit({ headers, url = "" }: IncomingMessage): Promise<Principal & { session: string }> {
    const { settings, tokens, calls } = this.gateway;
    refuseForeignSites(headers, settings);
    const principal = await tokens.authenticate(headers.authorization);
    const [path, query] = url.split("?");
    const session = new URLSearchParams(query).get("session") ?? "";
    if (path !== SOCKET_PATH) throw new FumehoodError("not_found", `WebSockets are served only at ${SOCKET_PATH}.`);
    if (!headers["sec-websocket-protocol"]?.split(/, */).includes(SUBPROTOCOL) || !/^[\w-]{16,64}$/.test(session)) {
      throw new FumehoodError("invalid_input", `The gateway speaks ${SUBPROTOCOL}, and this client does not.`, {
        hint: "Use a client and a gateway of the same version.",
      });
    }
    if (calls.draining) throw restarting();
    return { ...principal, session: `${principal.token}:${session}` };
  }

  private serve(socket: WebSocket, principal: Principal & { session: string }): void {
    const { log } = this.gateway.monitor;
    const who = { tenant: principal.tenant, user: principal.owner || undefined, token: principal.token };
    const connection = new ClientConnection(socket, principal, this.gateway);
    this.sessions.set(principal.session, connection);
    log.debug(who, "connected");
    socket.on("close", (code, reason) => {
      if (this.sessions.get(principal.session) === connection) this.sessions.delete(principal.session);
      log[code === CLOSE.violation ? "warn" : "debug"]({ ...who, code, reason: reason.toString() }, "disconnected");
    });
  }
}

import { once } from "node:events";
import type { AddressInfo, Socket } from "node:net";
import { connect, createServer, type Server } from "node:tls";
import { BOUNDS } from "../../protocol/bounds.js";
import { Channel, type ChannelOptions } from "../../protocol/channel.js";
import { FumehoodError, sentence } from "../../protocol/errors.js";
import { nameOf, type Target, withoutBrackets } from "../../protocol/hosts.js";

/** Gateways prove themselves to each other, and encrypt, with a key that they share. They need no certificates. */
const TLS = { minVersion: "TLSv1.3", ciphers: "TLS_AES_128_GCM_SHA256" } as const;
const HANDSHAKE_MS = 3000;

type Handle = NonNullable<ChannelOptions["handle"]>;

export const unreachable = (why: string): FumehoodError =>
  new FumehoodError("gateway_unavailable", why, { hint: "Try again shortly." });

function channelOn(socket: Socket, handle?: Handle): Channel {
  const onViolation = (): void => void socket.destroy();
  const channel = new Channel(socket, {
    initiator: !handle,
    maxMessageBytes: BOUNDS.requestBytes,
    handle,
    onViolation,
  });
  socket
    .setNoDelay()
    .setKeepAlive(true, 5000)
    .on("data", (bytes: Buffer) => channel.receive(bytes))
    .on("error", () => {})
    .on("close", () => channel.close(unreachable("The connection between two gateways was cut.")));
  return channel;
}

/** The connections between this gateway and the others: the channel, on a port of its own. */
export class Links {
  private readonly outgoing = new Map<string, { socket: Socket; opened: Promise<Channel>; channel?: Channel }>();
  private readonly incoming = new Set<Socket>();
  private readonly server: Server;

  /** `accept` gives the handler for one connection. */
  constructor(
    private readonly key: Buffer,
    accept: (socket: Socket) => Handle,
  ) {
    this.server = createServer({ ...TLS, pskCallback: () => key, handshakeTimeout: HANDSHAKE_MS }, (socket) => {
      this.incoming.add(socket.on("close", () => this.incoming.delete(socket)));
      channelOn(socket, accept(socket));
    }).on("tlsClientError", (_, socket) => socket.destroy());
  }

  /** Returns its address. */
  async listen({ host, port }: Target): Promise<string> {
    await once(this.server.listen(port, withoutBrackets(host)), "listening").catch((cause) => {
      const reason = `Could not listen for other gateways on ${host}:${port}: ${sentence(cause)}`;
      throw new FumehoodError("invalid_input", reason, { hint: "Correct peerAddress.", cause });
    });
    return nameOf({ host, port: (this.server.address() as AddressInfo).port });
  }

  /** If there is one already. */
  channelTo(address: string): Channel | undefined {
    return this.outgoing.get(address)?.channel;
  }

  open(address: string): Promise<Channel> {
    return this.outgoing.getOrInsertComputed(address, () => {
      const { hostname, port } = new URL(`tls://${address}`);
      const socket = connect({
        ...{ ...TLS, host: withoutBrackets(hostname), port: Number(port) },
        pskCallback: () => ({ psk: this.key, identity: "fumehood" }),
        // No certificate will do in place of the key.
        ca: [],
        checkServerIdentity: (_, certificate) => (certificate.raw ? new Error("It lacks the key") : undefined),
      }).on("close", () => this.outgoing.delete(address));
      const opened = once(socket, "secureConnect", { signal: AbortSignal.timeout(HANDSHAKE_MS) }).then(
        () => {
          const channel = channelOn(socket);
          Object.assign(this.outgoing.get(address) ?? {}, { channel });
          return channel;
        },
        (error) => {
          socket.on("error", () => {}).destroy();
          if (String(error.code).startsWith("ERR_SSL")) {
            const reason = `The gateway at ${address} does not have this one's FUMEHOOD_SECRETS_KEY.`;
            throw new FumehoodError("failed", reason, { hint: "Have the operator give every gateway the same." });
          }
          throw unreachable(`The gateway at ${address} cannot be reached: ${sentence(error.code ?? error)}`);
        },
      );
      return { socket, opened };
    }).opened;
  }

  drop(address: string): void {
    this.outgoing.get(address)?.socket.destroy();
  }

  close(): void {
    this.server.close();
    for (const socket of this.incoming) socket.end().unref();
    for (const { socket } of this.outgoing.values()) socket.destroy();
  }
}

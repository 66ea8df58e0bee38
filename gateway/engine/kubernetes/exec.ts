import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { ApiException } from "@kubernetes/client-node";
import { type ClientOptions, WebSocket } from "ws";
import { MIB } from "../../protocol/bounds.js";
import type { ClusterClient } from "./client.js";
import { CONTAINER } from "./pod-spec.js";

/** Each message starts with the number of its stream. This is the first version in which stdin can be closed. */
const PROTOCOL = "v5.channel.k8s.io";
const [STDIN, STDOUT, STDERR, STATUS, CLOSE] = [0, 1, 2, 3, 255];
const STDERR_CHARS = 2000;

/**
 * A command in a pod: write to its stdin, and read its stdout. The library's own Exec holds neither side back, so a
 * large file would pile up in memory.
 */
export class Exec extends Duplex {
  /** Known once its output has ended. */
  succeeded = false;
  /** The end of its stderr, and why it failed. */
  said = "";

  private constructor(private readonly socket: WebSocket) {
    super();
    socket.on("message", (message: Buffer) => this.receive(message[0], message.subarray(1)));
    socket.on("error", () => {}).on("close", () => this.push(null));
  }

  static start(client: ClusterClient, pod: string, command: string[]): Promise<Exec> {
    const query = new URLSearchParams({ container: CONTAINER, stdin: "1", stdout: "1", stderr: "1" });
    for (const word of command) query.append("command", word);

    return client.call("run a command in a pod", async ({ namespace, signal }) => {
      const options: ClientOptions = { perMessageDeflate: false, maxPayload: 16 * MIB };
      await client.config.applyToHTTPSOptions(options);
      const socket = new WebSocket(
        `${client.url}/api/v1/namespaces/${namespace}/pods/${pod}/exec?${query}`,
        PROTOCOL,
        options,
      );
      const exec = new Exec(socket);
      socket.on("unexpected-response", async (_, response: IncomingMessage) => {
        const body = await text(response).catch(() => "");
        socket.emit("error", new ApiException(response.statusCode ?? 0, "", body, {}));
      });
      await once(socket, "open", { signal }).catch((error) => {
        exec.destroy();
        throw error;
      });
      return exec;
    });
  }

  override _read(): void {
    this.socket.resume();
  }

  /** A failure to send closes the socket, which ends the output. */
  override _writev(pieces: Array<{ chunk: Buffer }>, done: () => void): void {
    this.socket.send(Buffer.concat([Buffer.of(STDIN), ...pieces.map(({ chunk }) => chunk)]), () => done());
  }

  override _final(done: () => void): void {
    this.socket.send(Buffer.of(CLOSE, STDIN), () => done());
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.socket.terminate();
    done(error);
  }

  private receive(stream: number | undefined, bytes: Buffer): void {
    if (bytes.length === 0) return;
    if (stream === STDOUT && !this.push(bytes)) this.socket.pause();
    if (stream === STDERR) this.said = (this.said + bytes).slice(-STDERR_CHARS);
    if (stream !== STATUS) return;
    this.succeeded = bytes.includes('"status":"Success"');
    if (!this.succeeded) this.said ||= /"message":"((?:[^"\\]|\\.)*)"/.exec(String(bytes))?.[1] ?? "";
    this.socket.terminate();
  }
}

import type { Readable, Writable } from "node:stream";
import { BOUNDS } from "../gateway/protocol/bounds.js";
import { Channel } from "../gateway/protocol/channel.js";
import { HelloCodec, PROTOCOL_VERSION } from "../gateway/protocol/hello.js";
import { listenOnSocket, listenOnStdio } from "./gateways.js";
import { noteTraffic } from "./limits/own-memory.js";
import { offerProxy } from "./network/proxy.js";
import { createHandler } from "./operations.js";
import { prepareBox, settings, socketName } from "./settings.js";

// So that a `pkill node` misses it. Node names its main thread after it has applied --title, so that flag is not enough.
process.title = "executor";
prepareBox();
const handle = createHandler(settings);

// The engine removes a container whose executor has exited, so a gateway that was killed leaks nothing.
const orphaned = setTimeout(() => process.exit(0), settings.orphanTimeoutMs);

let channel: Channel | undefined;
/** Where the latest hello came from. */
let current: Readable | undefined;
let latestEpoch = 0;

offerProxy(() => channel);

function detach(): void {
  channel?.close(new Error("The gateway detached."));
  channel = undefined;
}

function serve(input: Readable, output: Writable): void {
  const codec = new HelloCodec(settings.sandboxId);
  input.on("close", () => input === current && detach());
  input.on("data", (chunk: Buffer) => {
    orphaned.refresh();
    codec.scan(
      chunk,
      (bytes) => input === current && channel?.receive(bytes),
      (hello) => {
        if (hello.epoch < latestEpoch) return;
        latestEpoch = hello.epoch;
        detach();
        if (current !== input) current?.destroy();
        current = input;
        output.write(codec.encode({ ...hello, version: PROTOCOL_VERSION }));
        // Bad bytes are the remains of an earlier client. The gateway will say hello again.
        channel = new Channel(output, {
          initiator: false,
          maxMessageBytes: BOUNDS.requestBytes,
          handle,
          onViolation: detach,
          onTraffic: noteTraffic,
        });
      },
    );
  });
}

if (socketName) listenOnSocket(socketName, serve);
else listenOnStdio(serve);

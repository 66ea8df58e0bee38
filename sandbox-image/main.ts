import { Socket } from "node:net";
import { BOUNDS } from "../gateway/protocol/bounds.js";
import { Channel } from "../gateway/protocol/channel.js";
import { HelloCodec, PROTOCOL_VERSION } from "../gateway/protocol/hello.js";
import { offerProxy } from "./network/proxy.js";
import { createHandler } from "./operations.js";
import { prepareBox, settings } from "./settings.js";

prepareBox();
const handle = createHandler(settings);
const codec = new HelloCodec(settings.sandboxId);
const input = new Socket({ fd: 0, readable: true, writable: false });
const output = new Socket({ fd: 1, readable: false, writable: true });

// The engine removes a container whose executor has exited, so a gateway that was killed leaks nothing.
const orphaned = setTimeout(() => process.exit(0), settings.orphanTimeoutMs);

let channel: Channel | undefined;
let latestEpoch = 0;

offerProxy(() => channel);

function detach(): void {
  channel?.close(new Error("The gateway detached."));
  channel = undefined;
}

input.on("data", (chunk: Buffer) => {
  orphaned.refresh();
  codec.scan(
    chunk,
    (bytes) => channel?.receive(bytes),
    (hello) => {
      if (hello.epoch < latestEpoch) return;
      latestEpoch = hello.epoch;
      detach();
      output.write(codec.encode({ ...hello, version: PROTOCOL_VERSION }));
      // Bad bytes are the remains of an earlier client. The gateway will say hello again.
      channel = new Channel(output, {
        initiator: false,
        maxMessageBytes: BOUNDS.requestBytes,
        handle,
        onViolation: detach,
      });
    },
  );
});

import { randomBytes } from "node:crypto";
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { Channel } from "../gateway/protocol/channel.js";
import { HelloCodec } from "../gateway/protocol/hello.js";
import { WINDOW_BYTES } from "../gateway/protocol/stream.js";

/** Two channels that serve the same operations, joined by wires that deliver in odd-sized pieces. */
function pair() {
  const state = { sent: 0, aborted: false };
  const operations = {
    async echo(input, call) {
      for await (const bytes of call.body) await call.send(bytes);
      return input;
    },
    async flood(_, call) {
      call.signal.addEventListener("abort", () => Object.assign(state, { aborted: true }));
      for (; ; state.sent += 100_000) await call.send(Buffer.alloc(100_000));
    },
  };
  const wires = [new PassThrough(), new PassThrough()];
  const channels = wires.map(
    (wire, index) =>
      new Channel(wire, {
        initiator: index === 0,
        maxMessageBytes: 1000,
        handle: (operation, input, call) => operations[operation](input, call),
        onViolation: expect.fail,
      }),
  );
  for (const [index, wire] of wires.entries()) {
    wire.on("data", (bytes) => {
      for (const piece of [bytes.subarray(0, 3), bytes.subarray(3, 4000), bytes.subarray(4000)])
        channels[1 - index].receive(piece);
    });
  }
  return { channels, state };
}

test("either side can call, with bodies larger than the window in both directions at once", async () => {
  await Promise.all(
    pair().channels.map(async (channel, index) => {
      const [body, echoed] = [randomBytes(3 * WINDOW_BYTES + 1), []];
      expect(await channel.call("echo", index, { body: [body], sink: (bytes) => echoed.push(bytes) })).toEqual({
        output: index,
      });
      expect(Buffer.concat(echoed).equals(body)).toBe(true);
    }),
  );
});

test("a stalled stream holds its sender to the window, blocks no other, and can be cancelled", async () => {
  const { channels, state } = pair();
  const cancel = new AbortController();
  const flood = channels[0].call("flood", null, { sink: () => new Promise(() => {}), signal: cancel.signal });
  await sleep(100);
  expect(await channels[0].call("echo", "through")).toEqual({ output: "through" });
  expect(state.sent).toBeGreaterThan(0);
  expect(state.sent).toBeLessThanOrEqual(WINDOW_BYTES);
  cancel.abort(new Error("enough"));
  await expect(flood).rejects.toThrow("enough");
  await expect.poll(() => state.aborted, { timeout: 30_000 }).toBe(true);
});

test("a hello is found wherever the stream is split, and no byte around it is lost", () => {
  const hello = { nonce: 2 ** 32 - 1, version: 1, epoch: 7 };
  const encoded = new HelloCodec("id").encode(hello);
  const [before, after] = [Buffer.concat([Buffer.from("stale"), encoded.subarray(0, 3)]), Buffer.from([0xff, 1])];
  const stream = Buffer.concat([before, encoded, after]);
  for (let split = 0; split <= stream.length; split++) {
    const codec = new HelloCodec("id");
    const seen = [];
    for (const chunk of [stream.subarray(0, split), stream.subarray(split)]) {
      codec.scan(
        chunk,
        (bytes) => seen.push(...bytes),
        (found) => seen.push(found),
      );
    }
    expect(seen).toEqual([...before, hello, ...after]);
  }
});

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { BOUNDS, MIB } from "../../gateway/protocol/bounds.js";
import { frameHeader, Kind } from "../../gateway/protocol/frames.js";
import { CLOSE, SOCKET_PATH, SUBPROTOCOL } from "../../gateway/protocol/socket-channel.js";
import { PATIENTLY } from "../support/fixtures.js";
import { startGateway } from "../support/gateway.js";

const frame = (stream, kind, text = "") =>
  Buffer.concat([frameHeader(stream, kind, Buffer.byteLength(text)), Buffer.from(text)]);
const call = (stream, operation, input) => frame(stream, Kind.call, JSON.stringify({ operation, input }));

async function setUp(config = {}) {
  const gateway = await startGateway(config);
  const token = await gateway.token("acme");
  const box = await (await gateway.connect(token)).sandbox("shop");
  async function rawSocket() {
    const headers = { authorization: `Bearer ${token}` };
    const socket = new WebSocket(`${gateway.url}${SOCKET_PATH}?session=${randomUUID()}`, SUBPROTOCOL, { headers });
    onTestFinished(() => socket.terminate());
    await once(socket, "open");
    return socket;
  }
  function rawHttp(text) {
    const socket = connect(new URL(gateway.url).port, "127.0.0.1").on("error", () => {});
    onTestFinished(() => void socket.destroy());
    socket.write(text.replace("\n", `\nHost: localhost\nAuthorization: Bearer ${token}\n`).replaceAll("\n", "\r\n"));
    return socket;
  }
  return { gateway, token, box, rawSocket, rawHttp };
}

test("malformed frames cost only their connection", async () => {
  const { box, rawSocket } = await setUp();
  const bystander = box.exec("until [ -e go ]; do sleep .05; done; echo fine");
  const cases = [
    ["plain text, and enough of it", CLOSE.violation],
    [frame(1, Kind.call, "{not json"), CLOSE.violation],
    [frame(1, Kind.call, "null"), CLOSE.violation],
    [call(2, "sandbox.list", {}), CLOSE.violation],
    [frameHeader(1, Kind.call, BOUNDS.inputBytes + 1), CLOSE.violation],
    [frameHeader(1, 99, 0), CLOSE.violation],
    [Buffer.alloc(MIB + 1), 1009],
  ];
  for (const [message, expected] of cases) {
    const socket = await rawSocket();
    socket.send(message);
    expect((await once(socket, "close"))[0]).toBe(expected);
  }
  await box.files.write("go", "");
  expect((await bystander).stdout).toBe("fine\n");
});

test("a well-framed call that is wrong, or that is only for the executor, gets an error", async () => {
  const socket = await (await setUp()).rawSocket();
  const envelope = { input: {}, call: 0, sandbox: "shop", hasBody: false, hasSink: false };
  const cases = [
    ["job.start", envelope, "not_found"],
    ["constructor", envelope, "not_found"],
    [["exec"], envelope, "not_found"],
    ["exec", null, "invalid_input"],
    ["exec", { ...envelope, input: { command: 7 } }, "invalid_input"],
    ["sandbox.list", { ...envelope, principal: { tenant: "other" } }, "invalid_input"],
  ];
  for (const [index, [operation, input, code]] of cases.entries()) {
    socket.send(call(2 * index + 1, operation, input));
    expect(JSON.parse((await once(socket, "message"))[0].subarray(10)).error.code).toBe(code);
  }
});

test("input past a limit is refused before it has been sent, with the limit", async () => {
  const { box, rawHttp } = await setUp();
  const answerTo = async (text) => String((await once(rawHttp(text), "data"))[0]);
  const post = (path, length) => `POST /v1/sandboxes/shop/${path} HTTP/1.1\nContent-Length: ${length}\n\n`;
  expect(await answerTo(post("exec", BOUNDS.inputBytes + 1))).toMatch(/^HTTP\/1.1 413.*128 MiB/s);
  expect(await answerTo(post("files/write?path=a", 5000 * MIB))).toMatch(/^HTTP\/1.1 413.*4096 MB/s);
  expect(await answerTo(`GET /${"a".repeat(70_000)} HTTP/1.1\n\n`)).toMatch(/^HTTP\/1.1 431/);
  expect(await answerTo("\0\0\0 nonsense\n\n")).toMatch(/^HTTP\/1.1 400/);

  await expect(box.exec("#".repeat(BOUNDS.commandChars + 1))).rejects.toThrow(String(BOUNDS.commandChars));
  await expect(box.exec("#".repeat(BOUNDS.inputBytes))).rejects.toThrow("128 MiB");
  const tooMany = Array(BOUNDS.treeEntries + 1).fill(["a", ""]);
  await expect(box.files.writeMany(tooMany)).rejects.toThrow(String(BOUNDS.treeEntries));
  expect((await box.exec("ls")).stdout).toBe("");
});

test("readers that stall hold back their own commands, and cost the gateway no memory", async () => {
  const { gateway, box, rawSocket, rawHttp } = await setUp();
  await box.exec("truncate -s 2G big");
  const memory = () => gateway.metric("process_resident_memory_bytes");
  const before = await memory();
  rawHttp("GET /v1/sandboxes/shop/files/read?path=big HTTP/1.1\n\n");
  rawHttp("POST /v1/sandboxes/shop/exec?command=yes HTTP/1.1\nAccept: application/x-ndjson\n\n");
  const socket = await rawSocket();
  socket.pause();
  socket.send(call(1, "exec", { input: { command: "yes" }, call: 0, sandbox: "shop", hasBody: false, hasSink: true }));

  const written = async () => (await box.exec("for p in $(pgrep -x yes); do grep wchar /proc/$p/io; done")).stdout;
  const hasStalled = async () => {
    const earlier = await written();
    await sleep(500);
    return earlier.split("\n").length === 3 && earlier === (await written());
  };
  await expect.poll(hasStalled, PATIENTLY).toBe(true);
  expect((await memory()) - before).toBeLessThan(80 * MIB);
});

test("a client that sends calls and never reads their answers is dropped", async () => {
  const { gateway, box, rawSocket } = await setUp({ heartbeatMs: 300 });
  await box.exec("seq -f %9999g 100 > numbers");
  const socket = (await rawSocket()).on("error", () => {});
  socket.pause();
  const input = {
    input: { path: "numbers" },
    call: 0,
    sandbox: "shop",
    hasBody: false,
    hasSink: false,
  };
  let calls = 0;
  // 60 MB of answers, and then small calls as signs of life.
  const next = () => (calls < 60 ? ["files.readLines", input] : ["sandbox.info", { ...input, input: {} }]);
  const sender = setInterval(() => socket.send(call(2 * calls++ + 1, ...next())), 30);
  onTestFinished(() => clearInterval(sender));
  await expect.poll(() => gateway.metric("fumehood_connections"), PATIENTLY).toBe(1);
  expect((await box.exec("echo fine")).stdout).toBe("fine\n");
});

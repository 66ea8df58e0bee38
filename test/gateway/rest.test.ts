import { createHash, randomBytes } from "node:crypto";
import { Validator } from "@seriousme/openapi-schema-validator";
import { expect, test } from "vitest";
import { operations } from "../../gateway/protocol/operations.js";
import { PATIENTLY, removeContainer, untilExists } from "../support/fixtures.js";
import { startGateway } from "../support/gateway.js";

async function shop(config = {}) {
  const gateway = await startGateway(config);
  const token = await gateway.token("acme", "ann");
  const box = await (await gateway.connect(token)).sandbox("a shop/é");
  const rest = (path, options) => gateway.rest(token, `/v1/sandboxes/${encodeURIComponent(box.name)}${path}`, options);
  return { box, rest, json: async (path, options) => (await rest(path, options)).json() };
}

test("the OpenAPI document is valid, and has every operation that is not duplex", async () => {
  const document = await (await (await startGateway()).rest(undefined, "/openapi.json")).json();
  expect(await new Validator().validate(document)).toEqual({ valid: true });
  const described = Object.values(document.paths).flatMap((path) => Object.values(path).map((one) => one.operationId));
  expect(described.sort()).toEqual(
    Object.keys(operations)
      .filter((name) => name !== "port.connect")
      .sort(),
  );
});

test("bodies stream in and out, byte for byte", async () => {
  const { rest, json } = await shop();
  const [pieces, hash] = [Array.from({ length: 40 }, () => randomBytes(1_000_003)), createHash("sha256")];
  expect(await json("/files/write?path=d/a%26b.bin", { body: ReadableStream.from(pieces), duplex: "half" })).toEqual(
    {},
  );
  const answer = await rest("/files/read?path=d/a%26b.bin");
  expect(answer.headers.get("content-type")).toBe("application/octet-stream");
  for await (const piece of answer.body) hash.update(piece);
  expect(hash.digest("hex")).toBe(createHash("sha256").update(Buffer.concat(pieces)).digest("hex"));

  const input = JSON.stringify({
    files: [
      { path: "x", size: 1 },
      { path: "y", size: 2 },
    ],
  });
  const headers = { "fumehood-input-length": String(input.length) };
  expect(await json("/files/writeMany", { body: `${input}122`, headers })).toEqual({ failures: [] });
  expect((await json("/files/grep?pattern=22&maxCount=5&glob=y")).matches).toEqual([
    { path: "/workspace/y", line: 1, text: "22" },
  ]);
});

test("an upload that is cut off leaves the old file, and a download that fails is cut off", async () => {
  const { box, rest } = await shop();
  await box.files.write("a", "old");
  const cut = new AbortController();
  async function* half() {
    for (let piece = 0; piece < 20; piece++) yield Buffer.alloc(1_000_000);
    cut.abort();
    await new Promise(() => {});
  }
  const upload = { body: ReadableStream.from(half()), duplex: "half", signal: cut.signal };
  await expect(rest("/files/write?path=a", upload)).rejects.toThrow();
  await expect.poll(async () => (await box.exec("ls -A; cat a")).stdout, PATIENTLY).toBe("a\nold");

  await box.exec("truncate -s 1G big");
  const answer = await rest("/files/read?path=big");
  await removeContainer(box);
  await expect(answer.arrayBuffer()).rejects.toThrow();
});

test("output arrives while the command runs, with blank lines through its silence", async () => {
  const { box, rest } = await shop({ heartbeatMs: 200 });
  const json = { command: "echo early; until [ -e go ]; do sleep .05; done; echo late >&2; exit 2" };
  const answer = await rest("/exec", { json, headers: { accept: "application/x-ndjson" } });
  let text = "";
  for await (const piece of answer.body.pipeThrough(new TextDecoderStream())) {
    text += piece;
    if (/early.*\n\n/.test(text)) await box.files.write("go", "");
  }
  expect(
    text
      .trim()
      .split(/\n+/)
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    { stream: "stdout", text: "early\n" },
    { stream: "stderr", text: "late\n" },
    { result: { exitCode: 2 } },
  ]);
});

test("hanging up kills a command with no key, and one with a key is joined by a repeat", async () => {
  const { box, rest, json } = await shop();
  const hangUp = new AbortController();
  const keyed = {
    json: { command: "echo ran >> ledger; until [ -e go ]; do sleep .05; done; echo done" },
    headers: { "idempotency-key": "k" },
  };
  const calls = Promise.allSettled([
    rest("/exec", { json: { command: "touch started; sleep 4321" }, signal: hangUp.signal }),
    rest("/exec", { ...keyed, signal: hangUp.signal }),
  ]);
  await Promise.all([untilExists(box, "started"), untilExists(box, "ledger")]);
  hangUp.abort();
  await calls;
  await expect.poll(async () => (await box.exec("pgrep -f 'sleep 432[1]'")).exitCode, PATIENTLY).toBe(1);

  await box.files.write("go", "");
  expect([(await json("/exec", keyed)).stdout, await box.files.read("ledger")]).toEqual(["done\n", "ran\n"]);
  expect((await json("/exec", { ...keyed, json: { command: "ls" } })).error.code).toBe("key_reused");
});

test("processes work over REST too", async () => {
  const { json } = await shop();
  const { id } = await json("/process/spawn", { json: { command: "rev" } });
  await json(`/process/write?id=${id}&end`, { body: "abc\n" });
  expect(await json(`/process/wait?id=${id}`)).toMatchObject({ exitCode: 0 });
  expect(await json(`/process/logs?id=${id}&offset=1`)).toMatchObject({ data: "ba\n", next: 4, ended: true });
});

test("errors have their status, a reason and a hint", async () => {
  const { rest } = await shop();
  const cases = [
    ["/files/read?path=missing", undefined, 404, "missing"],
    ["/files/read", undefined, 400, "path"],
    ["/files/read?path=a&colour=red", undefined, 400, "colour"],
    ["/files/readLines?path=a&limit=many", undefined, 400, "limit"],
    ["/files/write?path=/etc/passwd", { body: "x" }, 403, "/etc/passwd"],
    ["/exec", { body: '{"command": ' }, 400, "not valid JSON"],
    ["/exec", { body: "[]" }, 400, "JSON object"],
    ["/files/%zz", undefined, 400, "url"],
    ["/nothing", undefined, 404, "no route"],
  ];
  for (const [path, options, status, reason] of cases) {
    const answer = await rest(path, options);
    expect([answer.status, (await answer.json()).error]).toMatchObject([
      status,
      { reason: expect.stringContaining(reason), hint: expect.stringMatching(/\w/) },
    ]);
  }
});

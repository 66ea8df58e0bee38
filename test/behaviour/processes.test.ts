import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";
import { describe, expect } from "vitest";
import { onGvisor, openHood, PATIENTLY, removeContainer, test, untilLogged } from "../support/fixtures.js";

describe("a spawned process", () => {
  test("takes stdin, keeps a log that is read from any offset, and ends with its code", async ({ box }) => {
    const process = await box.spawn('while read line; do echo "got $line"; done; echo bye >&2; exit 3');
    await process.write("one\n");
    await untilLogged(process, "got one");
    const { next } = await process.logs();
    expect(await box.processes()).toMatchObject([{ id: process.id, ending: null }]);

    await box.process(process.id).end("tw€\n");
    expect(await process.wait()).toMatchObject({ ending: "exited", exitCode: 3 });
    expect((await process.logs({ offset: next })).text).toBe("got tw€\nbye\n");
    expect(await box.processes()).toMatchObject([{ id: process.id, ending: "exited", exitCode: 3 }]);
  });

  test("is followed to its end, with characters whole", async ({ box }) => {
    const process = await box.spawn(String.raw`printf '\342\202'; sleep .2; printf '\254'; seq 500000`);
    let text = "";
    for await (const page of process.follow()) text += page.text;
    expect(text).toBe(`€${Array.from({ length: 500_000 }, (_, n) => `${n + 1}\n`).join("")}`);
  });

  test("gets signals, and SIGKILL ends all that it started", async ({ box }) => {
    const process = await box.spawn("trap 'echo hup' HUP; setsid sleep 4321 & echo ready; while :; do sleep .05; done");
    await untilLogged(process, "ready");
    await process.signal("SIGHUP");
    await untilLogged(process, "hup\n");
    await process.signal("SIGKILL");
    expect((await process.wait()).ending).toBe("cancelled");
    expect((await box.exec("pgrep -f 'sleep 432[1]'")).exitCode).toBe(1);
  });

  test("goes on when a wait for it is aborted, and starts once for one key", async ({ box }) => {
    const spawn = () => box.spawn("echo ran >> ledger; cat", { idempotencyKey: "once" });
    const [process, again] = [await spawn(), await spawn()];
    expect(again.id).toBe(process.id);
    await expect(process.wait({ signal: AbortSignal.timeout(100) })).rejects.toThrow();
    await process.end();
    expect([(await process.wait()).exitCode, await box.files.read("ledger")]).toEqual([0, "ran\n"]);
  });

  test("that floods its log keeps only the end, and says where that starts", async ({ hood }) => {
    await using box = await hood.sandbox({ limits: { diskMb: 64 } });
    const process = await box.spawn("yes | head -c 100M; echo LAST");
    expect((await process.wait()).ending).toBe("exited");
    const { text, offset, next } = await process.logs();
    expect([text.slice(-7), next, offset > 90 * 2 ** 20]).toEqual(["y\nLAST\n", 100 * 2 ** 20 + 5, true]);
  });

  test("is lost with its container, though its log is not", async ({ box }) => {
    const process = await box.spawn("echo before; sleep 1000");
    await untilLogged(process, "before");
    const waiting = process.wait();
    await removeContainer(box);
    expect(await waiting).toMatchObject({ ending: "sandbox_lost", exitCode: null });
    expect((await process.logs()).text).toBe("before\n");
  });

  test("keeps an idle sandbox's container until it ends, and then its result", async () => {
    const box = await (await openHood({ idleTimeoutMs: 100 })).sandbox();
    const process = await box.spawn("sleep 2; exit 5");
    await expect.poll(async () => (await box.info()).containerId, PATIENTLY).toBeNull();
    expect(await process.wait()).toMatchObject({ ending: "exited", exitCode: 5 });
  });

  test("is not found from another sandbox", async ({ hood, box }) => {
    const { id } = await box.spawn("echo secret");
    await using other = await hood.sandbox();
    await expect(other.process(id).logs()).rejects.toMatchObject({ code: "process_not_found" });
    await expect(box.process("../../etc").logs()).rejects.toMatchObject({ code: "invalid_input" });
  });
});

test("a terminal is a real one: it has a size that changes, and Ctrl-C ends only the foreground", async ({ box }) => {
  const terminal = await box.terminal({ columns: 100, rows: 30 });
  await terminal.write("tty; stty size\n");
  await untilLogged(terminal, "30 100");
  await terminal.resize({ columns: 50, rows: 10 });
  await terminal.write("stty size; sleep 1000\n");
  await untilLogged(terminal, "10 50");
  await expect.poll(async () => (await box.exec("pgrep -x sleep")).exitCode, PATIENTLY).toBe(0);
  await terminal.write("\x03");
  await expect.poll(async () => (await box.exec("pgrep -x sleep")).exitCode, PATIENTLY).toBe(1);
  if (!onGvisor) await untilLogged(terminal, "^C");
  await terminal.write("exit 6\n");
  expect((await terminal.wait()).exitCode).toBe(6);
  expect((await terminal.logs()).text).toContain("/dev/pts/");
});

describe("a forwarded port", () => {
  test("serves many requests at once from a web server in the box", async ({ box }) => {
    const content = randomBytes(3_000_000);
    await box.files.write("big", content);
    await untilLogged(await box.spawn("python -m http.server 8000"), "Serving");
    await using forward = await box.forward(8000);
    const get = async () => Buffer.from(await (await fetch(`${forward.url}/big`)).arrayBuffer());
    for (const got of await Promise.all(Array.from({ length: 5 }, get))) expect(got.equals(content)).toBe(true);
  });

  test("passes on a half close, and then the answer", async ({ box }) => {
    const server = `import socket, hashlib
s = socket.create_server(("127.0.0.1", 9000)); print("ready"); c = s.accept()[0]
c.sendall(hashlib.sha256(c.makefile("rb").read()).hexdigest().encode())`;
    await box.files.write("server.py", server);
    await untilLogged(await box.spawn("python server.py"), "ready");
    await using forward = await box.forward(9000);
    const content = randomBytes(10_000_000);
    const answer = await buffer(connect({ ...forward, allowHalfOpen: true }).end(content));
    expect(String(answer)).toBe(createHash("sha256").update(content).digest("hex"));
  });

  test("with no server behind it resets the connection, and says why", async ({ box }) => {
    const errors = [];
    await using forward = await box.forward(9, { onError: (error) => errors.push(error.code) });
    const [error] = await once(connect(forward).resume(), "error");
    expect([error.code, errors]).toEqual(["ECONNRESET", ["port_closed"]]);
  });
});

import { randomUUID } from "node:crypto";
import { existsSync, mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { type Served, serve } from "../../examples/demo/serve.js";
import { Fumehood } from "../../gateway/index.js";
import { operations } from "../../gateway/protocol/operations.js";
import { TOOLS } from "../../gateway/server/mcp/tools.js";
import {
  envOf,
  folderWith,
  newDataDir,
  PATIENTLY,
  removeInstance,
  resourcesOf,
  writeFiles,
} from "../support/fixtures.js";
import { cli, startCli, startGateway } from "../support/gateway.js";
import { overHttp, overStdio } from "../support/mcp.js";

let shared: Served;
beforeAll(async () => {
  const dataDir = mkdtempSync(join(tmpdir(), "fumehood-test-"));
  shared = await serve(dataDir, { pool: { size: 0 } }, { env: envOf(dataDir) });
  return () => shared.stop().then(() => removeInstance(dataDir));
});

/** A new user of a gateway. Tests that stop it bring one of their own. */
async function start({ url, token: adminToken } = shared, user = randomUUID()) {
  await using admin = await Fumehood.connect({ url, token: adminToken });
  const { token } = await admin.tokens.create({ tenant: "acme", user });
  const env = { FUMEHOOD_URL: url, FUMEHOOD_TOKEN: token };
  return { token, env, http: (options = {}) => overHttp(url, token, options) };
}

const sleepers = async ({ call }) => (await call("exec", { command: "pgrep -cx sleep" })).structuredContent.stdout;

describe.for([
  ["HTTP", 2025],
  ["HTTP", 2026],
  ["stdio", 2025],
  ["stdio", 2026],
])("over %s, with the protocol of %i", ([transport, era]) => {
  test("a client works in a sandbox, sees progress, and cancels", async () => {
    const { http, env } = await start();
    const mcp = await (transport === "HTTP" ? http({ era }) : overStdio([], env, era));
    expect(await mcp.toolNames()).toEqual(TOOLS.all.map(({ name }) => name));
    expect(mcp.client.getInstructions()).toContain("sandbox");

    // The first calls come at once, and must share one sandbox.
    await Promise.all(
      ["a", "b"].map((name) => mcp.call("files_write", { path: `${name}.py`, content: "print(40 - 2)" })),
    );
    await mcp.call("files_edit", { path: "a.py", oldText: "-", newText: "+" });
    expect(await mcp.call("exec", { command: "python a.py; python b.py >&2; cat; exit 3", stdin: "€" })).toMatchObject({
      text: "42\n€\n[stderr]\n38\n[exit code 3]",
      structuredContent: { exitCode: 3, stdout: "42\n€" },
    });

    const progress = [];
    const cancel = new AbortController();
    const options = { signal: cancel.signal, onprogress: (note) => progress.push(note) };
    const command = "echo one; until [ -e go ]; do :; done; setsid sleep 4321 & echo two; wait";
    const running = mcp.call("exec", { command }, options);
    const messages = () => progress.map(({ message }) => message);
    await expect.poll(messages, PATIENTLY).toContain("one\n");
    await mcp.call("files_write", { path: "go", content: "" });
    await expect.poll(messages, PATIENTLY).toContain("two\n");
    expect(progress.at(-1).progress).toBeGreaterThan(progress[0].progress);
    await expect.poll(() => sleepers(mcp), PATIENTLY).toBe("1\n");
    cancel.abort();
    await expect(running).rejects.toThrow();
    await expect.poll(() => sleepers(mcp), PATIENTLY).toBe("0\n");
  });
});

test("the tools are the table's operations, less those that a model should not have", () => {
  const offered = TOOLS.all.map(({ operation }) => operation);
  const withheld = Object.keys(operations).filter((name) => !offered.includes(name));
  expect(withheld.filter((name) => !/^(tree|baseline|checkpoint|memory|secret|token)\./.test(name))).toEqual([
    ...["sandbox.markPrepared", "sandbox.setReadOnly", "sandbox.setNetwork", "files.writeMany", "port.connect"],
    ...["stats.sandboxes", "stats.gateway", "identity", "audit.list", "usage", "prune"],
  ]);
  expect(offered.filter((name) => /^(checkpoint|memory|secret|token)\./.test(name))).toEqual([]);
  const readOnly = TOOLS.all.filter(({ annotations }) => annotations.readOnlyHint).map(({ name }) => name);
  expect(readOnly).toContain("files_read_lines");
  expect(readOnly).not.toContain("exec");
});

test("results suit a model, whatever the box holds", async () => {
  const { call } = await (await start()).http();
  const bytes = Buffer.from([0x89, 0, 0xff]).toString("base64");
  for (const path of ["a.png", "a.bin"]) await call("files_write", { path, content: bytes, encoding: "base64" });
  await call("exec", { command: "seq 5 > a.txt; head -c 5M /dev/zero > huge" });
  expect((await call("files_read", { path: "a.png" })).content).toEqual([
    { type: "image", data: bytes, mimeType: "image/png" },
  ]);
  expect((await call("files_read", { path: "a.bin" })).content[0].resource.blob).toBe(bytes);
  expect((await call("files_read", { path: "a.txt" })).text).toBe("1\n2\n3\n4\n5\n");
  expect((await call("files_read_lines", { path: "a.txt", offset: 1, limit: 2 })).text).toBe(
    "2\n3\n[More lines follow; the file has 5.]",
  );
  expect((await call("files_glob", { pattern: "*.txt" })).structuredContent.paths).toEqual(["/workspace/a.txt"]);

  const flood = await call("exec", { command: "yes | head -c 20M; echo LAST" }, { onprogress() {} });
  expect(flood.text).toMatch(/^y\n.*characters were cut.*LAST\n\[exit code 0\]$/s);
  expect(JSON.stringify(flood.content).length + JSON.stringify(flood.structuredContent ?? "").length).toBeLessThan(2e5);

  for (const [name, input, message] of [
    ["files_read", { path: "huge" }, /^too_large.*files_read_lines/],
    ["files_read", { path: "none" }, /^file_not_found/],
    ["files_write", { path: "b", content: "?!", encoding: "base64" }, /not base64/],
    ["exec", { command: "echo early; sleep 20", timeoutMs: 3000 }, /^early\n.*\[ended: timeout\]$/s],
    ["exec", { command: 7 }, /command/],
    ["exec", { command: "true", sandbox: "mistyped" }, /^sandbox_not_found.*sandbox_list/],
    ["sandbox_open", { name: "b", network: { allow: ["example.com"] } }, /network/],
  ]) {
    expect(await call(name, input)).toMatchObject({ isError: true, text: expect.stringMatching(message) });
  }

  const { id } = (await call("process_spawn", { command: "tr a-z A-Z" })).structuredContent;
  await call("process_write", { id, content: "shout", end: true });
  expect((await call("process_wait", { id })).text).toBe("SHOUT\n[exit code 0]");
});

test("a model can take a snapshot, see what changed, fork and go back", async () => {
  const { call } = await (await start()).http();
  await call("files_write", { path: "a", content: "old\n" });
  await call("snapshot_create", { label: "before" });
  await call("files_write", { path: "a", content: "new\n" });
  expect((await call("snapshot_diff", { from: "before" })).structuredContent.patch).toContain("-old\n+new\n");
  await call("sandbox_fork", { name: "trial" });
  await call("snapshot_restore", { id: "before" });
  expect((await call("files_read", { path: "a" })).text).toBe("old\n");
  expect((await call("files_read", { path: "a", sandbox: "trial" })).text).toBe("new\n");
});

test("a silent command gets heartbeats, and a cancel ends only its own client's call", async () => {
  const { http } = await start();
  const [first, second] = [await http(), await http()];
  const [cancel, messages] = [new AbortController(), []];
  // Both have made the same requests, so these two have one id.
  const cancelled = first.call("exec", { command: "sleep 4321" }, { signal: cancel.signal }).catch(() => {});
  const onprogress = ({ message }) => messages.push(message);
  const spared = second.call(
    "exec",
    { command: "until [ -e go ]; do read -t 0.05 <> <(:); done; true" },
    { onprogress },
  );
  await expect.poll(() => messages[0], PATIENTLY).toMatch(/^Still running/);
  await expect.poll(() => sleepers(second), PATIENTLY).toBe("1\n");
  cancel.abort();
  await cancelled;
  await expect.poll(() => sleepers(second), PATIENTLY).toBe("0\n");
  await second.call("files_write", { path: "go", content: "" });
  expect((await spared).text).toBe("[exit code 0]");
});

test("a client has its token's sandboxes, or the one that its address names, also after a restart", async () => {
  const gateway = await startGateway();
  const { token, http } = await start(gateway.process, "ann");
  const [ann, pinned] = [await http(), await http({ query: "?sandbox=shop" })];
  const service = await gateway.token("acme");
  const asUser = (user) => overHttp(gateway.url, service, { headers: { "fumehood-user": user } });
  const names = async ({ call }) => (await call("sandbox_list")).structuredContent.sandboxes.map(({ name }) => name);

  await pinned.call("files_write", { path: "a", content: "kept" });
  await ann.call("sandbox_open", { name: "other" });
  expect(await pinned.call("exec", { command: "true", sandbox: "other" })).toMatchObject({ isError: true });
  expect((await pinned.toolNames()).filter((name) => /^sandbox_(open|list|fork|destroy)/.test(name))).toEqual([]);
  expect((await names(await asUser("ann"))).sort()).toEqual(["other", "shop"]);
  expect((await (await asUser("bob")).call("files_read", { path: "a", sandbox: "shop" })).isError).toBe(true);

  await gateway.restart("SIGTERM");
  expect((await ann.call("files_read", { path: "a", sandbox: "shop" })).text).toBe("kept");
  await ann.call("sandbox_destroy", { sandbox: "shop" });
  expect(await names(ann)).toEqual(["other"]);
  const audited = await (await gateway.connect(token)).audit();
  expect(audited).toContainEqual(expect.objectContaining({ operation: "files.write", user: "ann", outcome: "ok" }));

  const made = await gateway.rest(gateway.admin, "/v1/token/create", { json: { role: "metrics" } });
  const json = { jsonrpc: "2.0", id: 1, method: "tools/list" };
  for (const [status, bearer, path, more] of [
    [401, undefined, "/mcp"],
    [401, "wrong", "/mcp"],
    [403, (await made.json()).token, "/mcp"],
    [403, token, "/mcp", { headers: { origin: "https://other.example" } }],
    [403, token, "/mcp", { headers: { "fumehood-user": "bob" } }],
    [400, token, "/mcp?sandbx=shop"],
    [400, token, "/mcp", { json: undefined, body: "{" }],
  ]) {
    expect((await gateway.rest(bearer, path, { json, ...more })).status).toBe(status);
  }

  const running = ann.call(
    "exec",
    { command: "echo began; sleep 4321" },
    {
      onprogress: () => gateway.rest(gateway.admin, "/v1/token/revoke", { json: { id: token.split("_")[1] } }),
    },
  );
  expect((await running).isError).toBe(true);
  await expect(ann.call("sandbox_list")).rejects.toThrow();
});

describe("fumehood mcp", () => {
  test("needs no gateway, copies the user's folder, and leaves nothing behind", async () => {
    const [dataDir, dir] = [newDataDir(), folderWith({ "a.txt": "first" })];
    const { call, client } = await overStdio(["--dir", dir, "--pull", "-e", "A=b"], envOf(dataDir));
    expect((await call("exec", { command: "cat a.txt; echo $A" })).text).toBe("firstb\n[exit code 0]");
    writeFiles(dir, { "a.txt": "second" });
    expect((await call("push")).structuredContent.written).toEqual(["a.txt"]);
    await call("exec", { command: "cp a.txt b.txt" });
    expect(existsSync(`${dir}/b.txt`)).toBe(false);
    await call("pull");
    expect(readFileSync(`${dir}/b.txt`, "utf8")).toBe("second");

    await call("sandbox_destroy");
    expect((await call("files_read", { path: "b.txt" })).text).toBe("second");
    await client.close();
    await expect.poll(() => resourcesOf(dataDir), PATIENTLY).toEqual({ containers: [], volumes: [] });
  });

  test("with --sandbox it keeps the files, and has no pull unless the user asks", async () => {
    const [env, flags] = [envOf(newDataDir()), ["--sandbox", "shop", "--dir", folderWith()]];
    const first = await overStdio(flags, env);
    expect((await first.toolNames()).filter((name) => /^(push|pull|sandbox_list)$/.test(name))).toEqual(["push"]);
    await first.call("files_write", { path: "a", content: "kept" });
    await first.client.close();
    expect((await (await overStdio(flags, env)).call("files_read", { path: "a" })).text).toBe("kept");
  });

  test("tells the model of a gateway that is away, and works once it is back", async () => {
    const gateway = await startGateway();
    const { env } = await start(gateway.process);
    await gateway.process.stop();
    const { call } = await overStdio([], env);
    expect(await call("sandbox_list")).toMatchObject({
      isError: true,
      text: expect.stringContaining("fumehood serve"),
    });
    await gateway.start();
    expect((await call("sandbox_list")).structuredContent).toEqual({ sandboxes: [] });
  });

  test("ends with its stdin, on too long a message or on a signal, and refuses flags that cannot work", async () => {
    expect(await cli(["mcp"])).toMatchObject({ code: 0, stdout: "" });
    expect(await cli(["mcp", "--pull"])).toMatchObject({ code: 125, stderr: expect.stringContaining("--dir") });
    const flooded = startCli(["mcp"]);
    flooded.child.stdin.on("error", () => {}).write("x".repeat(11 * 2 ** 20));
    expect((await flooded.ended).stderr).toMatch(/size/);
    const server = startCli(["mcp"]);
    server.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "ping" })}\n`);
    await server.printed('"id":1');
    expect((await server.kill("SIGTERM")).code).toBe(143);
  });
});

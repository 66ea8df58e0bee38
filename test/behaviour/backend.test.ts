import { FilesystemBackend, isSandboxBackend } from "deepagents";
import { describe, expect, vi } from "vitest";
import { BINARY_TYPES } from "../../gateway/backend/file-types.js";
import { SandboxBackend } from "../../gateway/index.js";
import { kubectl, newNamespace } from "../support/cluster.js";
import { engineProxy } from "../support/engine-proxy.js";
import {
  folderWith,
  kubernetes,
  openHood,
  PATIENTLY,
  removeContainer,
  test,
  untilExists,
} from "../support/fixtures.js";
import { inToolCall } from "../support/tool-call.js";

const paths = (result) => (result.files ?? result.matches).map(({ path }) => path);
const bytes = (text) => new TextEncoder().encode(text);

describe("the protocol", () => {
  test("execute merges the streams in order, and puts the reason for an ending in the output", async ({
    box,
    backend,
  }) => {
    expect([isSandboxBackend(backend), backend.isRunning]).toEqual([true, true]);
    expect(await backend.execute("echo a; echo b >&2; echo c; exit 2")).toEqual({
      output: "a\nb\nc\n",
      exitCode: 2,
      truncated: false,
    });
    const slow = await new SandboxBackend(box, { timeoutMs: 3000 }).execute("echo early; sleep 100");
    expect(slow).toMatchObject({ output: expect.stringMatching(/^early\n.*3000 ms and was killed/s), exitCode: null });
    expect((await backend.execute("seq 100000")).truncated).toBe(false);
  });

  test("read pages exactly as deepagents' own backend does", async ({ backend }) => {
    const files = { ends: "a\nb\nc\n", open: "a\nb\nc", crlf: "é\r\nb\r\n", empty: "" };
    const upstream = new FilesystemBackend({ rootDir: folderWith(files), virtualMode: true });
    for (const [name, content] of Object.entries(files)) {
      await backend.write(name, content);
      for (const range of [[], [0, 2], [1, 1], [1, 2], [1, 9], [-1, 1.5]]) {
        expect([name, range, await backend.read(name, ...range)]).toEqual([
          name,
          range,
          await upstream.read(`/${name}`, ...range),
        ]);
      }
    }
    // deepagents calls a file of white space empty, and a model would then overwrite it unawares.
    await backend.write("blank", "\n\n");
    expect(await backend.read("blank")).toMatchObject({ content: "\n\n", totalLines: 2 });
    expect((await backend.read("ends", 0, 0)).content).toBe("");
    expect((await backend.read("ends", 9)).error).toMatch(/offset 9.*3 lines/);
  });

  test("media is written from base64 and read as bytes, with deepagents' own types", async ({ backend }) => {
    const upstream = new FilesystemBackend({ rootDir: folderWith(), virtualMode: true });
    for (const extension of Object.keys(BINARY_TYPES)) {
      const name = `/tmp/file${extension.toUpperCase()}`;
      await Promise.all([backend.write(name, "AP8B"), upstream.write(name, "AP8B")]);
      const [ours, theirs] = await Promise.all([backend.read(name), upstream.read(name)]);
      expect([ours.mimeType, [...ours.content]]).toEqual([theirs.mimeType, [0, 255, 1]]);
    }
    await backend.execute("truncate -s 11M big.png");
    expect((await backend.read("big.png")).error).toMatch(/limit/);
    expect((await backend.write("a.pdf", "%PDF, not base64")).error).toMatch(/base64/);
  });

  test("readRaw, ls, edit and delete", async ({ backend }) => {
    expect(await backend.write("src/../src//a.py", "x x")).toEqual({ path: "/workspace/src/a.py", filesUpdate: null });
    expect((await backend.edit("src/a.py", "x", "y")).error).toContain("multiple");
    expect((await backend.edit("src/a.py", "x", "y", true)).occurrences).toBe(2);
    expect((await backend.readRaw("src/a.py")).data).toMatchObject({
      content: "y y",
      modified_at: expect.stringMatching(/^20.*Z$/),
    });
    expect((await backend.ls("/workspace")).files).toMatchObject([{ path: "/workspace/src/", is_dir: true }]);
    expect((await backend.ls("src/")).files).toMatchObject([{ path: "/workspace/src/a.py", is_dir: false, size: 3 }]);
    expect((await backend.delete("/")).error).toMatch(/cannot be removed/);
    expect((await backend.delete("src")).path).toBe("/workspace/src");
    expect(await backend.ls("src")).toEqual({ files: [] });
    for (const result of [
      backend.read("src/a.py"),
      backend.readRaw("a"),
      backend.edit("a", "x", "y"),
      backend.delete("a"),
    ]) {
      expect((await result).error).toContain("not found");
    }
    expect((await backend.write("/notes.md", "")).error).toContain("/workspace");
  });

  test("a search with no path, or of /, is of the workspace", async ({ backend }) => {
    await backend.uploadFiles([
      ["sub/deep/a.md", bytes("Import os")],
      ["/tmp/b.md", bytes("import os")],
    ]);
    for (const pattern of ["**/*.md", "/sub/**/*.md", "/workspace/**/*.md", "workspace/sub/*/*"]) {
      for (const path of [undefined, "/"])
        expect(paths(await backend.glob(pattern, path))).toEqual(["/workspace/sub/deep/a.md"]);
    }
    expect(paths(await backend.glob("/tmp/*.md"))).toEqual(["/tmp/b.md"]);
    expect((await backend.glob("*", "sub")).files).toEqual([{ path: "/workspace/sub/deep", is_dir: true }]);
    expect(await backend.grep("import os", "/")).toEqual({ matches: [], truncated: false });
    expect(paths(await backend.grep("import os", null, "*.md", 5, { ignoreCase: true }))).toEqual([
      "/workspace/sub/deep/a.md",
    ]);
    expect((await backend.grep("x", "missing")).error).toContain("not found");
  });

  test("uploads and downloads answer for each file, in the caller's spelling", async ({ backend }) => {
    const uploads = await backend.uploadFiles([
      ["d/a", bytes("1")],
      ["d", bytes("")],
      ["/etc/x", bytes("")],
      ["nul\0", bytes("")],
      ["./b", bytes("2")],
    ]);
    expect(uploads.map(({ path, error }) => [path, error])).toEqual([
      ["d/a", null],
      ["d", "is_directory"],
      ["/etc/x", "permission_denied"],
      ["nul\0", "invalid_path"],
      ["./b", null],
    ]);
    expect(await backend.downloadFiles(["missing", "d/a", "d"])).toEqual([
      { path: "missing", content: null, error: "file_not_found" },
      { path: "d/a", content: Buffer.from("1"), error: null },
      { path: "d", content: null, error: "is_directory" },
    ]);
  });
});

describe("one sandbox for each thread", () => {
  test("and for each authenticated user", async ({ hood }) => {
    const backend = new SandboxBackend(hood, { env: { SHARED: "option" } });
    const callers = [
      { thread: "a" },
      { thread: "b" },
      { thread: "a", user: "u" },
      { thread: "u:a" },
      { thread: "a", user: "v" },
    ];
    for (const caller of callers) await inToolCall(caller, () => backend.execute("echo $SHARED >> ledger"));
    for (const caller of callers)
      expect((await inToolCall(caller, () => backend.execute("cat ledger"))).output).toBe("option\n");
  });

  test("needs a thread, or a name", async ({ hood }) => {
    expect((await new SandboxBackend(hood).execute("true")).output).toMatch(/thread_id.*new SandboxBackend\(box\)/);
    expect((await new SandboxBackend(hood).ls("/")).error).toContain("thread_id");
    await new SandboxBackend(hood, { name: () => "named" }).write("a", "x");
    expect(await (await hood.sandbox("named")).files.read("a")).toBe("x");
  });

  test("is set up once, again after a failure or a destroy, and not after a restart", async ({ hood }) => {
    const setup = vi.fn((box) => box.exec("echo setup >> ledger")).mockRejectedValueOnce(new Error("flaky"));
    const ledger = async (backend) =>
      (await inToolCall({ thread: "setup" }, () => backend.execute("cat ledger"))).output;
    const backend = new SandboxBackend(hood, { setup });
    expect(await ledger(backend)).toMatch(/setup failed: flaky/);
    expect(await Promise.all([ledger(backend), ledger(backend)])).toEqual(["setup\n", "setup\n"]);
    expect(await ledger(new SandboxBackend(hood, { setup }))).toBe("setup\n");
    expect(setup).toHaveBeenCalledTimes(2);
    await (await backend.sandboxFor({ configurable: { thread_id: "setup" } })).destroy();
    expect(await ledger(backend)).toBe("setup\n");
  });
});

test("a repeated tool call runs once; a reused id, a rewind or a second call from one tool runs again", async ({
  backend,
}) => {
  const append = () => backend.execute("echo x >> ledger; wc -l < ledger").then(({ output }) => Number(output));
  const call = { thread: "t", toolCall: "call_0", ns: "tools:1" };
  const twice = async () => [await append(), await append()];
  expect(await inToolCall(call, twice)).toEqual([1, 2]);
  expect(await inToolCall(call, twice)).toEqual([1, 2]);
  expect(await inToolCall({ ...call, ns: "tools:2" }, append)).toBe(3);
  expect(await inToolCall({ ...call, thread: "other" }, append)).toBe(4);
});

test("an abort kills the command, and is the one thing that throws", async ({ box, backend }) => {
  const abort = new AbortController();
  const running = inToolCall({ signal: abort.signal }, () => backend.execute("touch started; sleep 1000"));
  await untilExists(box, "started");
  abort.abort(new Error("stop"));
  await expect(running).rejects.toThrow("stop");
  await expect.poll(async () => (await box.exec("pgrep -x sleep")).exitCode, PATIENTLY).toBe(1);
});

/** Options for an engine that makes no container, and says "no luck". */
async function engineThatRefuses() {
  if (!kubernetes) return { dockerHost: Object.assign(await engineProxy(), { failCreates: Infinity }).url };
  const settings = await newNamespace();
  await kubectl(["create", "quota", "no-luck", "--hard=pods=0", "-n", settings.namespace]);
  return { kubernetes: settings };
}

test("a broken engine is an error from every method, never an empty result", async () => {
  const hood = await openHood(await engineThatRefuses());
  const onInfrastructureError = vi.fn();
  const backend = new SandboxBackend(hood, { name: "a", onInfrastructureError });
  for (const method of ["ls", "read", "readRaw", "write", "edit", "delete", "glob", "grep"]) {
    expect(await backend[method]("a", "b", method === "edit" ? "c" : undefined)).toEqual({
      error: expect.stringMatching(/no.luck/),
    });
  }
  expect(await backend.execute("true")).toMatchObject({ exitCode: null, output: expect.stringMatching(/no.luck/) });
  expect((await backend.downloadFiles(["a"]))[0].error).toBe("permission_denied");
  expect((await backend.uploadFiles([["a", bytes("")]]))[0].error).toBe("permission_denied");
  expect(onInfrastructureError.mock.calls.map(([{ code }]) => code)).toEqual(Array(11).fill("engine_failed"));
  await hood.close();
  expect(backend.isRunning).toBe(false);
});

test("after a crash, file tools just work, and the next command tells of the loss once", async ({ box, backend }) => {
  await backend.write("a", "kept");
  await removeContainer(box);
  expect((await backend.read("a")).content).toBe("kept");
  expect((await backend.execute("true")).output).toMatch(/lost.*\/tmp are gone/);
  expect((await backend.execute("true")).output).toBe("");
});

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { CLI } from "../../examples/demo/serve.js";
import { loadServerSettings } from "../../gateway/server/settings.js";
import { folderWith, newDataDir, PATIENTLY } from "../support/fixtures.js";
import { cli, startCli, startGateway } from "../support/gateway.js";

async function user() {
  const gateway = await startGateway();
  const env = { FUMEHOOD_URL: gateway.url, FUMEHOOD_TOKEN: await gateway.token("acme", "ann") };
  const run = (line: string, options = {}) =>
    cli(
      line.match(/'[^']*'|\S+/g).map((word) => word.replaceAll("'", "")),
      { env, ...options },
    );
  return { env, run, json: async (line: string) => JSON.parse((await run(line.replace(/^\w+/, "$& --json"))).stdout) };
}

test("push, exec, pull, ls, df, audit, prune and rm", async () => {
  const { run, json } = await user();
  const cwd = folderWith({ "a.txt": "one\n" });
  expect((await run("push shop", { cwd })).stderr).toContain("created the sandbox shop");
  const executed = await run("exec shop -e A=b -- 'cat - a.txt > b.txt; echo $A; echo no >&2; exit 3'", {
    input: "zero\n",
  });
  expect(executed).toMatchObject({ code: 3, stdout: "b\n", stderr: "no\n" });
  expect(await json("exec shop -- echo 'a  b'")).toMatchObject({ stdout: "a  b\n", exitCode: 0 });
  await run("pull shop", { cwd });
  expect(readFileSync(join(cwd, "b.txt"), "utf8")).toBe("zero\none\n");
  expect((await run("run -- cat b.txt", { cwd })).stdout).toBe("zero\none\n");

  expect((await run("ls")).stdout).toMatch(/^NAME +ID.*\nshop +\w{24} .*\n$/);
  expect((await run("df")).stdout).toMatch(/acme +ann +shop/);
  expect((await run("audit shop")).stdout).toMatch(/exec +exited 3 +cat - a.txt/);
  expect((await run("prune --older-than 30")).stderr).toContain("with a unit");
  expect(await json("prune --older-than 0s --dry-run")).toMatchObject([{ name: "shop" }]);
  expect(await run("rm shop typo")).toMatchObject({ code: 125, stderr: expect.stringContaining("no sandbox 'typo'") });
  expect([await json("rm shop"), await json("ls")]).toMatchObject([[{ name: "shop" }], []]);
});

test("a detached server is listed, logged, forwarded and killed", async () => {
  const { env, run, json } = await user();
  const id = (await run("exec -d web -- python -m http.server 8000")).stdout.trim();
  const following = startCli(["logs", "web", "-f"], { env });
  await following.printed("Serving");
  expect((await run("ps web")).stdout).toMatch(new RegExp(`${id} +running .* python -m http.server 8000`));

  const forward = startCli(["forward", "web", "0:8000", "--json"], { env });
  const { url } = JSON.parse(await forward.printed("}"));
  expect(await (await fetch(url)).text()).toContain("Directory listing");
  await following.printed('"GET / HTTP/1.1" 200');
  await run(`kill web ${id}`);
  expect((await following.ended).code).toBe(143);
  expect(await json("logs web --offset 8")).toMatchObject({ offset: 8, text: expect.stringMatching(/^HTTP on/) });
});

test("shell gives the user's terminal to the box, with its size", async () => {
  const { env } = await user();
  const inside = `stty rows 33 cols 111; ${process.execPath} ${CLI} shell shop`;
  const child = spawn("script", ["-qec", inside, "/dev/null"], { env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  let screen = "";
  child.stdout.on("data", (piece) => {
    screen += piece;
  });
  await expect.poll(() => screen, PATIENTLY).toContain("sandbox@sandbox");
  child.stdin.write("stty size; exit 9\r");
  expect([(await once(child, "close"))[0], screen]).toEqual([9, expect.stringContaining("33 111")]);
});

test("a long transfer shows its progress", async () => {
  const { run } = await user();
  await run("exec shop -- 'truncate -s 1500M big'");
  expect((await run("pull shop", { cwd: folderWith() })).stderr).toMatch(/ of 1\.5 GB/);
});

test("token create prints the token alone, even before the first start", async () => {
  const env = { FUMEHOOD_DATA_DIR: newDataDir() };
  const made = await cli(["token", "create", "--tenant", "acme", "--user", "ann"], { env });
  expect(made).toMatchObject({ stdout: expect.stringMatching(/^fh_\S+\n$/), stderr: "" });
  expect((await cli(["token", "list"], { env })).stdout).toMatch(/user +acme +ann/);
  expect((await cli(["token", "create"], { env })).stderr).toContain("Give a tenant");
  const gateway = await startGateway({}, { dataDir: env.FUMEHOOD_DATA_DIR });
  expect(await (await gateway.connect(made.stdout)).list()).toEqual([]);
});

test("with no token, no gateway or a port that is taken, it says what to do", async () => {
  const gateway = await startGateway();
  expect((await cli(["ls"])).stderr).toContain("FUMEHOOD_TOKEN is not set");
  const taken = await cli(["serve", "--port", new URL(gateway.url).port, "--data-dir", newDataDir()]);
  expect(taken).toMatchObject({ code: 125, stderr: expect.stringContaining("--port") });
  await gateway.process.stop();
  const env = { FUMEHOOD_URL: gateway.url, FUMEHOOD_TOKEN: gateway.admin };
  expect(await cli(["ls"], { env })).toMatchObject({ code: 125, stderr: expect.stringContaining("fumehood serve") });
});

describe("the config file", () => {
  const load = (content, flags = {}) => {
    const folder = folderWith({ "fumehood.yaml": content });
    return { folder, ...loadServerSettings({ config: join(folder, "fumehood.yaml"), ...flags }) };
  };

  test("is read as editors save it, with paths from its own folder, and flags outrank it", () => {
    const { folder, port, host, config } = load("\ufeff# é\r\nport: 1\r\nhost: '::1'\r\ndataDir: données\r\n", {
      port: 2,
    });
    expect([port, host, config.dataDir]).toEqual([2, "::1", join(folder, "données")]);
    expect(load("").host).toBe("127.0.0.1");
  });

  test.for([
    ["prot: 1", "prot"],
    ["quota: { contaners: 1 }", "contaners"],
    ["port: many", "at port"],
    ["port: 1\nport: 2", "not valid YAML"],
    ["maxLimits: { memoryMb: 100 }", "maxLimits.memoryMb"],
  ])("refuses %j, and names the fault", ([content, named]) => {
    expect(() => load(content)).toThrow(named);
  });
});

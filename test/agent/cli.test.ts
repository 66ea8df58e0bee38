import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { SCRIPT } from "../../examples/demo/model.js";
import { execute, write } from "../support/agent.js";
import { envOf, folderWith, newDataDir, resourcesOf, sh } from "../support/fixtures.js";
import { cli, startCli } from "../support/gateway.js";
import { scriptedProvider, startHosted } from "../support/hosted.js";
import { script } from "../support/provider.js";

const has = (text) => expect.stringContaining(text);
const APPROVALS = { agent: { approvals: { commands: ["tee"] } } };

async function embedded() {
  const [provider, dataDir] = [await scriptedProvider(), newDataDir()];
  const config = join(folderWith({ "c.json": JSON.stringify(APPROVALS) }), "c.json");
  return { dataDir, env: { ...provider.env, ...envOf(dataDir), FUMEHOOD_CONFIG: config, FUMEHOOD_USER: "ann" } };
}

async function throughGateway() {
  const { gateway } = await startHosted(APPROVALS);
  const env = { FUMEHOOD_URL: gateway.url, FUMEHOOD_TOKEN: await gateway.token("acme"), FUMEHOOD_USER: "ann" };
  return { dataDir: gateway.dataDir, env: { ...env, ANTHROPIC_API_KEY: "", OPENAI_API_KEY: "" } };
}

describe.for([embedded, throughGateway].map((setUp) => [setUp.name, setUp]))("%s", ([, setUp]) => {
  test("the agent fixes a project, shows the diff, and applies it only when told to", async () => {
    const { env, dataDir } = await setUp();
    const dir = folderWith();
    sh(".", `cp -r examples/buggy-shop/. ${dir}`);
    const cart = () => readFileSync(`${dir}/src/shop/cart.py`, "utf8");
    const first = await cli(["agent", script(...SCRIPT), "--dir", dir, "--thread", "t", "--model", "openai:local"], {
      env,
    });
    expect(first).toMatchObject({ code: 0, stdout: has("Both are fixed.\n"), stderr: has("nothing was applied") });
    expect(first.stdout).toMatch(/\n-.*\+ discount.*\n\+.*- discount/);
    expect(first.stderr).toMatch(/> execute pytest -q.*1 failed.*exit code 1.*> edit_file.*All checks passed/s);
    expect(cart()).toContain("+ discount");

    const second = await cli(["agent", script(), "--dir", dir, "--thread", "t"], { env, input: "y\n" });
    expect([second.code, cart()]).toEqual([0, has("- discount")]);
    expect((await cli(["thread", "ls"], { env })).stdout).toMatch(/\nt +idle/);
    expect((await cli(["thread", "rm", "t"], { env })).code).toBe(0);
    expect((await resourcesOf(dataDir)).volumes).toEqual([]);
  });

  test("/undo takes back a message with its changes, and /diff shows what is left", async () => {
    const { env } = await setUp();
    const cwd = folderWith({ a: "pushed\n" });
    const add = (line) => script([execute(`echo ${line} >> a`)]);
    const lines = [
      add("one"),
      "/undo",
      "/diff",
      "/undo",
      add("two"),
      add("three"),
      add("four"),
      "/undo",
      "/undo",
      add("five"),
    ];
    const { code, stderr } = await cli(["agent", "--apply"], { env, cwd, input: `${lines.join("\n")}\n` });
    expect([code, readFileSync(`${cwd}/a`, "utf8")]).toEqual([0, "pushed\ntwo\nfive\n"]);
    expect(stderr).toMatch(/as they were before.*no changes to apply.*nothing to undo/s);
  });

  test("a conversation asks for approvals, keeps one that is not answered, and shows no control characters", async () => {
    const { env } = await setUp();
    const cwd = folderWith();
    const tee = (text) => [execute(`printf '${text}\\e[2J\\n' | tee -a a`)];
    const lines = [
      script(tee("one"), tee("two"), tee("three")),
      "what?",
      "a",
      "e",
      "echo edited >> a",
      "r",
      "No.",
      script(tee("four")),
    ];
    const first = await cli(["agent", "--thread", "t"], { env, cwd, input: `${lines.join("\n")}\n` });
    expect(first).toMatchObject({ code: 125, stderr: has("an approval is waiting; go on with --thread t") });

    const second = await cli(["agent", "--thread", "t", "--apply"], { env, cwd, input: "approve\n" });
    expect([second.code, readFileSync(`${cwd}/a`, "utf8")]).toEqual([0, "one\x1b[2J\nedited\nfour\x1b[2J\n"]);
    expect([first, second].flatMap(({ stdout, stderr }) => [stdout, stderr]).join()).not.toContain("\x1b");
  });

  test("Ctrl-C cancels the run, and after kill -9 the next command sees it through", async () => {
    const { env } = await setUp();
    const cwd = folderWith();
    async function stopped(signal, command) {
      const running = startCli(["agent", script([execute(command)], "Seen through."), "--thread", "t"], { env, cwd });
      await running.printed("\nstarted", "stderr");
      return running.kill(signal);
    }
    expect((await stopped("SIGINT", "echo started; sleep 1000; echo never >> a")).code).toBe(130);
    await stopped("SIGKILL", "echo once >> a; echo started; sleep 2");
    const resumed = await cli(["agent", "--thread", "t", "--apply"], { env, cwd });
    expect([resumed.stderr, readFileSync(`${cwd}/a`, "utf8")]).toEqual([has("pulled a"), "once\n"]);
  });

  test("memory is listed, shown, edited, put and removed, for one user", async () => {
    const { env } = await setUp();
    const cwd = folderWith({ "skill/SKILL.md": "a skill" });
    const memory = (line, more = {}) => cli(["memory", ...line.split(" ")], { env: { ...env, ...more }, cwd });
    await cli(["agent", script([write("/memories/profile.md", "Likes tabs.")])], { env, cwd });
    await memory("edit profile.md", { VISUAL: "sed -i s/tabs/spaces/" });
    await memory("put /skills/mine skill");
    const [shown, listed, others] = await Promise.all(
      ["cat /memories/profile.md", "ls", "cat profile.md --user bob"].map((line) => memory(line)),
    );
    expect([shown.stdout, listed.stdout]).toEqual([
      "Likes spaces.",
      expect.stringMatching(/profile.md +13 B.*\n\/skills\/mine\/SKILL.md/),
    ]);
    expect(others).toMatchObject({ code: 125, stderr: has("was not found") });
    await memory("rm profile.md");
    expect(JSON.parse((await memory("ls /memories --json")).stdout)).toEqual([]);
  });
});

test("with no key it says which variable to set, and makes nothing", async () => {
  const dataDir = newDataDir();
  const env = { ...envOf(dataDir), ANTHROPIC_API_KEY: "", OPENAI_API_KEY: "", OPENAI_BASE_URL: "", FUMEHOOD_MODEL: "" };
  const { code, stderr } = await cli(["agent", "fix it"], { env, cwd: folderWith() });
  expect([code, stderr]).toEqual([125, has("Set ANTHROPIC_API_KEY or OPENAI_API_KEY")]);
  expect(await resourcesOf(dataDir)).toEqual({ containers: [], volumes: [] });
});

import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { startNode } from "./support/child.js";
import { folderWith, removeInstance, resourcesOf, writeFiles } from "./support/fixtures.js";

function fumehood(args, { cwd = folderWith(), env = {}, stdin = "ignore", dataDir = folderWith() } = {}) {
  onTestFinished(() => removeInstance(dataDir));
  const options = { cwd, env: { FUMEHOOD_DATA_DIR: dataDir, ...env }, stdio: [stdin, "pipe", "pipe"] };
  return {
    ...startNode([resolve("dist/cli/main.js"), ...args], options),
    left: () => resourcesOf(dataDir),
  };
}
const NOTHING = { containers: [], volumes: [] };

describe("fumehood run", () => {
  test("pushes the current folder, passes on output and exit code, and cleans up", async () => {
    const cwd = folderWith({ a: "pushed\n", ".env": "KEY=1" });
    const cli = fumehood(["run", "--", "cat a; echo problem >&2; touch b; exit 3"], { cwd });
    const stderr = "fumehood: not copied in (it is untracked and may hold secrets): .env\nproblem\n";
    expect(await cli.ended).toMatchObject({ code: 3, stdout: "pushed\n", stderr });
    expect([readdirSync(cwd), await cli.left()]).toEqual([[".env", "a"], NOTHING]);
  });

  test("runs pytest and ruff on the example", async () => {
    const run = (...command) => fumehood(["run", "--dir", resolve("examples/buggy-shop"), "--", ...command]).ended;
    expect(await run("pytest", "-q")).toMatchObject({ code: 1, stdout: expect.stringContaining("1 failed, 3 passed") });
    expect(await run("ruff", "check")).toMatchObject({ code: 1, stdout: expect.stringContaining("Found 1 error") });
  });

  test("keeps each argument as it is", async () => {
    const words = ["two words", "it's", "$HOME", "*", "", "--pull", "a=b c", "x\ny"];
    const { stdout } = await fumehood([
      "run",
      "-e",
      "A=1=2",
      "--",
      "B=x y",
      "bash",
      "-c",
      'printf "%s|" "$A" "$B" "$@"',
      "-",
      ...words,
    ]).ended;
    expect(stdout).toBe(`1=2|x y|${words.join("|")}|`);
  });

  test("passes binary input and output through whole", async () => {
    const data = randomBytes(5_000_000);
    const cli = fumehood(["run", "--", "cat"], { stdin: "pipe" });
    cli.child.stdin.end(data);
    expect((await cli.ended).bytes.equals(data)).toBe(true);
  });

  test("ends with the command, even if its input stays open", async () => {
    expect((await fumehood(["run", "--", "true"], { stdin: "pipe" }).ended).code).toBe(0);
  });

  test("with --pull brings changes back, and rescues its side of a conflict", async () => {
    const cwd = folderWith({ a: "base", b: "base" });
    const cli = fumehood(["run", "--pull", "--", "echo -n box | tee a b $'\\e[2J'; read"], { cwd, stdin: "pipe" });
    await cli.printed("box");
    writeFiles(cwd, { b: "host" });
    cli.child.stdin.end("\n");
    const { code, stderr } = await cli.ended;
    const rescue = /versions are in (.*)/.exec(stderr)[1];
    onTestFinished(() => rmSync(rescue, { recursive: true }));
    expect([
      code,
      ...[join(cwd, "a"), join(cwd, "b"), join(rescue, "b")].map((file) => readFileSync(file, "utf8")),
    ]).toEqual([125, "box", "host", "box"]);
    expect(stderr).toContain("pulled \\x1b[2J, a\n");
  });

  test.for([
    ["SIGINT", 130],
    ["SIGTERM", 143],
  ])("streams output, and cleans up on %s", async ([signal, code]) => {
    const cli = fumehood(["run", "--", "echo started; sleep 1000"]);
    await cli.printed("started");
    expect([(await cli.kill(signal)).code, await cli.left()]).toEqual([code, NOTHING]);
  });

  test("cleans up when its reader goes away", async () => {
    const cli = fumehood(["run", "--", "yes"]);
    await cli.printed("y");
    cli.child.stdout.destroy();
    expect([(await cli.ended).code, await cli.left()]).toEqual([141, NOTHING]);
  });

  test("works several at once on a new data folder", async () => {
    const dataDir = folderWith();
    const runs = await Promise.all(
      [0, 1, 2, 3, 4, 5].map((n) => fumehood(["run", "--", `sleep 0.5; echo ${n}`], { dataDir }).ended),
    );
    expect(runs.map(({ stdout, stderr }) => stdout + stderr).join("")).toBe("0\n1\n2\n3\n4\n5\n");
  });

  test.for([
    [["--timeout", "0.2", "--", "sleep", "100"], 124, /was killed. Raise --timeout/],
    [["--memory-mb", "100", "--", "tail /dev/zero"], 137, /100 MB.*--memory-mb/],
    [["--memory-mb", "1", "--", "true"], 125, /--memory-mb.*64/],
    [["--", "kill -9 -1"], 125, /container was lost/],
    [["--", "nosuch", "x"], 127, /nosuch: command not found/],
    [["--dir", "missing", "--", "true"], 125, /'missing' was not found/],
    [["--timeout", "soon", "--", "true"], 125, /positive number/],
    [[], 125, /missing required argument/],
  ])("%j exits with %i and says why", async ([args, code, why]) => {
    expect(await fumehood(["run", ...args]).ended).toMatchObject({ code, stderr: expect.stringMatching(why) });
  });
});

describe("fumehood doctor", () => {
  test("tries a real sandbox", async () => {
    expect(await fumehood(["doctor"]).ended).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/ok +sandbox .*pytest.*ruff/),
    });
  });

  test("names the engine that is missing, and the remedy", async () => {
    const DOCKER_HOST = `unix://${folderWith()}/none.sock`;
    const { code, stdout } = await fumehood(["doctor"], { env: { DOCKER_HOST } }).ended;
    expect(code).toBe(1);
    expect(stdout).toMatch(new RegExp(`FAIL +engine .*${DOCKER_HOST}.*npm run setup`, "s"));
  });
});

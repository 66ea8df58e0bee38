import { existsSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { newDataDir, sh, writeFiles } from "../support/fixtures.js";
import { gitServer, makeCertificates, onLoopback, webServer } from "../support/servers.js";
import { withSnippets } from "./pages.js";
import { evaluationImage, reader } from "./reader.js";

/** The status of each line follows what it printed. */
const eachLine = (code) => code.replace(/^(?!#|api\(\))(\S.*)$/gm, '$1\necho "[$?]"');

const CASES = {
  "npx fumehood doctor": {
    async run(code) {
      const printed = await (await reader()).run("bash", ["-c", eachLine(code)]);
      expect(printed).toMatch(/1 failed, 3 passed.*\[1\].*\+ .*- discount.*\[0\].*ok +sandbox.*\[0\]/s);
    },
  },
  "--dir ./repo": {
    async run(code) {
      expect(await (await reader({ gateway: true })).run("bash", ["-ec", code])).toMatch(/^\+.*- discount/m);
    },
  },
  "fumehood restore": {
    async run(code) {
      const { run, gateway } = await reader({ gateway: true });
      await run("fumehood", ["push", "shop", "shop"]);
      const [from, to] = [`--data-dir ${gateway.dataDir}`, `--data-dir ${newDataDir()}`];
      const printed = await run("bash", ["-ec", code.replace("--data-dir D", from).replace("--data-dir NEW", to)]);
      expect(printed).toMatch(/restored the database and 1 sandbox\n/);
    },
  },
  "--image my-toolchain": {
    async run(code) {
      const { run, folder } = await reader();
      writeFiles(folder, { Makefile: "test:\n\t@ls /testbed\n" });
      const printed = await run("bash", ["-ec", code.replace(/my-\w+/g, await evaluationImage())]);
      expect(printed).toMatch(/^test_a.py\n.*1 passed/ms);
    },
  },
  "--allow packages.example.com": {
    async run(code) {
      const { run, folder } = await reader();
      const printed = await run("bash", ["-c", eachLine(code)], { cwd: `${folder}/shop` });
      expect(printed).toMatch(/Successfully installed.*1 failed, 3 passed.*\[1\]/s);
    },
  },
  "fumehood secret set": {
    async run(code) {
      const { run, folder } = await reader();
      const [tls, token] = [makeCertificates(), "a-made-up-token"];
      onTestFinished(tls.remove);
      sh(folder, "git init -q --bare team/private.git");
      const git = gitServer(folder, token);
      const answer = (request, response) =>
        request.url === "/api/user" ? response.end("ann") : git(request, response);
      using server = await webServer(answer, tls);
      writeFileSync(`${folder}/token.txt`, `${token}\n`);
      writeFileSync(`${folder}/config.json`, JSON.stringify({ egress: onLoopback(tls) }));
      const lines = code.replaceAll("git.example.com", server.host);
      expect(await run("bash", ["-ec", lines], { FUMEHOOD_CONFIG: "config.json" })).toMatch(/^ann.*Cloning/s);
      expect(server.requests.at(-1).authorization).toBe(`Bearer ${token}`);
    },
  },
  "api()": {
    async run(code) {
      const lines = (await (await reader({ gateway: true })).run("bash", ["-ec", code])).trim().split("\n");
      expect(lines.map((line) => (line.startsWith("{") ? JSON.parse(line) : line))).toMatchObject([
        { name: "shop" },
        {},
        "print(6 * 7)",
        { stdout: "42\n", exitCode: 0 },
        { stream: "stdout", text: "live\n" },
        { result: { ending: "exited" } },
        { stdout: "SHOUT\n" },
        {},
      ]);
    },
  },
  // These install or serve for good. The named suites do the same steps, on engines and clusters of their own.
  "npm run demo": { suite: "test/demo.test.ts" },
  "docker compose up": { suite: "test/install/compose.test.ts" },
  "helm install": { suite: "test/cluster/chart.test.ts" },
  "pip install ./python": { suite: "test/python.test.ts" },
};

const cases = withSnippets("sh", CASES);

test.for(cases.filter(({ run }) => run))("$title", ({ run, code }) => run(code));

test("the suites that stand for the other snippets exist", () => {
  expect(cases.filter(({ suite }) => suite && !existsSync(suite))).toEqual([]);
});

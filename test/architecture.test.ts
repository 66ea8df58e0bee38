import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { expect, test } from "vitest";
import { startScript } from "./support/child.js";

/** A part imports only from itself and from the rows below its own. */
const ORDER = [
  ["cli"],
  ["server"],
  ["agent"],
  ["index"],
  ["harness"],
  ["persistence"],
  ["host"],
  ["config"],
  ["backend"],
  ["console"],
  ["client"],
  ["sandboxes"],
  ["engine", "egress", "storage"],
  ["protocol", "package"],
];

const sources = (root) =>
  readdirSync(root, { recursive: true })
    .filter((name) => /\.tsx?$/.test(name))
    .map((name) => `${root}/${name}`);
const partOf = (file) => /^gateway\/(\w+)/.exec(file)?.[1] ?? file.split("/")[0];
const rank = (part) => ORDER.findIndex((row) => row.includes(part));

function localImports(root) {
  return sources(root).flatMap((file) =>
    [...readFileSync(file, "utf8").matchAll(/(?:from |import\(?\s*)"(\.[^"]*)"/g)].map(([, target]) => ({
      file,
      from: partOf(file),
      to: partOf(posix.join(posix.dirname(file), target)),
    })),
  );
}

test("imports follow the order of the layers", () => {
  const imports = localImports("gateway");
  expect(new Set(imports.flatMap(({ from, to }) => [from, to]))).toEqual(new Set(ORDER.flat()));
  expect(imports.filter(({ from, to }) => from !== to && rank(to) <= rank(from))).toEqual([]);
});

test("the executor imports only the protocol", () => {
  expect(new Set(localImports("sandbox-image").map(({ to }) => to))).toEqual(new Set(["sandbox-image", "protocol"]));
});

test("only config.ts reads the gateway's environment", () => {
  expect(sources("gateway").filter((file) => readFileSync(file, "utf8").includes("process.env"))).toEqual([
    "gateway/config.ts",
  ]);
});

async function packagesLoadedBy(entry) {
  const { code, stdout, stderr } = await startScript(`import { registerHooks } from "node:module";
    registerHooks({ resolve(specifier, context, next) { console.log(specifier); return next(specifier, context); } });
    await import("${entry}");`).ended;
  expect(code, stderr).toBe(0);
  return new Set(stdout.split("\n").filter((specifier) => /^(?!node:(?!sqlite)|fumehood)[@\w]/.test(specifier)));
}

test("fumehood/client loads no dockerode, SQLite or deepagents", async () => {
  expect(await packagesLoadedBy("fumehood/client")).toEqual(new Set(["zod"]));
});

test("the gateway loads the agent's libraries and MCP's only when they are used", async () => {
  const loaded = await packagesLoadedBy("./dist/server/gateway.js");
  expect([...loaded].filter((name) => /^(fastify|deepagents|@langchain|@modelcontext)/.test(name))).toEqual([
    "fastify",
  ]);
});

test("fumehood loads the engine and the database only on open()", async () => {
  const loaded = await packagesLoadedBy("fumehood");
  expect(["deepagents", "dockerode", "node:sqlite"].filter((name) => loaded.has(name))).toEqual(["deepagents"]);
});

// The ways in. Given a step and its sandbox, each returns a function that takes the step, or nothing if it cannot.
import { strict as assert } from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { CLI } from "../../../examples/demo/serve.js";
import { TOOLS } from "../../../gateway/server/mcp/tools.js";
import { INPUT_LENGTH, ROUTES } from "../../../gateway/server/rest/routes.js";
import { startPythonBench } from "../../support/python.js";
import { scratch } from "../harness.js";

export async function run(program, words, { env = {}, input = undefined, cwd = scratch } = {}) {
  const stdio = [input ? "pipe" : "ignore", "pipe", "pipe"];
  const child = spawn(program, words, { cwd, env: { ...process.env, ...env }, stdio });
  child.stdin?.end(input);
  const [[code], stdout, stderr] = await Promise.all([
    once(child, "close"),
    buffer(child.stdout),
    buffer(child.stderr),
  ]);
  assert.equal(code, 0, String(stderr));
  return stdout;
}

export function library({ library: composed, call: [operation, input] = [], body }, box) {
  if (composed || !operation) return composed;
  const isData = ROUTES.find(({ name }) => name === operation).operation.data;
  return async () => {
    const pieces = [];
    const sink = isData && ((bytes) => pieces.push(bytes));
    const output = await box.dispatch(operation, input, { body: body && [body], sink });
    return isData ? Buffer.concat(pieces) : output;
  };
}

export const rest =
  ({ url, token }) =>
  ({ call: [operation, input] = [], body }, box) => {
    const { method, path } = ROUTES.find(({ name }) => name === operation) ?? {};
    if (!path) return undefined;
    const json = Buffer.from(JSON.stringify(input));
    const query = method === "GET" ? `?${new URLSearchParams(input)}` : "";
    const headers = { authorization: `Bearer ${token}`, ...(body && { [INPUT_LENGTH]: `${json.length}` }) };
    const request = { method, headers, body: query ? undefined : Buffer.concat([json, body ?? Buffer.of()]) };
    return async () => {
      const response = await fetch(url + path.replace("{sandbox}", box.id) + query, request);
      const answer = Buffer.from(await response.arrayBuffer());
      assert.equal(response.status, 200, String(answer.subarray(0, 500)));
      return answer;
    };
  };

export const cli =
  ({ url, token }) =>
  ({ cli: words, body, stdin }) =>
    words &&
    (() =>
      run(process.execPath, [CLI, ...words], {
        env: { FUMEHOOD_URL: url, FUMEHOOD_TOKEN: token },
        input: body ?? stdin,
      }));

export async function mcp({ url, token }, stack) {
  const client = stack.adopt(new Client({ name: "bench", version: "1" }), (opened) => opened.close());
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));
  return ({ call: [operation, input] = [], body }, box) => {
    const { name, inputSchema } = TOOLS.all.find((tool) => tool.operation === operation) ?? {};
    if (!name) return undefined;
    const given = {
      ...input,
      ...("sandbox" in inputSchema.shape && { sandbox: box.id }),
      ...(body && { [operation === "exec" ? "stdin" : "content"]: String(body) }),
    };
    return async () => {
      const { isError, content } = await client.callTool({ name, arguments: given });
      assert.ok(!isError, content[0].text);
      return content[0].text;
    };
  };
}

/** Python times itself, which leaves out the way from here to there. */
export async function python(gateway, stack) {
  const { ask } = stack.use(await startPythonBench(["one_call.py"], gateway));
  const asText = (files) => Object.entries(files).map(([path, content]) => [path, String(content)]);
  return ({ python: [method, ...given] = [] }, box) => {
    if (!method) return undefined;
    const file = `${scratch}/python-call.json`;
    writeFileSync(file, JSON.stringify([box.name, method, method === "upload_files" ? [asText(given[0])] : given]));
    return () => ask(file);
  };
}

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { SCRIPT } from "../examples/demo/model.js";
import { startNode } from "./support/child.js";
import { newDataDir, resourcesOf } from "./support/fixtures.js";

const NO_MODEL = {
  ANTHROPIC_API_KEY: "",
  ANTHROPIC_AUTH_TOKEN: "",
  OPENAI_API_KEY: "",
  FUMEHOOD_MODEL: "",
  LANGSMITH_TRACING: "false",
};

async function demo(env = {}) {
  const dataDir = newDataDir();
  const run = await startNode(["--import", "tsx", "examples/demo/main.ts"], {
    env: { ...NO_MODEL, ...env, FUMEHOOD_DATA_DIR: dataDir },
  }).ended;
  expect(await resourcesOf(`${dataDir}/demo`)).toEqual({ containers: [], volumes: [] });
  return run;
}

/** Speaks each provider's wire format, and follows a script. */
async function provider(script) {
  let turns = 0;
  const server = createServer(async (request, response) => {
    const { model } = await json(request);
    const turn = script[turns++];
    const [name, input] = typeof turn === "string" ? [] : turn[0];
    const id = `call_${turns}`;
    const anthropic = {
      type: "message",
      role: "assistant",
      content: [name ? { type: "tool_use", id, name, input } : { type: "text", text: turn }],
      usage: { input_tokens: 1, output_tokens: 1 },
    };
    const call = { type: "function_call", call_id: id, name, arguments: JSON.stringify(input) };
    const answer = {
      type: "message",
      role: "assistant",
      content: [{ type: "output_text", text: turn, annotations: [] }],
    };
    const openai = { object: "response", status: "completed", output: [name ? call : answer] };
    response.setHeader("content-type", "application/json");
    response.end(
      JSON.stringify({ id: `reply_${turns}`, model, ...(request.url.includes("/messages") ? anthropic : openai) }),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

const STORY =
  /token for the gateway.*1 failed, 3 passed.*F401.*Killed the sandbox's container.*4 passed.*container was lost.*All checks passed.*\nGreen/s;

test("with no key, a scripted model gets the shop green across a crash", async () => {
  const { code, stdout } = await demo();
  expect([code, stdout]).toEqual([0, expect.stringContaining("Model: a scripted one")]);
  expect(stdout).toMatch(STORY);
  expect(stdout.match(/container was lost/g)).toHaveLength(1);
});

test.for(["ANTHROPIC", "OPENAI"])("with an %s key, the provider's real client is used", async (name) => {
  const { code, stdout, stderr } = await demo({
    [`${name}_API_KEY`]: "made-up",
    [`${name}_BASE_URL`]: await provider(SCRIPT),
  });
  expect([code, stderr, stdout]).toEqual([0, "", expect.stringContaining(`Model: ${name.toLowerCase()}:`)]);
  expect(stdout).toMatch(STORY);
});

test("a model that only claims success does not make it green", async () => {
  const { code, stdout } = await demo({
    ANTHROPIC_API_KEY: "made-up",
    ANTHROPIC_BASE_URL: await provider(["All fixed."]),
  });
  expect([code, stdout]).toEqual([1, expect.stringContaining("Still red")]);
});

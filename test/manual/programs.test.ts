import { writeFileSync } from "node:fs";
import { beforeAll, describe, expect, test } from "vitest";
import { isInstalled } from "../../scripts/apt.js";
import { requires } from "../support/fixtures.js";
import { INTERPRETER, installPython, inVenv } from "../support/python.js";
import { withSnippets } from "./pages.js";
import { evaluationImage, reader } from "./reader.js";

/** What a page takes for granted, for a snippet that has no imports of its own. It may declare any of them again. */
const GIVEN = `
  import { CompositeBackend, createDeepAgent, StateBackend, StoreBackend } from "deepagents";
  import { InMemoryStore } from "@langchain/langgraph";
  import { createSandboxAgent, Fumehood, RoutedBackend, SandboxBackend, SqlCheckpointer, SqlStore } from "fumehood";
  await using hood = await Fumehood.open({ pool: { size: 0 } });
  const box = await hood.sandbox();
  await box.push("shop");
  const [model, store, userId, namespace, options] = ["anthropic:claude-sonnet-4-6", new InMemoryStore(), "ann", ["ann"], {}];
  const dataDir = process.env.FUMEHOOD_DATA_DIR;
  const ask = async (agent, ...calls) => {
    const messages = [{ role: "user", content: JSON.stringify(calls.map((call) => [call])) }];
    const state = await agent.invoke({ messages }, { configurable: { thread_id: "1" } });
    return state.messages.findLast(({ type }) => type === "tool").text;
  };
  const share = [["write_file", { file_path: "/workspace/a", content: "shared" }], ["execute", { command: "cat a" }]];`;
const CART = '(await import("node:fs")).readFileSync("shop/src/shop/cart.py", "utf8")';
const ROUTED = { after: "await ask(createDeepAgent({ model, store, backend }), ...share)", prints: /^shared/ };

/** `after` is printed after the snippet, where `last` is the value of its last line. */
const JAVASCRIPT = {
  "Make pytest and ruff pass.": { after: CART, prints: /- discount/ },
  "console.log(run.ending, run.exitCode)": { prints: /1 failed, 3 passed.*exited 1/s },
  "client.runs.stream": { gateway: true, prints: /^metadata.*^custom.*^end/ms },
  "sandboxFor(config)).diff()": { prints: /^\+.*- discount/m },
  "new SqlStore({ dataDir })": {
    after:
      '(await store.put(["a"], "b", { c: 1 }), [(await store.get(["a"], "b")).value, await checkpointer.getTuple({})])',
    prints: /\[ { c: 1 }, undefined \]/,
  },
  "new SandboxBackend(box, options)": { after: '(await last.execute("ls")).output', prints: /pyproject.toml/ },
  "new RoutedBackend(": ROUTED,
  "new CompositeBackend(": ROUTED,
  '"/shared/": false': { after: 'await ask(last, ["ls", { path: "/" }])', prints: /^(?!.*shared).*\/skills\//s },
  "fumehood/client": { gateway: true, after: "[box.name, await hood.close()]", prints: /'shop'/ },
  "my-evaluation": { image: true, after: '(await box.exec("pytest -q")).stdout', prints: /1 passed/ },
  "box.setNetwork": { after: "(await box.info()).network", prints: /allow: \[\]/ },
  "memoryMb: 512": { after: "(await box.info()).limits", prints: /memoryMb: 512/ },
  'cwd: "tests"': { after: "run.stdout", prints: /1 failed, 3 passed/ },
  "box.forward(": { after: "await (await fetch(url)).text().finally(close)", prints: /pyproject.toml/ },
  "box.fork(": {
    after: '[files, (await attempt.exec("ruff check")).exitCode, (await copy.exec("ruff check")).exitCode]',
    prints: /receipt.py.*modified.*\b1,\s+1\b/s,
  },
  lookUpOrder: { isModule: true },
};

describe("JavaScript", () => {
  const cases = withSnippets("js", JAVASCRIPT);

  test.for(cases.filter(({ isModule }) => !isModule))("$title", async ({ code, after, prints, image, gateway }) => {
    const { folder, run } = await reader({ gateway });
    const snippet = image ? code.replace("my-evaluation", await evaluationImage()) : code;
    const named = /\blast\b/.test(after) ? snippet.replace(/.+\n$/, "const last = $&") : snippet;
    const program = `${named}\n${after ? `console.log(${after});` : ""}`;
    writeFileSync(`${folder}/app.js`, code.startsWith("import") ? program : `${GIVEN}\n{\n${program}\n}`);
    expect(await run(process.execPath, ["app.js"])).toMatch(prints);
  });

  test.for(cases.filter(({ isModule }) => isModule))("$title", async ({ code }) => {
    const { folder, run, provider } = await reader();
    const tool = `import { tool } from "langchain";
      const lookUpOrder = tool(() => "shipped", { name: "look_up", description: "Finds an order.", schema: { type: "object", properties: {} } });`;
    writeFileSync(`${folder}/my-agent.js`, `${tool}\n${code}`);
    const task = JSON.stringify([[["look_up", {}]]]);
    await run("fumehood", ["agent", task, "--dir", "shop", "--agent", "my-agent.js"]);
    expect(JSON.stringify(provider.requests.at(-1).messages)).toContain("shipped");
  });
});

const GIVEN_IN_PYTHON = `
import subprocess
from deepagents import create_deep_agent
from deepagents.backends import StateBackend, StoreBackend
from langgraph.store.memory import InMemoryStore
from fumehood import Fumehood, RoutedBackend, SandboxBackend
hood, model, store, user_id, options = Fumehood(), "anthropic:claude-sonnet-4-6", InMemoryStore(), "ann", {}
box = hood.sandbox()
`;

const PYTHON = {
  "Make add.py add.": { prints: /^b'print\(40 \+ 2\)'\n$/ },
  "SandboxBackend(box, **options)": {
    after: 'SandboxBackend(box, **options).execute("echo $((6 * 7))")',
    prints: /42/,
  },
  "RoutedBackend(": {
    after:
      'create_deep_agent(model, store=store, backend=backend).invoke({"messages": "Go."}, {"configurable": {"thread_id": "1"}})',
    prints: /sed: can.*t read add.py/,
  },
  "input().upper()": { prints: /^HELLO\n/ },
  "subprocess.run(": { after: 'SandboxBackend(box, setup=setup).execute("pytest -q")', prints: /1 failed, 3 passed/ },
};

describe("Python", () => {
  beforeAll(() => isInstalled(INTERPRETER) && installPython(), 300_000);

  test.for(withSnippets("python", PYTHON))("$title", async ({ code, after, prints }, { skip }) => {
    requires(isInstalled(INTERPRETER), INTERPRETER, skip);
    const { run } = await reader({ gateway: true });
    const program = [code.startsWith("from") ? "" : GIVEN_IN_PYTHON, code, after ? `print(${after})` : ""].join("\n");
    expect(await run(inVenv("python"), ["-c", program])).toMatch(prints);
  });
});

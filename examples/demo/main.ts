// A deep agent repairs examples/buggy-shop through a gateway, and has its container killed half way.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { ToolMessage } from "@langchain/core/messages";
import { createDeepAgent } from "deepagents";
import { Fumehood, type Sandbox, SandboxBackend } from "fumehood";
import { createMiddleware } from "langchain";
import { printable } from "../../gateway/cli/output.js";
import { loadConfig } from "../../gateway/config.js";
import { DockerClient } from "../../gateway/engine/docker/client.js";
import { chooseModel } from "./model.js";
import { CLI, serve } from "./serve.js";

const SHOP = fileURLToPath(new URL("../buggy-shop", import.meta.url));
const TASK = "Run pytest and ruff check, fix the source until both pass, and leave the tests as they are.";

const show = (text: string): void =>
  console.log(
    text
      .trim()
      .split("\n")
      .map((line) => `    ${printable(line)}`)
      .join("\n"),
  );

async function killContainer(box: Sandbox): Promise<void> {
  const containerId = (await box.info()).containerId as string;
  const { api } = await DockerClient.find(loadConfig().endpoints);
  await api.getContainer(containerId).remove({ force: true });
  console.log(`\n*** Killed the sandbox's container, ${containerId.slice(0, 12)} ***`);
}

async function demo(): Promise<boolean> {
  const { model, description } = chooseModel(process.env);
  console.log(`\nModel: ${description}\nTask:  ${TASK}`);

  const dataDir = join(loadConfig().dataDir, "demo");
  await using gateway = await serve(dataDir);
  const create = [CLI, "token", "create", "--tenant", "demo", "--data-dir", dataDir];
  const token = execFileSync(process.execPath, create, { encoding: "utf8" });
  console.log(`The agent holds only a token for the gateway at ${gateway.url}.`);

  await using hood = await Fumehood.connect({ url: gateway.url, token });
  const backend = new SandboxBackend(hood, { fresh: true, setup: (box) => box.push(SHOP) });
  const config = { configurable: { thread_id: "demo" }, recursionLimit: 200 };
  await using box = await backend.sandboxFor(config);

  let calls = 0;
  let killed = false;
  const narrateAndKill = createMiddleware({
    name: "NarrateAndKill",
    async wrapToolCall(request, handler) {
      const result = await handler(request);
      const { name, args } = request.toolCall;
      console.log(`\n> ${name} ${printable(String(args.command ?? args.file_path ?? args.pattern ?? ""))}`);
      if (ToolMessage.isInstance(result)) show(result.text);
      // After the first edit. A model that edits through the shell gets it a little later.
      if (!killed && (name === "edit_file" || ++calls > 5)) {
        killed = true;
        await killContainer(box);
      }
      return result;
    },
  });

  const agent = createDeepAgent({ model, backend, systemPrompt: backend.systemPrompt, middleware: [narrateAndKill] });
  const { messages } = await agent.invoke({ messages: [{ role: "user", content: TASK }] }, config);
  console.log("\nThe agent says:");
  show(messages.at(-1)?.text ?? "");

  console.log("\nChecking its work:");
  const check = await box.exec("pytest -q && ruff check", { mergeOutput: true });
  show(check.stdout);
  const green = check.exitCode === 0;
  console.log(green ? `\nGreen${killed ? ", though the container was killed on the way" : ""}.` : "\nStill red.");
  return green;
}

const green = await demo().catch((error: Error) => console.error(`\nThe demo failed: ${error.message}`));
process.exitCode = green ? 0 : 1;

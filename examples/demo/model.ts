import { ScriptedModel, type Turn } from "./scripted-model.js";

const CART = "/workspace/src/shop/cart.py";
const RECEIPT = "/workspace/src/shop/receipt.py";

export const SCRIPT: Turn[] = [
  [["execute", { command: "pytest -q --tb=line" }]],
  [["execute", { command: "ruff check --output-format=concise" }]],
  [["grep", { pattern: "discount", path: "/workspace/src" }]],
  [["edit_file", { file_path: CART, old_string: "subtotal() + discount", new_string: "subtotal() - discount" }]],
  [["execute", { command: "pytest -q" }]],
  [["edit_file", { file_path: RECEIPT, old_string: "import os\n\n", new_string: "" }]],
  [["execute", { command: "ruff check" }]],
  "The discount was added instead of subtracted, and receipt.py had an unused import. Both are fixed.",
];

/** A real model if there is a key for one. The key stays in this process. */
export function chooseModel(env: NodeJS.ProcessEnv): { model: string | ScriptedModel; description: string } {
  const forKey = env.ANTHROPIC_API_KEY
    ? "anthropic:claude-sonnet-4-6"
    : env.OPENAI_API_KEY
      ? "openai:gpt-5"
      : undefined;
  const model = env.FUMEHOOD_MODEL || forKey;
  if (model) return { model, description: `${model}, a real model` };
  const description = "a scripted one (set ANTHROPIC_API_KEY or OPENAI_API_KEY for a real model)";
  return { model: new ScriptedModel(SCRIPT), description };
}

import type { BaseLanguageModel } from "@langchain/core/language_models/base";
import { ConfigurableModel } from "langchain/chat_models/universal";
import { modelEnvironment } from "../config.js";
import { FumehoodError } from "../protocol/errors.js";

const DEFAULTS = { anthropic: "anthropic:claude-sonnet-4-6", openai: "openai:gpt-5" };

const problem = (reason: string, hint: string): FumehoodError =>
  new FumehoodError("model_unavailable", reason, { hint });

/** The problem is returned and not thrown, since threads can be read without a model. */
export function chooseModel(given?: string | BaseLanguageModel): {
  model: string | BaseLanguageModel;
  problem?: FumehoodError;
} {
  if (typeof given === "object") return { model: given };
  const { model: preferred, hasAnthropicKey, hasOpenAiKey, openAiUrl } = modelEnvironment();
  const model = given ?? preferred ?? (hasOpenAiKey && !hasAnthropicKey ? DEFAULTS.openai : DEFAULTS.anthropic);
  const [, provider, name] = /^([^:]+):(.+)$/s.exec(model) ?? [];
  const where = "where the agent runs";

  if (provider === "openai" && openAiUrl) {
    // LangChain would use the Responses API, which few compatible servers have. Local ones need no key.
    const defaultConfig = {
      model: name,
      modelProvider: provider,
      useResponsesApi: false,
      ...(!hasOpenAiKey && { apiKey: "none" }),
    };
    return { model: new ConfigurableModel({ defaultConfig }) };
  }
  if (!given && !preferred && !hasAnthropicKey && !hasOpenAiKey) {
    const hint = openAiUrl
      ? "Name the model at OPENAI_BASE_URL with --model openai:NAME or FUMEHOOD_MODEL."
      : `Set ANTHROPIC_API_KEY or OPENAI_API_KEY ${where}, or OPENAI_BASE_URL for a local model.`;
    return { model, problem: problem("There is no model to use.", hint) };
  }
  const lacksKey = (provider === "anthropic" && !hasAnthropicKey) || (provider === "openai" && !hasOpenAiKey);
  if (!lacksKey) return { model };
  return {
    model,
    problem: problem(`There is no key for ${model}.`, `Set ${provider.toUpperCase()}_API_KEY ${where}.`),
  };
}

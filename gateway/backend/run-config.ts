import { getConfig } from "@langchain/langgraph";
import type { RunConfig } from "./run-identity.js";

// Those are apart so that the gateway can answer Python's backend without loading LangGraph.
export * from "./run-identity.js";

/** The config of the run that is calling. Outside a run it is empty. */
export function currentConfig(): RunConfig {
  return getConfig() ?? {};
}

import { Fumehood as Client } from "./client/fumehood.js";
import type { OpenOptions } from "./config.js";

export { RoutedBackend } from "./backend/routed-backend.js";
export { SandboxBackend, type SandboxBackendOptions } from "./backend/sandbox-backend.js";
export * from "./client/index.js";
export { createSandboxAgent, type SandboxAgent, type SandboxAgentOptions } from "./harness/sandbox-agent.js";
export { type CheckpointerOptions, SqlCheckpointer } from "./persistence/checkpointer.js";
export { SqlStore } from "./persistence/store.js";
export type { OpenOptions };

export class Fumehood extends Client {
  /** Runs the gateway inside this process. It finds a Docker engine, and builds the sandbox image if need be. */
  static async open(options?: OpenOptions): Promise<Fumehood> {
    const { openEmbedded } = await import("./host.js");
    return new Fumehood(await openEmbedded(options));
  }
}

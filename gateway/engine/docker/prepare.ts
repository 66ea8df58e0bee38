import { FumehoodError } from "../../protocol/errors.js";
import type { Check } from "../engine.js";
import { DockerClient } from "./client.js";
import type { Endpoint } from "./endpoints.js";
import type { ImageSettings } from "./foreign-images.js";
import { type BuildNetwork, ensureDefaultImage } from "./image.js";

export interface DockerSettings extends Omit<ImageSettings, "defaultImage"> {
  endpoints: Endpoint[];
  buildNetwork: BuildNetwork;
}

/** Finds the engine, and sees to it that the default image is there. Other images get their tools from it. */
export async function prepareEngine(settings: DockerSettings): Promise<{ client: DockerClient; image: string }> {
  const client = await DockerClient.find(settings.endpoints);
  return { client, image: await ensureDefaultImage(client, settings.buildNetwork, settings.onProgress) };
}

export async function diagnoseDocker(settings: DockerSettings, check: Check): Promise<void> {
  const find = (): Promise<DockerClient> =>
    DockerClient.find(settings.endpoints).catch((error: FumehoodError) => {
      if (!error.hint?.includes("fumehood doctor")) throw error;
      throw new FumehoodError(error.code, error.reason, {
        hint: "Start Docker, or correct DOCKER_HOST. In a checkout, `npm run setup` starts an engine or says what to install.",
      });
    });
  const client = await check("engine", find, ({ url }) => url);
  await check("limits", () => enforcedLimits(client), String);
  await check("image", () => ensureDefaultImage(client, settings.buildNetwork, settings.onProgress), String);
}

async function enforcedLimits(client: DockerClient): Promise<string> {
  const info = await client.call("describe itself", () => client.api.info());
  const missing = ["MemoryLimit", "CpuCfsQuota", "PidsLimit"].filter((feature) => !info[feature]);
  if (missing.length > 0) {
    throw new FumehoodError("engine_failed", `The engine cannot enforce ${missing.join(", ")}.`, {
      hint: "Enable these cgroup controllers. Rootless Docker needs cgroup v2 with delegation.",
    });
  }
  return `memory, processor and processes (Docker ${info.ServerVersion}, cgroup v${info.CgroupVersion})`;
}

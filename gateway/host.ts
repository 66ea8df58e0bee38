import { join } from "node:path";
import type { Link } from "./client/fumehood.js";
import { type Config, loadConfig, type OpenOptions } from "./config.js";
import { DockerClient } from "./engine/docker/client.js";
import { DockerEngine } from "./engine/docker/docker-engine.js";
import { ensureDefaultImage } from "./engine/docker/image.js";
import { Dispatcher } from "./sandboxes/dispatch.js";
import { Journal } from "./sandboxes/journal.js";
import { Registry } from "./sandboxes/registry.js";
import { BaselineTable } from "./storage/baseline-table.js";
import { JournalTable } from "./storage/journal-table.js";
import { SandboxTable } from "./storage/sandbox-table.js";
import { openSqlite } from "./storage/sqlite.js";

/** The caller of an embedded Fumehood. */
const LOCAL = { tenant: "local", owner: "" };

/** Finds the engine, and sees to it that the image is there. */
export async function prepareEngine(config: Config): Promise<{ client: DockerClient; image: string }> {
  const client = await DockerClient.find(config.endpoints);
  return { client, image: config.image ?? (await ensureDefaultImage(client, config.buildNetwork, config.onProgress)) };
}

/** Wires up a gateway inside this process. */
export async function openHost(options?: OpenOptions): Promise<Link> {
  const config = loadConfig(options);
  const { client, image } = await prepareEngine(config);
  const { database, instanceId } = openSqlite(join(config.dataDir, "fumehood.db"));
  const journal = new Journal(new JournalTable(database));
  const engine = new DockerEngine(client, instanceId);
  const registry = new Registry({ settings: { ...config, image }, engine, table: new SandboxTable(database), journal });
  const dispatcher = new Dispatcher(registry, new BaselineTable(database));

  const close = async (): Promise<void> => {
    await dispatcher.close();
    client.close();
    await database.close();
  };
  await registry.start().catch(async (error) => {
    await close();
    throw error;
  });
  return { dispatch: (operation, input, options) => dispatcher.dispatch(LOCAL, operation, input, options), close };
}

import { join } from "node:path";
import { Fumehood } from "../client/fumehood.js";
import { loadConfig, type OpenOptions } from "../config.js";
import { openHost } from "../host.js";

/** For one throwaway sandbox. It has its own database, so that it never adopts an application's containers. */
export async function openTemporaryHood(options: OpenOptions = {}): Promise<Fumehood> {
  return new Fumehood(await openHost({ ...options, dataDir: join(loadConfig().dataDir, "cli"), pool: { size: 0 } }));
}

// Sees to it that there is a Docker engine and that it has the sandbox image.
import { dirname } from "node:path";
import { loadConfig } from "../gateway/config.js";
import { DockerClient } from "../gateway/engine/docker/client.js";
import { PRIVATE_ENGINE_SOCKET } from "../gateway/engine/docker/endpoints.js";
import { prepareEngine } from "../gateway/engine/docker/prepare.js";
import { FumehoodError } from "../gateway/protocol/errors.js";
import { canInstall, install, isInstalled } from "./apt.js";
import { startPrivateEngine } from "./private-engine.js";

const PRIVATE_ENGINE = { data: "/var/lib/fumehood/engine", run: dirname(PRIVATE_ENGINE_SOCKET) };
const WHAT_TO_INSTALL = `Fumehood needs a Docker engine. Install one, start it, and run this again:
  macOS, Windows   Docker Desktop: https://docs.docker.com/desktop/
  Debian, Ubuntu   sudo apt-get install docker.io && sudo usermod -aG docker $USER, then log in again
  other Linux      https://docs.docker.com/engine/install/`;

async function main(): Promise<void> {
  const config = loadConfig();
  const find = (): Promise<DockerClient> => DockerClient.find(config.endpoints);
  await find().catch(async (error: FumehoodError) => {
    // An engine that the user chose is never replaced by ours.
    if (!config.endpoints.some(({ url }) => url.endsWith(PRIVATE_ENGINE_SOCKET))) throw error;
    if (!canInstall) throw new Error(`${error.message}\n\n${WHAT_TO_INSTALL}`);
    console.error("No Docker engine is running.");
    install("dockerd", "docker.io");
    // Under systemd the package starts the machine's own engine.
    await find().catch(async () => {
      const url = await startPrivateEngine(PRIVATE_ENGINE);
      console.error(`Started a private Docker engine at ${url}, with its data in ${PRIVATE_ENGINE.data}.`);
      console.error(`Fumehood finds it by itself. To stop it: kill $(cat ${PRIVATE_ENGINE.run}/pid)`);
    });
  });

  const { client, image } = await prepareEngine(config).catch((error) => {
    if (!FumehoodError.isInstance(error, "image_unavailable") || !canInstall || isInstalled("mmdebstrap")) throw error;
    install("mmdebstrap", "mmdebstrap");
    return prepareEngine(config);
  });
  console.error(`Ready: the image ${image} on the engine at ${client.url}.`);
}

await main().catch((error: Error) => {
  console.error(error.message);
  process.exit(1);
});

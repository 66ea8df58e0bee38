import { execFileSync } from "node:child_process";
import { buffer } from "node:stream/consumers";
import { loadConfig } from "../../gateway/config.js";
import { build } from "../../gateway/engine/docker/image-api.js";
import { prepareEngine } from "../../gateway/engine/docker/prepare.js";
import { canInstall, isInstalled } from "../../scripts/apt.js";

/** From the sandbox image's Debian, since the host's own may be too old. It is one static program. */
async function installRunsc(client, image) {
  console.error("Installing gVisor as /usr/local/bin/runsc...");
  const steps = `FROM ${image}\nUSER root\nRUN cd /tmp && apt-get update && apt-get download runsc && dpkg -x runsc*.deb .`;
  const [tag, files] = ["fumehood-test:runsc", [{ name: "Dockerfile", content: Buffer.from(steps) }]];
  await build(client, { tag, dockerfile: "Dockerfile", files, args: {} }, () => {});
  const container = await client.api.createContainer({ Image: tag, Cmd: ["true"] });
  const archive = await buffer(await container.getArchive({ path: "/tmp/usr/bin/runsc" }));
  await container.remove();
  execFileSync("tar", ["xC", "/usr/local/bin"], { input: archive });
}

/** For vitest. */
export default async function setup() {
  const { client, image } = await prepareEngine(loadConfig());
  const { Runtimes } = await client.api.info();
  if (!Runtimes.runsc) throw new Error("These tests need gVisor among the engine's runtimes: see docs/images.md.");
  if (canInstall && !isInstalled("runsc")) await installRunsc(client, image);
  client.close();
}

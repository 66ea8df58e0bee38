import { dirname } from "node:path";
import { loadConfig } from "../../gateway/config.js";
import { obtain } from "../../gateway/engine/docker/image.js";
import { engine, folderWith, sh } from "./fixtures.js";

const BUILD = `DOCKER_HOST=${engine.url} docker build -q --network host`;

/** The official image, or where no registry can be reached, Debian with this machine's Node, npm and CA. */
async function nodeImage() {
  const official = "node:26-trixie-slim";
  if ((await obtain(engine, "NODE_IMAGE", official, () => {})) === official) return official;
  const context = folderWith({
    Dockerfile: `FROM ${await obtain(engine, "BASE_IMAGE", "python:3.15-slim-trixie", () => {})}
      RUN rm -r /usr/local/bin && apt-get update && apt-get install -y libatomic1
      COPY local /usr/local
      ENV NODE_EXTRA_CA_CERTS=/usr/local/ca.pem`,
  });
  const parts = "bin/node bin/npm lib/node_modules/npm";
  sh(context, `mkdir local; tar -cC ${dirname(dirname(process.execPath))} ${parts} | tar -xC local`);
  sh(context, `cp ${loadConfig().buildNetwork.caFile ?? "/dev/null"} local/ca.pem`);
  return sh(context, `${BUILD} .`).trim();
}

export async function buildGatewayImage(tag: string) {
  sh(".", `${BUILD} -f Dockerfile.gateway --build-arg NODE_IMAGE=${await nodeImage()} -t ${tag} .`);
}

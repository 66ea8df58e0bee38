import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join, relative, sep } from "node:path";
import { PACKAGE_ROOT } from "../../package.js";
import { FumehoodError } from "../../protocol/errors.js";
import type { DockerClient } from "./client.js";
import { type BuildFile, build, hasImage, type Progress, pull } from "./image-api.js";
import { buildStandIn } from "./stand-ins.js";

const DOCKERFILE = "Dockerfile.sandbox";

/** What a build needs to get through a corporate network. None of it stays in the image. */
export interface BuildNetwork {
  /** Proxy variables and PIP_INDEX_URL. */
  args: Record<string, string>;
  caFile?: string;
}

function imageSources(): BuildFile[] {
  const rootfs = readdirSync(join(PACKAGE_ROOT, "sandbox-image/rootfs"), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(PACKAGE_ROOT, join(entry.parentPath, entry.name)).replaceAll(sep, "/"));
  const lists = ["sandbox-image/python-tools.txt", "sandbox-image/build-backends.txt"];
  return [DOCKERFILE, "dist/executor.cjs", ...lists, ...rootfs.sort()].map((name) => ({
    name,
    content: readFileSync(join(PACKAGE_ROOT, name)),
  }));
}

/** Named after its content, so that a change is never run from a stale image. */
export function defaultImageTag(sources = imageSources()): string {
  const hash = createHash("sha256");
  for (const { name, content } of sources) hash.update(`${name}\0${content.length}\0`).update(content);
  return `fumehood-sandbox:${hash.digest("hex").slice(0, 16)}`;
}

/** Builds the default image unless the engine has it, and returns its tag. */
export async function ensureDefaultImage(
  client: DockerClient,
  network: BuildNetwork,
  report: Progress,
): Promise<string> {
  const sources = imageSources();
  const tag = defaultImageTag(sources);
  if (await hasImage(client, tag)) return tag;

  report(`Building the sandbox image ${tag}. The first build takes a minute or two.`);
  const args = { ...network.args };
  for (const [, name = "", official = ""] of String(sources[0]?.content).matchAll(/^ARG (\w+_IMAGE)=(\S+)/gm)) {
    args[name] = await obtain(client, name, official, report);
  }
  const ca = { name: "extra-ca.pem", content: network.caFile ? readFileSync(network.caFile) : Buffer.alloc(0) };
  await build(client, { tag, dockerfile: DOCKERFILE, files: [...sources, ca], args }, report);
  return tag;
}

/** The official image, or else a stand-in for it. */
export async function obtain(
  client: DockerClient,
  argument: string,
  official: string,
  report: Progress,
): Promise<string> {
  if (await hasImage(client, official)) return official;
  try {
    await pull(client, official, report);
    return official;
  } catch (error) {
    if (FumehoodError.isInstance(error, "engine_unavailable")) throw error;
    report(`Could not pull ${official}, so a local stand-in takes its place.`);
    return buildStandIn(client, argument, FumehoodError.from(error).reason, report);
  }
}

import { execFile } from "node:child_process";
import { createReadStream } from "node:fs";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { FumehoodError, sentence } from "../../protocol/errors.js";
import type { DockerClient } from "./client.js";
import { archive, hasImage, importImage, type Progress } from "./image-api.js";

/**
 * For machines that reach Debian's packages but no container registry: the nearest thing to each official image that
 * can be made here. They never carry the official names.
 */
export async function buildStandIn(
  client: DockerClient,
  argument: string,
  pullFailure: string,
  report: Progress,
): Promise<string> {
  const isNode = argument === "NODE_IMAGE";
  const name = isNode ? `fumehood-stand-in-node:${process.versions.node}` : "fumehood-stand-in-debian:trixie";
  if (await hasImage(client, name)) return name;
  try {
    if (process.platform !== "linux") throw new Error("that takes Linux");
    report(`  Making ${name}`);
    await (isNode ? importThisNode(client, name) : importDebian(client, name));
    return name;
  } catch (error) {
    throw new FumehoodError("image_unavailable", `${pullFailure} No stand-in could be made: ${sentence(error)}`, {
      hint: "Give the engine access to its registry, or install mmdebstrap.",
      cause: error,
    });
  }
}

/** The Dockerfile takes only the binary from Node's image. Official builds of it need only libc and libstdc++. */
async function importThisNode(client: DockerClient, name: string): Promise<void> {
  const node = { name: "usr/local/bin/node", content: await readFile(process.execPath), mode: 0o755 };
  await importImage(client, name, await archive([node]));
}

async function importDebian(client: DockerClient, name: string): Promise<void> {
  const folder = await mkdtemp(join(tmpdir(), "fumehood-base-"));
  const tar = join(folder, "base.tar");
  // Like the official slim image, it has no manuals or translations.
  const slim = ["man", "info", "locale", "doc"].map((name) => `--dpkgopt=path-exclude=/usr/share/${name}/*`);
  try {
    await promisify(execFile)("mmdebstrap", ["--quiet", "--variant=minbase", ...slim, "trixie", tar]);
    await importImage(client, name, createReadStream(tar));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

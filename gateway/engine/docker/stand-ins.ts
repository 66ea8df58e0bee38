import { execFile } from "node:child_process";
import { createReadStream } from "node:fs";
import { mkdtemp, readFile, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { FumehoodError, sentence } from "../../protocol/errors.js";
import { shellQuote } from "../../protocol/shell-quote.js";
import type { DockerClient } from "./client.js";
import { archive, hasImage, importImage, type Progress } from "./image-api.js";

const PYTHON = "3.15";
const run = promisify(execFile);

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
  const name = isNode ? `fumehood-stand-in-node:${process.versions.node}` : `fumehood-stand-in-python:${PYTHON}`;
  if (await hasImage(client, name)) return name;
  try {
    if (process.platform !== "linux") throw new Error("that takes Linux");
    report(`  Making ${name}`);
    await (isNode ? importThisNode(client, name) : importThisPython(client, name));
    return name;
  } catch (error) {
    throw new FumehoodError("image_unavailable", `${pullFailure} No stand-in could be made: ${sentence(error)}`, {
      hint: `Give the engine access to its registry, or install mmdebstrap and a self-contained Python ${PYTHON}, as uv does.`,
      cause: error,
    });
  }
}

/** The Dockerfile takes only the binary from Node's image. Official builds of it need only libc and GCC's libraries. */
async function importThisNode(client: DockerClient, name: string): Promise<void> {
  const node = { name: "usr/local/bin/node", content: await readFile(process.execPath), mode: 0o755 };
  await importImage(client, name, await archive([node]));
}

/** Debian, with this machine's Python where it is here, and its programs where the official image has them. */
async function importThisPython(client: DockerClient, name: string): Promise<void> {
  const { stdout } = await run(`python${PYTHON}`, ["-c", "import sys; print(sys.base_prefix, end='')"]);
  const prefix = await realpath(stdout);
  if (prefix.startsWith("/usr")) throw new Error("this machine's Python is a part of its system");
  const hook =
    'mkdir -p "$1$PREFIX" && cp -a "$PREFIX/." "$1$PREFIX" && rmdir "$1/usr/local/bin" && ln -s "$PREFIX/bin" "$1/usr/local/bin"';
  const folder = await mkdtemp(join(tmpdir(), "fumehood-base-"));
  const tar = join(folder, "base.tar");
  // Like the official slim image, it has no manuals or translations.
  const slim = ["man", "info", "locale", "doc"].map((name) => `--dpkgopt=path-exclude=/usr/share/${name}/*`);
  try {
    const options = [
      "--quiet",
      "--variant=minbase",
      "--include=netbase,tzdata",
      `--customize-hook=PREFIX=${shellQuote(prefix)}; ${hook}`,
    ];
    await run("mmdebstrap", [...options, ...slim, "trixie", tar]);
    await importImage(client, name, createReadStream(tar));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

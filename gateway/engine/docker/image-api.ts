import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import type Docker from "dockerode";
import { MIB } from "../../protocol/bounds.js";
import { FumehoodError, sentence } from "../../protocol/errors.js";
import { type DockerClient, ifMissing } from "./client.js";

export type Progress = (line: string) => void;

export interface BuildFile {
  name: string;
  content: Buffer;
  mode?: number;
}

interface Event {
  stream?: string;
  status?: string;
  error?: string;
  /** Of a layer. */
  id?: string;
  progressDetail?: { current?: number };
}

const DEADLINE_MS = 60 * 60_000;
const PROGRESS_EVERY_MS = 3000;
const LOG_LINES_IN_ERROR = 15;

export function inspectImage(client: DockerClient, name: string): Promise<Docker.ImageInspectInfo | undefined> {
  return client.call("inspect an image", () => client.api.getImage(name).inspect().catch(ifMissing));
}

export async function hasImage(client: DockerClient, name: string): Promise<boolean> {
  return (await inspectImage(client, name)) !== undefined;
}

export function pull(client: DockerClient, name: string, report: Progress, authconfig?: object): Promise<void> {
  return follow(client, `pull ${name}`, (abortSignal) => client.api.pull(name, { abortSignal, authconfig }), report);
}

export function importImage(client: DockerClient, name: string, rootfs: NodeJS.ReadableStream): Promise<void> {
  const [repo, tag] = name.split(":");
  const changes = ["ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"];
  return follow(
    client,
    `import ${name}`,
    () => client.api.importImage(rootfs, { repo, tag, changes }),
    () => {},
  );
}

export async function archive(files: BuildFile[]): Promise<NodeJS.ReadableStream> {
  const { pack } = await import("tar-stream");
  const tar = pack();
  for (const { name, content, mode = 0o644 } of files) tar.entry({ name, mode, mtime: new Date(0) }, content);
  tar.finalize();
  return Readable.from([await buffer(tar as AsyncIterable<Uint8Array>)]);
}

export async function build(
  client: DockerClient,
  {
    tag,
    dockerfile,
    files,
    args,
  }: { tag: string; dockerfile: string; files: BuildFile[]; args: Record<string, string> },
  report: Progress,
): Promise<void> {
  const context = await archive(files);
  // The host's network, since an engine that only runs sandboxes needs no bridge and may have none.
  const options = { t: tag, dockerfile, buildargs: args, networkmode: "host", forcerm: true };
  await follow(
    client,
    `build ${tag}`,
    (abortSignal) => client.api.buildImage(context, { ...options, abortSignal }),
    report,
  );
}

/** Reports the main steps of a long operation, and keeps the last of the details for when it fails. */
function follow(
  client: DockerClient,
  doing: string,
  start: (signal: AbortSignal) => Promise<NodeJS.ReadableStream>,
  report: Progress,
): Promise<void> {
  const request = async (signal: AbortSignal): Promise<void> => {
    const log: string[] = [];
    const downloaded = new Map<unknown, number>();
    let reportedAt = Date.now();
    for await (const line of createInterface({ input: await start(signal) })) {
      const event: Event = line.trim() ? JSON.parse(line) : {};
      if (event.status === "Downloading") downloaded.set(event.id, event.progressDetail?.current ?? 0);
      if (downloaded.size > 0 && Date.now() - reportedAt > PROGRESS_EVERY_MS) {
        reportedAt = Date.now();
        report(`  ${Math.round([...downloaded.values()].reduce((sum, bytes) => sum + bytes) / MIB)} MB downloaded`);
      }
      if (event.error) {
        const details = log.slice(-LOG_LINES_IN_ERROR).join("\n");
        throw new FumehoodError("image_unavailable", `Could not ${doing}: ${sentence(event.error)}\n${details}\n`, {
          hint: "Check this machine's network access. Behind a proxy, set HTTPS_PROXY and SSL_CERT_FILE.",
        });
      }
      const text = (event.stream ?? event.status ?? "").trim();
      if (/^(Step \d|Pulling from|Pull complete|Status:)/.test(text))
        report(`  ${text.replace(/\s+/g, " ").slice(0, 100)}`);
      if (text && event.stream) log.push(text);
    }
  };
  return client.call(doing, request, DEADLINE_MS);
}

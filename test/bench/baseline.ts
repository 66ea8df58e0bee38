import { PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { BaseSandbox } from "deepagents";
import type Docker from "dockerode";
import { extract, pack } from "tar-stream";

/** The usual way to put deepagents on Docker, done as well as it can be: the engine's API directly, and no CLI. */
export class DockerExecSandbox extends BaseSandbox {
  readonly id: string;

  private constructor(private readonly container: Docker.Container) {
    super();
    this.id = container.id;
  }

  static async start(docker: Docker, image: string, NetworkMode = "none") {
    const container = await docker.createContainer({
      Image: image,
      Cmd: ["sleep", "3600"],
      // The archive API makes missing folders as root, and another user could not work in them.
      User: "root",
      HostConfig: { NetworkMode, AutoRemove: true },
    });
    await container.start();
    return new DockerExecSandbox(container);
  }

  async execute(command: string) {
    const exec = await this.container.exec({ Cmd: ["bash", "-c", command], AttachStdout: true, AttachStderr: true });
    const stream = await exec.start({ hijack: true });
    const output = new PassThrough();
    const collected = buffer(output);
    this.container.modem.demuxStream(stream, output, output);
    await finished(stream, { writable: false });
    output.end();
    return { output: String(await collected), exitCode: (await exec.inspect()).ExitCode, truncated: false };
  }

  async uploadFiles(files: Array<[string, Uint8Array]>) {
    const tar = pack();
    for (const [path, content] of files) {
      const bytes = Buffer.from(content.buffer, content.byteOffset, content.length);
      tar.entry({ name: path.slice("/workspace/".length) }, bytes);
    }
    tar.finalize();
    const pieces = await Readable.from(tar).toArray();
    // Small pieces go faster joined, and large ones as they are.
    const body = pieces.length > 100 ? Buffer.concat(pieces) : Readable.from(pieces);
    await this.container.putArchive(body, { path: "/workspace" });
    return files.map(([path]) => ({ path, error: null }));
  }

  downloadFiles(paths: string[]) {
    return Promise.all(
      paths.map(async (path) => {
        const tar = extract();
        (await this.container.getArchive({ path })).pipe(tar);
        let content = null;
        for await (const entry of tar) content = Buffer.concat(await Readable.from(entry).toArray());
        return { path, content, error: null };
      }),
    );
  }

  async destroy() {
    await this.container.remove({ force: true });
  }
}

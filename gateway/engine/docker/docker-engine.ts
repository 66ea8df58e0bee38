import { statfs } from "node:fs/promises";
import { type Duplex, Readable } from "node:stream";
import type Docker from "dockerode";
import { type Body, RecordReader } from "../../protocol/bytes.js";
import { FumehoodError } from "../../protocol/errors.js";
import { WORKSPACE } from "../../protocol/paths.js";
import {
  type AttachHandlers,
  type ContainerSpec,
  type Engine,
  INSTANCE_LABEL,
  type ListedContainer,
  SANDBOX_LABEL,
} from "../engine.js";
import { type DockerClient, ifMissing, statusOf } from "./client.js";
import { containerConfig } from "./container-config.js";
import { ForeignImages, type ImageSettings } from "./foreign-images.js";
import { helperConfig, runHelper, SCRIPTS, type Volumes } from "./helper-container.js";
import type { Progress } from "./image-api.js";

/** A frozen client that is still attached blocks a removal for good, though the container's processes are killed. */
const REMOVE_DEADLINE_MS = 10_000;
const MEASURE_DEADLINE_MS = 10 * 60_000;
/** For copying an image's folder into a volume, and for going through it. */
const FILL_DEADLINE_MS = 10 * 60_000;
const STDERR = 2;

export class DockerEngine implements Engine {
  private localRoot?: Promise<string | undefined>;
  private measuring?: Promise<Map<string, number>>;
  private readonly foreign: ForeignImages;

  constructor(
    private readonly client: DockerClient,
    private readonly instanceId: string,
    private readonly images: ImageSettings,
  ) {
    this.foreign = new ForeignImages(client, images, (spec, script) => this.runAsRoot(spec, script));
  }

  get defaultImage(): string {
    return this.images.defaultImage;
  }

  ping(): Promise<void> {
    return this.client.ping();
  }

  /** Its containers are given no network at all. */
  async ensureIsolation(): Promise<void> {}

  close(): void {
    this.client.close();
  }

  async obtainImage(name: string, onProgress: Progress): Promise<string> {
    return name === this.images.defaultImage ? name : (await this.foreign.obtain(name, onProgress)).Id;
  }

  async create(spec: ContainerSpec): Promise<string> {
    const config = containerConfig(spec, this.instanceId);
    const isForeign = spec.image !== this.images.defaultImage;
    const id = await this.createWith(spec, isForeign ? await this.foreign.adapt(config) : config);
    // The engine has now filled new volumes from the image, with the image's owners.
    if (spec.newVolumes && (isForeign || spec.volumes[0]?.path !== WORKSPACE)) {
      await this.runAsRoot(spec, SCRIPTS.own).catch(async (error) => {
        await this.remove(id);
        throw error;
      });
    }
    return id;
  }

  async attach(id: string, { onStdout, onStderr, onEnd }: AttachHandlers): Promise<Duplex> {
    const socket = await this.client.call("attach to a container", (abortSignal) =>
      // With an empty body: dockerode's own attach sends its options as one, which can end up on the container's stdin.
      this.client.dial<Duplex>({
        path: `/containers/${id}/attach?stream=1&stdin=1&stdout=1&stderr=1&`,
        method: "POST",
        file: Buffer.alloc(0),
        hijack: true,
        abortSignal,
      }),
    );
    // The engine frames output as: stream (1) | zeros (3) | length (4).
    const reader = new RecordReader(
      8,
      (header) => header.readUInt32BE(4),
      (header, bytes) => (header[0] === STDERR ? onStderr(bytes) : onStdout(bytes)),
    );
    return socket
      .on("data", (bytes: Buffer) => reader.push(bytes))
      .on("end", onEnd)
      .on("error", onEnd)
      .on("close", onEnd);
  }

  async start(id: string): Promise<void> {
    await this.client.call("start a container", (abortSignal) => this.container(id).start({ abortSignal }));
  }

  async isRunning(id: string): Promise<boolean> {
    const details = await this.client.call("inspect a container", (abortSignal) =>
      this.container(id).inspect({ abortSignal }).catch(ifMissing),
    );
    return details?.State.Running === true;
  }

  async remove(id: string): Promise<void> {
    const request = (abortSignal: AbortSignal): Promise<unknown> =>
      this.container(id)
        .remove({ force: true, v: true, abortSignal })
        .catch((error) => {
          // The engine is already removing it, as it does when the executor exits.
          if (statusOf(error) === 409) return this.container(id).wait({ condition: "removed", abortSignal });
          throw error;
        })
        .catch(ifMissing);
    await this.client.call("remove a container", request, REMOVE_DEADLINE_MS);
  }

  async list(sandboxId?: string): Promise<ListedContainer[]> {
    const label = [`${INSTANCE_LABEL}=${this.instanceId}`, ...(sandboxId ? [`${SANDBOX_LABEL}=${sandboxId}`] : [])];
    const containers = await this.client.call("list containers", (abortSignal) =>
      this.client.api.listContainers({ all: true, filters: { label }, abortSignal }),
    );
    return containers.map(({ Id, Labels, State, Mounts }) => ({
      id: Id,
      sandboxId: Labels[SANDBOX_LABEL] ?? "",
      everStarted: State !== "created",
      volumes: Mounts.flatMap(({ Name }) => Name ?? []),
    }));
  }

  async clearLostVolumes(spec: ContainerSpec): Promise<string[]> {
    const lost = (await this.lostVolumes(spec)).map(({ id }) => id);
    for (const id of lost) {
      if (!(await this.removeVolume(id))) throw new FumehoodError("engine_failed", `The volume ${id} is in use.`);
    }
    return lost;
  }

  removeVolume(id: string): Promise<boolean> {
    return this.client.call("remove a volume", (abortSignal) =>
      this.client.api
        .getVolume(id)
        .remove({ abortSignal })
        .catch(ifMissing)
        .then(
          () => true,
          (error) => (statusOf(error) === 409 ? false : Promise.reject(error)),
        ),
    );
  }

  volumeSizes(): Promise<Map<string, number>> {
    const measure = async (abortSignal: AbortSignal): Promise<Map<string, number>> => {
      type Usage = { Volumes: Docker.VolumeInspectInfo[] | null };
      const { Volumes } = await this.client.dial<Usage>({
        path: "/system/df?type=volume&",
        method: "GET",
        abortSignal,
      });
      const ours = (Volumes ?? []).filter(({ Labels }) => Labels?.[INSTANCE_LABEL] === this.instanceId);
      return new Map(ours.map(({ Name, UsageData }) => [Name, Math.max(0, UsageData?.Size ?? 0)]));
    };
    // The engine refuses to run two of these at once.
    this.measuring ??= this.client.call("measure its volumes", measure, MEASURE_DEADLINE_MS).finally(() => {
      this.measuring = undefined;
    });
    return this.measuring;
  }

  async *exportVolumes(spec: ContainerSpec): AsyncGenerator<Buffer> {
    yield* runHelper(this, await this.createWith(spec, helperConfig(spec, this.instanceId, SCRIPTS.pack)));
  }

  async importVolumes(spec: ContainerSpec, archive: Body): Promise<void> {
    const id = await this.createWith(spec, helperConfig(spec, this.instanceId, SCRIPTS.unpack));
    await Readable.from(runHelper(this, id, archive)).toArray();
  }

  async freeBytes(): Promise<number | undefined> {
    if (!this.client.url.startsWith("unix:")) return undefined;
    this.localRoot ??= this.client
      .call("describe itself", () => this.client.api.info())
      // Docker Desktop's folder is inside its virtual machine.
      .then((info) => (info.OperatingSystem === "Docker Desktop" ? undefined : info.DockerRootDir))
      .catch(() => {
        this.localRoot = undefined;
      });
    const root = await this.localRoot;
    const disk = root ? await statfs(root).catch(() => undefined) : undefined;
    return disk && disk.bavail * disk.bsize;
  }

  /** On the default image and the engine's own runtime, so that nothing of another image runs with privileges. */
  private async runAsRoot(
    { sandboxId, volumes }: Pick<ContainerSpec, "sandboxId" | "volumes">,
    script: string,
  ): Promise<void> {
    const mounted = volumes.map(({ id }, index) => ({ id, path: `/mnt/${index}` }));
    const spec = { sandboxId, image: this.images.defaultImage, volumes: mounted, newVolumes: true };
    const id = await this.createWith(spec, helperConfig(spec, this.instanceId, script));
    const ran = Readable.from(runHelper(this, id)).toArray();
    await this.client.call("prepare a volume", () => ran, FILL_DEADLINE_MS);
  }

  private async createWith(spec: Volumes, config: Docker.ContainerCreateOptions): Promise<string> {
    const request = (abortSignal: AbortSignal): Promise<Docker.Container> =>
      this.client.api
        // `_query` keeps dockerode from repeating the whole body in the URL.
        .createContainer({ _query: {}, _body: config, abortSignal } as object)
        .catch((error) => {
          if (/is not (a )?directory|over existing file/.test(error.message)) {
            const reason = `The image has a file where one of ${spec.volumes.map(({ path }) => path).join(" and ")} goes.`;
            throw new FumehoodError("image_unusable", reason, { hint: "Choose another workdir or image." });
          }
          if (statusOf(error) !== 404) throw error;
          throw new FumehoodError("image_unavailable", `The engine has no image '${config.Image}'.`, {
            hint: "Opening Fumehood again rebuilds the default image.",
          });
        });
    const isSeeded = spec.newVolumes && config.Image !== this.images.defaultImage;
    const { id } = await this.client.call("create a container", request, isSeeded ? FILL_DEADLINE_MS : undefined);
    // Checked only now, when the container keeps the volumes from being pruned.
    if (!spec.newVolumes) {
      await this.checkVolumes(spec).catch(async (error) => {
        await this.remove(id);
        throw error;
      });
    }
    return id;
  }

  private async checkVolumes(spec: Volumes): Promise<void> {
    const [lost] = await this.lostVolumes(spec);
    if (!lost) return;
    const reason = `The sandbox's files in ${lost.path} are gone: its volume ${lost.id} was removed from the engine.`;
    throw new FumehoodError("files_lost", reason);
  }

  /** The engine makes an empty volume for one that is missing, but without our label. */
  private async lostVolumes({ volumes, sandboxId }: Volumes): Promise<Volumes["volumes"]> {
    const lost: Volumes["volumes"] = [];
    for (const volume of volumes) {
      const found = await this.client.call("inspect a volume", (abortSignal) =>
        this.client.api.getVolume(volume.id).inspect({ abortSignal }).catch(ifMissing),
      );
      if (found?.Labels?.[SANDBOX_LABEL] !== sandboxId) lost.push(volume);
    }
    return lost;
  }

  private container(id: string): Docker.Container {
    return this.client.api.getContainer(id);
  }
}

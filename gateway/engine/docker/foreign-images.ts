import type Docker from "dockerode";
import { FumehoodError } from "../../protocol/errors.js";
import { IMAGE_FACTS, type ImageFacts } from "../../protocol/image-facts.js";
import { isWithin, TOOLS } from "../../protocol/paths.js";
import { Turns } from "../../protocol/waiting.js";
import { WITHHELD } from "../withheld.js";
import { type DockerClient, ifMissing } from "./client.js";
import { credentialsFor } from "./credentials.js";
import { SCRIPTS, type Volumes } from "./helper-container.js";
import { inspectImage, type Progress, pull } from "./image-api.js";

export interface ImageSettings {
  /** Its tools are mounted into all others. */
  defaultImage: string;
  dockerFolder: string;
  onProgress: Progress;
}

const TOOLS_LABEL = "fumehood.tools";

/** Runs sandboxes on images that know nothing of Fumehood, by mounting the executor and its tools into them. */
export class ForeignImages {
  private readonly turns = new Turns();
  private platform?: string;
  /** The tools' volume, as it was when it was last known to be whole. */
  private filledAt?: string;

  constructor(
    private readonly client: DockerClient,
    private readonly settings: ImageSettings,
    private readonly runAsRoot: (volumes: Omit<Volumes, "newVolumes">, script: string) => Promise<void>,
  ) {}

  obtain(name: string, report: Progress): Promise<Docker.ImageInspectInfo> {
    return this.turns.take(name, async () => {
      const image = (await inspectImage(this.client, name)) ?? (await this.pull(name, report));
      this.platform ??= platformOf(await inspectImage(this.client, this.settings.defaultImage));
      if (platformOf(image) !== this.platform) {
        const reason = `The image ${name} is for ${platformOf(image)}, and the engine runs ${this.platform}.`;
        throw new FumehoodError("image_unusable", reason, { hint: `Build or pull it for ${this.platform}.` });
      }
      if (volumesOf(image).some((path) => isWithin(path, TOOLS))) {
        throw new FumehoodError(
          "image_unusable",
          `The image ${name} has a volume in ${TOOLS}, where the executor goes.`,
        );
      }
      return image;
    });
  }

  async adapt(config: Docker.ContainerCreateOptions): Promise<Docker.ContainerCreateOptions> {
    const image = await this.obtain(config.Image as string, this.settings.onProgress);
    const variables = (image.Config?.Env ?? []).map((entry) => entry.split(/=(.*)/s, 2) as [string, string]);
    const facts: ImageFacts = {
      withheld: Object.fromEntries(variables.filter(([name]) => WITHHELD.includes(name))),
      volumes: volumesOf(image),
    };
    const tools = {
      Type: "volume",
      Source: await this.tools(),
      Target: TOOLS,
      ReadOnly: true,
      VolumeOptions: { NoCopy: true },
    };
    return {
      ...config,
      Env: [...Object.keys(facts.withheld).map((name) => `${name}=`), `${IMAGE_FACTS}=${JSON.stringify(facts)}`],
      // It would leave /etc/hosts empty, and only the default image can do without that.
      NetworkDisabled: false,
      HostConfig: {
        ...config.HostConfig,
        Mounts: [...(config.HostConfig?.Mounts ?? []), tools as Docker.MountSettings],
      },
    };
  }

  private async pull(name: string, report: Progress): Promise<Docker.ImageInspectInfo> {
    report(`Pulling ${name}.`);
    await pull(this.client, name, report, await credentialsFor(name, this.settings.dockerFolder)).catch((cause) => {
      if (FumehoodError.isInstance(cause, "engine_unavailable")) throw cause;
      const hint = "Check its name. For a private image, run `docker login` as the user that runs Fumehood.";
      throw new FumehoodError("image_unavailable", FumehoodError.from(cause).reason.trim(), { hint, cause });
    });
    return (await inspectImage(this.client, name)) as Docker.ImageInspectInfo;
  }

  /** One volume for each version, which all instances on the engine share. It is made again if it has been pruned. */
  private tools(): Promise<string> {
    const { api } = this.client;
    const id = `fumehood-tools-${this.settings.defaultImage.split(":")[1]}`;
    const madeAt = async (): Promise<string | undefined> => {
      const volume = await this.client.call("inspect a volume", () => api.getVolume(id).inspect().catch(ifMissing));
      return (volume as { CreatedAt?: string } | undefined)?.CreatedAt;
    };
    return this.turns.take(TOOLS, async () => {
      if (this.filledAt && this.filledAt === (await madeAt())) return id;
      await this.client.call("create a volume", () => api.createVolume({ Name: id, Labels: { [TOOLS_LABEL]: "" } }));
      await this.runAsRoot({ sandboxId: "", volumes: [{ id, path: TOOLS }] }, SCRIPTS.tools);
      this.filledAt = await madeAt();
      const { Volumes } = await this.client.call("list volumes", () =>
        api.listVolumes({ filters: { label: [TOOLS_LABEL] } }),
      );
      // The engine refuses for those that are in use.
      await Promise.allSettled(
        Volumes.filter(({ Name }) => Name !== id).map(({ Name }) => api.getVolume(Name).remove()),
      );
      return id;
    });
  }
}

const platformOf = (image?: Docker.ImageInspectInfo): string => `${image?.Os}/${image?.Architecture}`;
const volumesOf = (image: Docker.ImageInspectInfo): string[] => Object.keys(image.Config?.Volumes ?? {});

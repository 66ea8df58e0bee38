import { Readable, type Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Pod } from "@kubernetes/client-node";
import type { Body } from "../../protocol/bytes.js";
import { FumehoodError, RETRY_AFTER_MS, sentence } from "../../protocol/errors.js";
import { defaultImageTag } from "../docker/image.js";
import {
  type AttachHandlers,
  type ContainerSpec,
  type Engine,
  INSTANCE_LABEL,
  type ListedContainer,
  SANDBOX_LABEL,
} from "../engine.js";
import { archiveCommand, archivePod, SCRIPTS } from "./archives.js";
import { Claims } from "./claims.js";
import { ClusterClient } from "./client.js";
import { Exec } from "./exec.js";
import { probeIsolation, requestPolicy, untilWalledOff } from "./isolation.js";
import { claimOf, HELPER_LABEL, RELAY, sandboxPod } from "./pod-spec.js";
import { claimsOf, hasEnded, isRunning, nameOf, Pods } from "./pods.js";
import type { PodSettings } from "./settings.js";

const PING_DEADLINE_MS = 5000;
const OUTAGE_MS = 60_000;

/** A container is a pod, and its id is the pod's name. */
export class KubernetesEngine implements Engine {
  readonly defaultImage: string;
  /** Each attach has a connection of its own, and the executor drops the last one at a newer hello. */
  readonly displacesOnAttach = true;
  private readonly client: ClusterClient;
  private readonly pods: Pods;
  private readonly claims: Claims;
  /** Claims that a pod found without its folders, as when a node's own disk was replaced. */
  private readonly emptied = new Set<string>();

  private constructor(private readonly settings: PodSettings) {
    this.defaultImage = settings.image;
    this.client = new ClusterClient(settings);
    this.pods = new Pods(this.client, settings.startTimeoutMs);
    this.claims = new Claims(this.client, settings);
  }

  static async open(settings: PodSettings): Promise<KubernetesEngine> {
    const isTagged = /[:@][^/]*$/.test(settings.image);
    const image = isTagged ? settings.image : `${settings.image}:${defaultImageTag().split(":")[1]}`;
    const engine = new KubernetesEngine({ ...settings, image });
    await engine.ping();
    return engine;
  }

  async ping(): Promise<void> {
    await this.client.call(
      "list pods",
      ({ core, namespace }) => core.listNamespacedPod({ namespace, limit: 1 }),
      PING_DEADLINE_MS,
    );
  }

  async ensureIsolation(): Promise<void> {
    await requestPolicy(this.client);
    if (!this.settings.acceptOpenNetwork) await probeIsolation(this.client, this.pods, this.settings);
  }

  /** Each node pulls for itself, so a bad image shows only when a pod starts. */
  async obtainImage(name: string): Promise<string> {
    return name;
  }

  /** A pod cannot be made without being started, and the wait for a node belongs under this call's long deadline. */
  async create(spec: ContainerSpec): Promise<string> {
    const id = await this.runOnClaim(spec, sandboxPod(spec, this.settings));
    try {
      if (!this.settings.acceptOpenNetwork) await untilWalledOff(this.client, id);
      return id;
    } catch (error) {
      await this.remove(id).catch(() => {});
      throw error;
    }
  }

  async start(): Promise<void> {}

  /** Through an exec, since the kubelet would write the container's own stdout to the node's log. */
  async attach(id: string, { onStdout, onStderr, onEnd }: AttachHandlers): Promise<Writable> {
    const exec = await Exec.start(this.client, id, RELAY);
    return exec
      .on("data", onStdout)
      .on("end", () => exec.destroy())
      .on("close", () => {
        onStderr(Buffer.from(exec.said));
        onEnd();
      });
  }

  /** An API server that restarts cuts every exec, while the pods run on. An error here would cost each its processes. */
  async isRunning(id: string): Promise<boolean> {
    for (const deadline = Date.now() + OUTAGE_MS; ; await sleep(RETRY_AFTER_MS * (0.5 + Math.random()))) {
      try {
        return isRunning(await this.pods.get(id));
      } catch (error) {
        if (Date.now() > deadline || FumehoodError.isInstance(error, "closed")) throw error;
      }
    }
  }

  remove(id: string): Promise<void> {
    return this.pods.remove(id);
  }

  /** A helper is listed only once it has ended, as nobody's, so that a sweep removes what a dead gateway left. */
  async list(sandboxId?: string): Promise<ListedContainer[]> {
    const listed: ListedContainer[] = [];
    for await (const pod of this.podsOf(sandboxId)) {
      const { [SANDBOX_LABEL]: owner = "", [HELPER_LABEL]: helper } = pod.metadata?.labels ?? {};
      if (helper && !hasEnded(pod)) continue;
      listed.push({
        id: nameOf(pod),
        sandboxId: helper ? "" : owner,
        everStarted: pod.status?.phase !== "Pending",
        volumes: claimsOf(pod),
      });
    }
    return listed;
  }

  /** They share a claim, and so are lost together. */
  async clearLostVolumes(spec: ContainerSpec): Promise<string[]> {
    const isLost = (await this.claims.clearIfLost(claimOf(spec))) || this.emptied.has(claimOf(spec));
    return isLost ? spec.volumes.map(({ id }) => id) : [];
  }

  /** The claim is named after a sandbox's first volume, and takes the others with it. */
  async removeVolume(id: string): Promise<boolean> {
    await this.claims.remove(id);
    this.emptied.delete(id);
    return true;
  }

  volumeSizes(): Promise<Map<string, number>> {
    return this.claims.sizes();
  }

  exportVolumes(spec: ContainerSpec): AsyncGenerator<Buffer> {
    return this.runScript(spec, SCRIPTS.pack);
  }

  async importVolumes(spec: ContainerSpec, archive: Body): Promise<void> {
    await Readable.from(this.runScript(spec, SCRIPTS.unpack, archive)).toArray();
  }

  async freeBytes(): Promise<undefined> {}

  close(): void {
    this.client.close();
  }

  private podsOf(sandboxId?: string): AsyncGenerator<V1Pod> {
    const ours = `${INSTANCE_LABEL}=${this.settings.instanceId}`;
    return this.pods.list(sandboxId ? `${ours},${SANDBOX_LABEL}=${sandboxId}` : ours);
  }

  private async runOnClaim(spec: ContainerSpec, pod: V1Pod): Promise<string> {
    await this.claims.prepare(spec);
    const running = await this.pods.run(pod).catch((error) => {
      if (FumehoodError.isInstance(error, "files_lost")) this.emptied.add(claimOf(spec));
      throw error;
    });
    this.emptied.delete(claimOf(spec));
    return nameOf(running);
  }

  /** Yields the script's output, and throws at the end unless it succeeded. */
  private async *runScript(spec: ContainerSpec, script: string, input?: Body): AsyncGenerator<Buffer> {
    // A volume can be mounted on only one node at a time.
    const user = (await Array.fromAsync(this.podsOf(spec.sandboxId))).find(
      (pod) => pod.spec?.nodeName && !hasEnded(pod),
    );
    const id = await this.runOnClaim(spec, archivePod(spec, this.settings, user?.spec?.nodeName));
    let exec: Exec | undefined;
    try {
      exec = await Exec.start(this.client, id, archiveCommand(spec, script));
      // If the input fails, tar finds its archive cut short. If tar fails, it says why.
      if (input)
        pipeline(input, exec, { end: false })
          .catch(() => {})
          .finally(() => exec?.end());
      yield* exec;
      if (exec.succeeded) return;
      const why = sentence(exec.said || "the connection was cut");
      throw new FumehoodError("engine_failed", `Work on a sandbox's volumes failed: ${why}`);
    } finally {
      exec?.destroy();
      await this.remove(id);
    }
  }
}

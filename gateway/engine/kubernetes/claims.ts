import { setTimeout as sleep } from "node:timers/promises";
import type { V1PersistentVolumeClaim as Claim } from "@kubernetes/client-node";
import { quantityToScalar } from "@kubernetes/client-node/dist/util.js";
import { FumehoodError } from "../../protocol/errors.js";
import { type ContainerSpec, INSTANCE_LABEL, SANDBOX_LABEL } from "../engine.js";
import { type ClusterClient, ifStatus } from "./client.js";
import { claimOf } from "./pod-spec.js";
import type { PodSettings } from "./settings.js";

/** A file system keeps some of its disk for itself. */
const OVERHEAD = 1.1;
const REMOVE_DEADLINE_MS = 30_000;
const POLL_MS = 200;

const isUsable = (claim?: Claim): claim is Claim =>
  claim !== undefined && !claim.metadata?.deletionTimestamp && claim.status?.phase !== "Lost";
const bytesIn = (amounts?: Record<string, string>): number => Number(quantityToScalar(amounts?.storage ?? "0"));

/** The persistent volume claims, one for each sandbox. */
export class Claims {
  constructor(
    private readonly client: ClusterClient,
    private readonly settings: PodSettings,
  ) {}

  /** Makes the claim, or checks that it is still there and has room for the sandbox's limit. */
  async prepare(spec: ContainerSpec): Promise<void> {
    const name = claimOf(spec);
    // The executor keeps the floor of free space on whatever disk it has.
    const storage = `${Math.ceil(spec.limits.diskMb * OVERHEAD) + this.settings.minFreeDiskMb}Mi`;
    if (spec.newVolumes && (await this.create(spec, storage))) return;
    const claim = await this.get(name);
    if (!isUsable(claim)) {
      const reason = `The sandbox's files are gone: its claim ${name}, or the volume behind it, was removed from the cluster.`;
      throw new FumehoodError("files_lost", reason);
    }
    if (bytesIn(claim.spec?.resources?.requests) >= bytesIn({ storage })) return;
    const body = [{ op: "replace", path: "/spec/resources/requests/storage", value: storage }];
    await this.client.call("enlarge a claim", ({ core, namespace }) =>
      // Not every storage class can. The sandbox then keeps the room that it has.
      core.patchNamespacedPersistentVolumeClaim({ namespace, name, body }).catch(ifStatus(403, 422)),
    );
  }

  /** True if the claim is of no more use, in which case its name is free again. */
  async clearIfLost(name: string): Promise<boolean> {
    if (isUsable(await this.get(name))) return false;
    await this.remove(name);
    for (const deadline = Date.now() + REMOVE_DEADLINE_MS; await this.get(name); await sleep(POLL_MS)) {
      if (Date.now() > deadline) throw new FumehoodError("engine_failed", `The claim ${name} is in use.`);
    }
    return true;
  }

  /** The cluster finishes this once no pod uses the claim. */
  async remove(name: string): Promise<void> {
    await this.client.call("remove a claim", ({ core, namespace }) =>
      core.deleteNamespacedPersistentVolumeClaim({ namespace, name }).catch(ifStatus(404)),
    );
  }

  /** What is set aside for each. Only a node knows how much of that is filled, and asking it takes too many rights. */
  async sizes(): Promise<Map<string, number>> {
    const labelSelector = `${INSTANCE_LABEL}=${this.settings.instanceId}`;
    const { items } = await this.client.call("list claims", ({ core, namespace }) =>
      core.listNamespacedPersistentVolumeClaim({ namespace, labelSelector }),
    );
    return new Map(items.map(({ metadata, status }) => [metadata?.name as string, bytesIn(status?.capacity)]));
  }

  private get(name: string): Promise<Claim | undefined> {
    return this.client.call("read a claim", ({ core, namespace }) =>
      core.readNamespacedPersistentVolumeClaim({ namespace, name }).catch(ifStatus(404)),
    );
  }

  /** Undefined if it exists, as it does after a start that failed. */
  private create(spec: ContainerSpec, storage: string): Promise<Claim | undefined> {
    const { labels, instanceId, storageClass } = this.settings;
    const body: Claim = {
      metadata: {
        name: claimOf(spec),
        labels: { ...labels, [INSTANCE_LABEL]: instanceId, [SANDBOX_LABEL]: spec.sandboxId },
      },
      spec: { accessModes: ["ReadWriteOnce"], storageClassName: storageClass, resources: { requests: { storage } } },
    };
    return this.client.call("create a claim", ({ core, namespace }) =>
      core.createNamespacedPersistentVolumeClaim({ namespace, body }).catch(ifStatus(409)),
    );
  }
}

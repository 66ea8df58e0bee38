import { mkdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import {
  CoreV1Api,
  KubeConfig,
  makeInformer,
  StorageV1Api,
  type V1PersistentVolumeClaim,
} from "@kubernetes/client-node";

const STORAGE_CLASS = "folders";

/**
 * The cluster's default storage class: a folder for each claim, as a `local` volume. Like a cloud's disk, such a volume
 * starts as root's, and the kubelet gives it to the pod's group.
 */
export async function provideVolumes(root: string): Promise<void> {
  const config = new KubeConfig();
  config.loadFromDefault();
  const core = config.makeApiClient(CoreV1Api);
  const annotations = { "storageclass.kubernetes.io/is-default-class": "true" };
  await config.makeApiClient(StorageV1Api).createStorageClass({
    body: {
      metadata: { name: STORAGE_CLASS, annotations },
      provisioner: "fumehood.test/folders",
      allowVolumeExpansion: true,
    },
  });

  async function provide({
    metadata: { name, namespace, uid = "" } = {},
    spec,
  }: V1PersistentVolumeClaim): Promise<void> {
    if (spec?.storageClassName !== STORAGE_CLASS) return;
    mkdirSync(join(root, uid), { recursive: true });
    const anyNode = { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "Exists" }] };
    const volume = {
      storageClassName: STORAGE_CLASS,
      claimRef: { name, namespace, uid },
      capacity: spec.resources?.requests,
      accessModes: spec.accessModes,
      local: { path: join(root, uid) },
      nodeAffinity: { required: { nodeSelectorTerms: [anyNode] } },
    };
    await core.createPersistentVolume({ body: { metadata: { name: uid }, spec: volume } });
  }

  async function reclaim({ metadata: { uid: name = "" } = {} }: V1PersistentVolumeClaim): Promise<void> {
    await core.deletePersistentVolume({ name });
    await rm(join(root, name), { recursive: true, force: true });
  }

  const claims = makeInformer(config, "/api/v1/persistentvolumeclaims", () =>
    core.listPersistentVolumeClaimForAllNamespaces(),
  );
  claims.on("add", (claim) => provide(claim).catch(console.error));
  claims.on("delete", (claim) => reclaim(claim).catch(() => {}));
  claims.on("error", () => setTimeout(() => claims.start(), 100));
  await claims.start();
}

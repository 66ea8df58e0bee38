import * as z from "zod";
import { imageName, path } from "../../protocol/schemas.js";

const objectName = z.string().regex(/^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$/, "Use lower-case letters, digits and hyphens");
const strings = z.record(z.string(), z.string());

const toleration = z.strictObject({
  key: z.string().optional(),
  operator: z.string().optional(),
  value: z.string().optional(),
  effect: z.string().optional(),
  tolerationSeconds: z.int().optional(),
});

export const clusterSettings = z.strictObject({
  /** For the sandboxes alone: whoever may make pods in a namespace can read its secrets. */
  namespace: objectName,
  /** Where the default image was pushed. Without a tag, it has the one that this version's build gives it. */
  image: imageName,
  /** By default KUBECONFIG, ~/.kube/config, or the service account of the pod that this runs in. */
  kubeconfig: path.optional(),
  context: z.string().optional(),
  /** Instead of the cluster's default. */
  storageClass: objectName.optional(),
  /** What the scheduler sets aside for a sandbox, unless its limits are lower. Most are idle most of the time. */
  requests: z
    .strictObject({ cpus: z.number().min(0.001).default(0.05), memoryMb: z.int().min(1).default(128) })
    .prefault({}),
  imagePullSecrets: z.array(objectName).default([]),
  nodeSelector: strings.optional(),
  tolerations: z.array(toleration).optional(),
  priorityClassName: objectName.optional(),
  labels: strings.optional(),
  annotations: strings.optional(),
  /** For a pod to get a node, its volume and its image. */
  startTimeoutMs: z.int().min(1000).max(3_600_000).default(300_000),
  /** Start without finding out whether the cluster keeps sandboxes off its network. */
  acceptOpenNetwork: z.boolean().default(false),
});

export type ClusterSettings = z.output<typeof clusterSettings>;

export interface PodSettings extends ClusterSettings {
  instanceId: string;
  minFreeDiskMb: number;
}

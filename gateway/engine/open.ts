import type { DockerSettings } from "./docker/prepare.js";
import type { Check, Engine } from "./engine.js";
import type { ClusterSettings } from "./kubernetes/settings.js";

export interface EngineSettings extends DockerSettings {
  /** With it, sandboxes are pods. */
  kubernetes?: ClusterSettings;
  minFreeDiskMb: number;
}

/** The one place that chooses an engine. Only that one's client library is loaded. */
export async function openEngine(settings: EngineSettings, instanceId: string): Promise<Engine> {
  if (settings.kubernetes) {
    const { KubernetesEngine } = await import("./kubernetes/kubernetes-engine.js");
    return KubernetesEngine.open({ ...settings.kubernetes, minFreeDiskMb: settings.minFreeDiskMb, instanceId });
  }
  const [{ prepareEngine }, { DockerEngine }] = await Promise.all([
    import("./docker/prepare.js"),
    import("./docker/docker-engine.js"),
  ]);
  const { client, image } = await prepareEngine(settings);
  return new DockerEngine(client, instanceId, { ...settings, defaultImage: image });
}

/** Goes through what the engine needs before it can run a sandbox, a step at a time. */
export async function diagnoseEngine(settings: EngineSettings, check: Check): Promise<void> {
  const { kubernetes } = settings;
  if (!kubernetes) return (await import("./docker/prepare.js")).diagnoseDocker(settings, check);
  const open = (): Promise<Engine> => openEngine(settings, "doctor");
  const engine = await check("engine", open, () => `Kubernetes, in the namespace ${kubernetes.namespace}`);
  await check("image", async () => engine.defaultImage, String);
  const network = kubernetes.acceptOpenNetwork ? "not checked, as acceptOpenNetwork is set" : "policies are enforced";
  await check(
    "network",
    () => engine.ensureIsolation(),
    () => network,
  );
}

import { setTimeout as sleep } from "node:timers/promises";
import { type V1Pod, Watch } from "@kubernetes/client-node";
import { FumehoodError, sentence } from "../../protocol/errors.js";
import { type ClusterClient, ifStatus } from "./client.js";
import { COPY_FAILED, FOLDER_MISSING } from "./pod-spec.js";

/** A pod on a node that has gone silent is never confirmed to have ended. */
const REMOVE_DEADLINE_MS = 60_000;
export const PAGE = 50;
const WATCH_AGAIN_MS = 500;
const NO_IMAGE = /^(ErrImagePull|ImagePullBackOff|InvalidImageName|ErrImageNeverPull)$/;

export const nameOf = (pod: V1Pod): string => pod.metadata?.name as string;
export const claimsOf = ({ spec }: V1Pod): string[] =>
  spec?.volumes?.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []) ?? [];
export const hasEnded = ({ status }: V1Pod): boolean => status?.phase === "Succeeded" || status?.phase === "Failed";
export const isRunning = (pod?: V1Pod): boolean => pod?.status?.phase === "Running" && !pod.metadata?.deletionTimestamp;

/** Starts and removes pods, and says why one would not start. */
export class Pods {
  constructor(
    private readonly client: ClusterClient,
    private readonly startTimeoutMs: number,
  ) {}

  get(name: string): Promise<V1Pod | undefined> {
    return this.client.call("read a pod", ({ core, namespace }) =>
      core.readNamespacedPod({ namespace, name }).catch(ifStatus(404)),
    );
  }

  /** A page at a time: each pod takes about 13 KB. */
  async *list(labelSelector: string): AsyncGenerator<V1Pod> {
    let _continue: string | undefined;
    do {
      const { items, metadata } = await this.client.call("list pods", ({ core, namespace }) =>
        core.listNamespacedPod({ namespace, labelSelector, limit: PAGE, _continue }),
      );
      yield* items;
      _continue = metadata?._continue;
    } while (_continue);
  }

  /** Returns the pod once it runs. One that does not is removed. */
  async run(body: V1Pod): Promise<V1Pod> {
    const made = await this.client.call("create a pod", ({ core, namespace }) =>
      core.createNamespacedPod({ namespace, body }),
    );
    try {
      const isSettled = (pod?: V1Pod): boolean => isRunning(pod) || failureOf(pod) !== undefined;
      const pod = await this.until(made, isSettled, this.startTimeoutMs);
      if (isRunning(pod)) return pod as V1Pod;
      throw failureOf(pod) ?? (await this.tooSlow(pod as V1Pod));
    } catch (error) {
      await this.remove(nameOf(made)).catch(() => {});
      throw error;
    }
  }

  async remove(name: string): Promise<void> {
    const going = await this.client.call("remove a pod", ({ core, namespace }) =>
      core.deleteNamespacedPod({ namespace, name }).catch(ifStatus(404)),
    );
    if (!going || !(await this.until(going, (pod) => !pod, REMOVE_DEADLINE_MS))) return;
    throw new FumehoodError("engine_failed", `The pod ${name} did not end in ${REMOVE_DEADLINE_MS} ms.`, {
      hint: "Check its node.",
    });
  }

  /** The pod as it is once `isDone`, or when the time is up. Undefined if it has gone. */
  private async until(known: V1Pod, isDone: (pod?: V1Pod) => boolean, timeoutMs: number): Promise<V1Pod | undefined> {
    const deadline = Date.now() + timeoutMs;
    // A watch may be cut at any time, and its version may be too old to go on from. Reading again cures both.
    for (let pod = await this.get(nameOf(known)); ; pod = await this.get(nameOf(known))) {
      if (!pod || isDone(pod) || Date.now() >= deadline) return pod;
      const seen = await this.watch(pod, isDone, deadline - Date.now());
      if (seen) return seen.pod;
      await sleep(WATCH_AGAIN_MS);
    }
  }

  /** Undefined if the watch ends first. */
  private async watch(
    from: V1Pod,
    isDone: (pod?: V1Pod) => boolean,
    timeoutMs: number,
  ): Promise<{ pod?: V1Pod } | undefined> {
    const { promise, resolve } = Promise.withResolvers<{ pod?: V1Pod } | undefined>();
    const ended = (): void => resolve(undefined);
    const timer = setTimeout(ended, timeoutMs);
    const onEvent = (type: string, pod: V1Pod): void => {
      if (type === "DELETED") resolve({});
      else if (type === "MODIFIED" && isDone(pod)) resolve({ pod });
    };
    const query = { fieldSelector: `metadata.name=${nameOf(from)}`, resourceVersion: from.metadata?.resourceVersion };
    const path = `/api/v1/namespaces/${this.client.namespace}/pods`;
    const watching = new Watch(this.client.config).watch(path, query, onEvent, ended).catch(ended);
    return promise.finally(() => {
      clearTimeout(timer);
      void watching.then((watch) => watch?.abort());
    });
  }

  private async tooSlow(pod: V1Pod): Promise<FumehoodError> {
    const lastEvent = async (name: string): Promise<string | undefined> => {
      const { items } = await this.client.call("list events", ({ core, namespace }) =>
        core.listNamespacedEvent({ namespace, fieldSelector: `involvedObject.name=${name}` }),
      );
      return (items.findLast(({ type }) => type === "Warning") ?? items.at(-1))?.message;
    };
    // The scheduler keeps its reason up to date here, and not in its events.
    const unscheduled = pod.status?.conditions?.find(({ type }) => type === "PodScheduled")?.message;
    const asked = [unscheduled ?? lastEvent(nameOf(pod)), ...claimsOf(pod).map(lastEvent)];
    const reasons = await Promise.all(asked).catch(() => [unscheduled]);
    const why = reasons.map((reason) => (reason ? ` ${sentence(reason)}` : "")).join("");
    return new FumehoodError("engine_failed", `A pod did not start in ${this.startTimeoutMs} ms.${why}`, {
      hint: "Check the cluster's room and its storage class, or raise kubernetes.startTimeoutMs.",
    });
  }
}

/** Why the pod will never run, if that is known by now. */
function failureOf(pod: V1Pod | undefined): FumehoodError | undefined {
  if (!pod || pod.metadata?.deletionTimestamp) {
    return new FumehoodError("engine_failed", "A pod was deleted as it started.", { hint: "Try again." });
  }
  const { initContainerStatuses = [], containerStatuses = [], message } = pod.status ?? {};
  for (const { name, image, state } of [...initContainerStatuses, ...containerStatuses]) {
    const { reason = "", message = "no reason was given" } = state?.waiting ?? state?.terminated ?? {};
    const exitCode = state?.terminated?.exitCode;
    if (NO_IMAGE.test(reason)) {
      return new FumehoodError("image_unavailable", `The node could not pull ${image}: ${sentence(message)}`, {
        hint: "Check that it has been pushed under that name, and kubernetes.imagePullSecrets.",
      });
    }
    if (name === "claim" && exitCode === FOLDER_MISSING) {
      return new FumehoodError("files_lost", "The sandbox's files are gone: its volume has come back empty.");
    }
    if (name === "claim" && exitCode === COPY_FAILED) {
      return new FumehoodError("image_unusable", `The image's folder could not be copied: ${sentence(message)}`, {
        hint: "Choose another workdir, or let uid 1000 read all of it.",
      });
    }
    if (exitCode || /^Create\w+Error$/.test(reason)) return didNotStart(message);
  }
  return hasEnded(pod) ? didNotStart(message ?? "it ended at once") : undefined;
}

function didNotStart(why: string): FumehoodError {
  return new FumehoodError("engine_failed", `A pod did not start: ${sentence(why)}`, {
    hint: "Check the sandbox's image, workdir, runtime and limits.",
  });
}

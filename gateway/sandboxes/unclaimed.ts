import type { Output } from "../protocol/operations.js";
import { unfinished } from "../protocol/results.js";
import type { ExecResult } from "../protocol/schemas.js";
import { endingOf } from "./audit.js";
import type { Container } from "./container.js";
import type { Services } from "./services.js";

export const PROCESS_LOST = unfinished("sandbox_lost", "The process ended with the sandbox's container.");

/** Records how a job ended: for a spawned process, and in the audit trail. */
export async function recordEnding(
  sandboxId: string,
  id: string,
  result: ExecResult,
  services: Services,
): Promise<void> {
  await services.processes.end(sandboxId, id, result);
  await services.audit.end(sandboxId, id, endingOf(result));
}

/**
 * Takes the results of spawned processes, and of commands whose caller has gone, out of a container that could go at
 * any time. Returns its status, or undefined if it is lost.
 */
export async function collectResults(
  sandboxId: string,
  container: Container,
  services: Services,
): Promise<Output<"status"> | undefined> {
  const status = await container.status();
  for (const id of status?.finishedJobs ?? []) {
    const fetch = async (): Promise<ExecResult> => {
      const result = await container.call("job.follow", { id });
      await recordEnding(sandboxId, id, result, services);
      return result;
    };
    // It fails if the container is lost, or if another has collected the job meanwhile.
    if (await services.journal.complete(sandboxId, id, fetch).catch(() => false)) container.acknowledge(id);
  }
  return status;
}

/** Whatever had not ended when its container went has now. */
export async function recordLoss(
  sandboxId: string,
  { processes, audit }: Pick<Services, "processes" | "audit">,
): Promise<void> {
  await processes.end(sandboxId, null, PROCESS_LOST);
  await audit.endLost(sandboxId);
}

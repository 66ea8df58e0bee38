import type { CallOptions, Sink } from "../protocol/channel.js";
import { FumehoodError } from "../protocol/errors.js";
import type { Parsed } from "../protocol/operations.js";
import type { ExecResult } from "../protocol/schemas.js";
import { abortable } from "../protocol/waiting.js";
import type { Container } from "./container.js";
import type { Attempt } from "./journal.js";
import type { LiveSandbox } from "./live-sandbox.js";

/** How long the executor gets, past a timeout or a cancel, to kill the command and say so. */
const GRACE_MS = 15_000;

type Command = Parsed<"exec"> & { timeoutMs: number };

/** Runs a command as a job in the sandbox's executor. `record` stands for the journal, if the call has a key. */
export async function exec(
  sandbox: LiveSandbox,
  command: Command,
  options: CallOptions,
  record: (run: (attempt: Attempt) => Promise<ExecResult>) => Promise<ExecResult>,
): Promise<ExecResult> {
  const startedAt = performance.now();
  let acknowledge: (() => void) | undefined;
  const unfinished = (ending: ExecResult["ending"], notice: string): ExecResult => {
    const durationMs = performance.now() - startedAt;
    return { exitCode: null, stdout: "", stderr: "", truncated: false, durationMs, ending, notice };
  };

  try {
    return await record((attempt) =>
      sandbox.use(options.signal, async (container) => {
        const isFirst = await attempt.begin();
        acknowledge = () => container.acknowledge(attempt.id);
        const env = { ...sandbox.row.spec.env, ...command.env };
        const result = await followJob(container, attempt.id, { ...command, env }, options, isFirst);
        const loss = await sandbox.takeNotice();
        return loss ? { ...result, notice: [loss, result.notice].join(" ").trim() } : result;
      }),
    );
  } catch (error) {
    if (FumehoodError.isInstance(error, "sandbox_lost")) {
      await sandbox.settled();
      const loss = (await sandbox.takeNotice()) ?? error.reason;
      return unfinished("sandbox_lost", `${loss} The command may have run in part or in full, and was not run again.`);
    }
    if (options.signal?.aborted && error === options.signal.reason) {
      return unfinished("cancelled", "The call was cancelled while it waited.");
    }
    throw error;
  } finally {
    // Only now is the result in the journal.
    acknowledge?.();
  }
}

/** Follows a job to its result, across cuts of the connection. Only a first attempt may start it. */
async function followJob(
  container: Container,
  id: string,
  command: Command,
  { body, sink, signal }: CallOptions,
  isFirst: boolean,
): Promise<ExecResult> {
  let offset = 0;
  let overdue: NodeJS.Timeout | undefined;
  const kill = (): void => void container.call("job.signal", { id }).catch(() => {});
  const cancel = (): void => {
    kill();
    overdue ??= setTimeout(() => container.lose("it did not end a cancelled command"), GRACE_MS);
  };
  const counting: Sink | undefined =
    sink &&
    (async (bytes, side) => {
      offset += bytes.length;
      // A sink that is stuck must not hold up the result of a cancelled command.
      await abortable(Promise.resolve(sink(bytes, side)), signal).catch((error) => {
        if (!signal?.aborted) throw error;
      });
    });
  const options = { sink: counting, deadlineMs: command.timeoutMs + GRACE_MS };

  signal?.addEventListener("abort", cancel);
  try {
    for (let start = isFirst; ; start = false) {
      const cuts = container.cuts;
      const job = { id, stdin: body !== undefined, live: sink !== undefined };
      const following = start
        ? container.call(
            "job.start",
            { ...command, ...job, acknowledge: container.takeAcknowledged() },
            { ...options, body },
          )
        : container.call("job.follow", { id, offset: sink && offset }, options);
      if (signal?.aborted) cancel();
      try {
        return await following;
      } catch (error) {
        const wasCut = FumehoodError.isInstance(error, "sandbox_lost") && container.cuts > cuts;
        if (wasCut && (await container.settled())) continue;
        // The caller's own stdin or sink may have failed, and nobody would be left to end the command.
        kill();
        throw error;
      }
    }
  } finally {
    signal?.removeEventListener("abort", cancel);
    clearTimeout(overdue);
  }
}

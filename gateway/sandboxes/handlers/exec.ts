import type { Sink } from "../../protocol/channel.js";
import { FumehoodError, isDisconnect } from "../../protocol/errors.js";
import type { Parsed } from "../../protocol/operations.js";
import { cancelledEarly, OUTPUT_GAP, unfinished, withNotice } from "../../protocol/results.js";
import { ResumableBody } from "../../protocol/resumable-body.js";
import type { ExecResult } from "../../protocol/schemas.js";
import { unlessAborted } from "../../protocol/waiting.js";
import type { Container } from "../container.js";
import type { SandboxCall } from "./call.js";

/** How long the executor gets, past a timeout or a cancel, to kill the command and say so. */
const GRACE_MS = 15_000;

type Command = Parsed<"exec"> & { timeoutMs: number };

/** Runs a command as a job in the sandbox's executor. A caller who is disconnected leaves it running. */
export async function exec(input: Parsed<"exec">, call: SandboxCall): Promise<ExecResult> {
  const { sandbox, id, signal } = call;
  const { timeoutMs = call.registry.services.settings.commandTimeoutMs } = input;
  const startedAt = performance.now();
  let ranIn: Container | undefined;

  try {
    const result = await call.record((attempt) =>
      sandbox.use(signal, async (container) => {
        const env = { ...(await sandbox.network.variablesFor(container)), ...sandbox.row.spec.env, ...input.env };
        const isFirst = await attempt.begin();
        ranIn = container;
        const result = await followJob(container, { ...input, env, timeoutMs }, call, isFirst);
        return withNotice(withNotice(result, sandbox.network.takeNotice()), await sandbox.takeNotice());
      }),
    );
    // Only now is the result in the journal.
    ranIn?.acknowledge(id);
    return ranIn ? result : await resendOutput(result, call);
  } catch (error) {
    if (isDisconnect(error)) throw error;
    ranIn?.acknowledge(id);
    if (FumehoodError.isInstance(error, "sandbox_lost")) {
      await sandbox.settled();
      const loss = (await sandbox.takeNotice()) ?? error.reason;
      const notice = `${loss} The command may have run in part or in full, and was not run again.`;
      return unfinished("sandbox_lost", notice, performance.now() - startedAt);
    }
    if (!signal?.aborted || error !== signal.reason) throw error;
    // Before the cut, this same call may have started it.
    if (call.resume) await sandbox.container?.call("job.signal", { id }).catch(() => {});
    return cancelledEarly(performance.now() - startedAt);
  }
}

/** The result was in the journal, but its caller was cut off before it had all the live output. */
async function resendOutput(
  result: ExecResult,
  { sandbox, id, resume, sink, signal }: SandboxCall,
): Promise<ExecResult> {
  if (!resume || !sink) return result;
  const { offset } = resume;
  const again = await sandbox.container?.call("job.follow", { id, offset }, { sink, signal }).catch((error) => {
    if (isDisconnect(error)) throw error;
  });
  const hadAll = !result.truncated && offset >= Buffer.byteLength(result.stdout + result.stderr);
  return hadAll || (again && !again.notice?.includes(OUTPUT_GAP)) ? result : withNotice(result, OUTPUT_GAP);
}

/** Follows a job to its result, across cuts of the connection to the container. Only a first attempt may start it. */
async function followJob(
  container: Container,
  command: Command,
  { id, body, sink, signal, resume, sandbox, registry }: SandboxCall,
  isFirst: boolean,
): Promise<ExecResult> {
  let offset = resume?.offset ?? 0;
  const stdin = body && new ResumableBody(body, resume?.inputOffset);
  const leave = signal && new AbortController();
  let overdue: NodeJS.Timeout | undefined;
  const kill = (): void => void container.call("job.signal", { id }).catch(() => {});
  const onAbort = (): void => {
    if (isDisconnect(signal?.reason)) {
      leave?.abort(signal?.reason);
      return;
    }
    kill();
    overdue ??= setTimeout(() => container.lose("it did not end a cancelled command"), GRACE_MS);
  };
  const counting: Sink | undefined =
    sink &&
    ((bytes, side) => {
      offset += bytes.length;
      return unlessAborted(Promise.all([sink(bytes, side), registry.outputPace.after(sandbox, bytes.length)]), signal);
    });

  signal?.addEventListener("abort", onAbort);
  try {
    for (let start = isFirst && !stdin?.offset; ; start = false) {
      const cuts = container.cuts;
      const job = { id, stdin: stdin !== undefined, live: sink !== undefined };
      const deadlineMs = command.timeoutMs + GRACE_MS;
      const options = { body: stdin?.read(), sink: counting, signal: leave?.signal, deadlineMs };
      const following = start
        ? container.call("job.start", { ...command, ...job, acknowledge: container.takeAcknowledged() }, options)
        : container.call("job.follow", { id, offset: sink && offset, inputOffset: stdin?.offset }, options);
      if (signal?.aborted) onAbort();
      try {
        return await following;
      } catch (error) {
        const wasCut = FumehoodError.isInstance(error, "sandbox_lost") && container.cuts > cuts;
        if (wasCut && (await container.settled())) continue;
        // The caller's own stdin or sink may have failed, and nobody would be left to end the command.
        if (!isDisconnect(error)) kill();
        throw error;
      }
    }
  } finally {
    signal?.removeEventListener("abort", onAbort);
    clearTimeout(overdue);
    stdin?.close();
  }
}

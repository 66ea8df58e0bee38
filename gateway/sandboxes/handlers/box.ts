import type { Sink } from "../../protocol/channel.js";
import { FumehoodError, isDisconnect } from "../../protocol/errors.js";
import { boxOperations } from "../../protocol/operations/box.js";
import type { Operation } from "../../protocol/operations/operation.js";
import {
  type BoxOperationName,
  type ExecutorOperationName,
  type OperationName,
  operations,
} from "../../protocol/operations.js";
import { TMP } from "../../protocol/paths.js";
import { isLossOfFiles } from "../notices.js";
import type { Handlers, SandboxCall } from "./call.js";

type Passed = ExecutorOperationName & OperationName;

/** Operations whose time grows with the amount of data. */
const BULK = /^(tree\.|files\.(read|write|writeMany|remove)$)/;
const BULK_DEADLINE_MS = 30 * 60_000;
/** These wait for a program in the box, which may take as long as it likes. Pings still show a dead executor. */
const PATIENT = /^(port\.connect|process\.(write|signal))$/;

function deadlineOf(name: Passed): number | undefined {
  if (PATIENT.test(name)) return Infinity;
  return BULK.test(name) ? BULK_DEADLINE_MS : undefined;
}

export function cutOffEarlier(): FumehoodError {
  return new FumehoodError("sandbox_lost", "An earlier try of this call was cut off, so it was not run again.");
}

/** Has the executor do the operation. One that only reads is tried again if the container is lost before it answers. */
export async function passToBox(
  name: Passed,
  input: object,
  call: SandboxCall,
  repeatable = !(operations[name] as Operation).changes,
): Promise<never> {
  const { sandbox, body, signal } = call;
  const sink: Sink | undefined =
    call.sink &&
    ((bytes, side) => {
      repeatable = false;
      return call.sink?.(bytes, side);
    });
  try {
    return await call.record((attempt) =>
      sandbox.use(signal, async (container) => {
        if (isLossOfFiles(sandbox.row.notice)) {
          throw new FumehoodError("files_lost", (await sandbox.takeNotice()) as string, {
            hint: "Repeat the call to go on.",
          });
        }
        if (!(await attempt.begin())) throw cutOffEarlier();
        try {
          return (await container.call(name, input as never, {
            body,
            sink,
            signal,
            deadlineMs: deadlineOf(name),
          })) as never;
        } catch (error) {
          // Files whose contents broke off were not written, and writing the ones before them again changes nothing.
          if (isDisconnect(error) && !signal?.aborted && body && BULK.test(name)) await attempt.retract();
          throw error;
        }
      }),
    );
  } catch (error) {
    if (!FumehoodError.isInstance(error)) throw error;
    if (error.code === "sandbox_lost" && repeatable) return passToBox(name, input, call, false);
    const missingFromTmp = error.code === "file_not_found" && error.reason.startsWith(`'${TMP}/`);
    if (error.code !== "sandbox_lost" && !missingFromTmp) throw error;
    // The loss explains this failure, so now is the time to tell of it.
    await sandbox.settled();
    const loss = await sandbox.takeNotice();
    throw loss ? new FumehoodError(error.code, `${error.reason} ${loss}`, { hint: error.hint }) : error;
  }
}

export const boxHandlers = Object.fromEntries(
  Object.keys(boxOperations).map((name) => [
    name,
    (input: object, call: SandboxCall) => passToBox(name as BoxOperationName, input, call),
  ]),
) as unknown as Handlers<BoxOperationName>;

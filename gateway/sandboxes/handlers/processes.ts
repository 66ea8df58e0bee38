import { hash } from "node:crypto";
import { FumehoodError, isDisconnect } from "../../protocol/errors.js";
import type { processOperations } from "../../protocol/operations/commands.js";
import type { OperationName, Output, Parsed } from "../../protocol/operations.js";
import { withNotice } from "../../protocol/results.js";
import type { ExecResult, ProcessInfo } from "../../protocol/schemas.js";
import { PROCESS_LOST, recordEnding } from "../unclaimed.js";
import { cutOffEarlier, passToBox } from "./box.js";
import type { Handlers, SandboxCall } from "./call.js";

async function find(id: string, { registry, sandbox }: SandboxCall): Promise<ProcessInfo> {
  const found = await registry.services.processes.get(sandbox.row.id, id);
  if (found) return found;
  throw new FumehoodError("process_not_found", `The sandbox has no process ${id}.`);
}

function spawn(input: Parsed<"process.spawn">, call: SandboxCall): Promise<ProcessInfo> {
  const { sandbox, signal } = call;
  const { processes } = call.registry.services;
  const id = hash("sha256", call.id).slice(0, 12);
  return call.record(
    (attempt) =>
      sandbox.use(signal, async (container) => {
        const env = { ...(await sandbox.network.variablesFor(container)), ...sandbox.row.spec.env, ...input.env };
        if (!(await attempt.begin())) return find(id, call).catch(() => Promise.reject(cutOffEarlier()));
        await processes.add(sandbox.row.id, id, input.command, input.terminal !== undefined);
        try {
          await container.call("job.spawn", { ...input, id, env });
        } catch (error) {
          const mayHaveStarted = isDisconnect(error) || FumehoodError.isInstance(error, "sandbox_lost");
          if (!mayHaveStarted) await processes.delete(sandbox.row.id, id);
          throw error;
        }
        return find(id, call);
      }),
    id,
  );
}

async function list({ registry, sandbox, signal }: SandboxCall): Promise<ProcessInfo[]> {
  const { processes } = registry.services;
  const known = await processes.list(sandbox.row.id);
  if (known.every(({ ending }) => ending)) return known;
  await sandbox.use(signal, () => sandbox.collect());
  await sandbox.settled();
  return processes.list(sandbox.row.id);
}

async function wait(id: string, call: SandboxCall): Promise<ExecResult> {
  const { sandbox, signal } = call;
  const { services } = call.registry;
  while (!(await find(id, call)).ending) {
    await sandbox.use(signal, async (container) => {
      const { cuts } = container;
      const result = await container.call("job.follow", { id }, { signal, deadlineMs: Infinity }).catch((error) => {
        if (!FumehoodError.isInstance(error, "sandbox_lost")) throw error;
        // A cut or a lost container is dealt with elsewhere. Otherwise the executor does not know the process.
        return container.lost || container.cuts > cuts ? undefined : PROCESS_LOST;
      });
      if (!result) return;
      await recordEnding(sandbox.row.id, id, result, services);
      container.acknowledge(id);
    });
    await sandbox.settled();
  }
  return withNotice((await services.processes.result(sandbox.row.id, id)) as ExecResult, sandbox.network.takeNotice());
}

const passed =
  (name: keyof typeof processOperations) =>
  async (input: { id: string }, call: SandboxCall): Promise<never> => {
    await find(input.id, call);
    return passToBox(name, input, call);
  };

export const processHandlers: Handlers<OperationName & `process.${string}`> = {
  "process.spawn": spawn,
  "process.list": async (_, call) => ({ processes: await list(call) }),
  "process.wait": ({ id }, call) => wait(id, call),
  async "process.logs"(input, call) {
    const page: Output<"process.logs"> = await passed("process.logs")(input, call);
    await call.registry.outputPace.after(call.sandbox, page.data.length);
    return page;
  },
  "process.write": passed("process.write"),
  "process.signal": passed("process.signal"),
  "process.resize": passed("process.resize"),
};

import { randomBytes } from "node:crypto";
import type { Diff, Sandbox, SandboxOptions } from "../../client/index.js";
import { FumehoodError } from "../../protocol/errors.js";
import { threadSandboxName } from "../../protocol/paths.js";
import { withAgent } from "../agent/connection.js";
import { Conversation } from "../agent/conversation.js";
import { Prompts } from "../agent/prompts.js";
import type { AgentFlags } from "../hoods.js";
import { interruptible } from "../interrupts.js";
import { FAILED, printable, printableLines, say } from "../output.js";
import { counted, printJson, printTable } from "../tables.js";
import { type SpecFlags, specOf } from "./sandboxes.js";
import { type CopyFlags, copy } from "./transfer.js";

type TalkFlags = AgentFlags & CopyFlags & SpecFlags & { dir: string; thread?: string; model?: string; apply?: boolean };

const UNDONE = "the conversation and the files are as they were before your last message";

export function agent(words: string[], flags: TalkFlags): Promise<number> {
  const { thread = randomBytes(4).toString("hex"), model } = flags;
  return withAgent(flags, ({ client, hood, checkAgent, undo }) =>
    interruptible(async (signal) => {
      // Before anything is made or copied.
      const options = sandboxOptions(flags, (await checkAgent(model)).sandbox);
      await client.threads.create({ threadId: thread, ifExists: "do_nothing" });
      using prompts = new Prompts(signal);
      const conversation = new Conversation(client, thread, prompts, { model, signal });
      const box = await hood.sandbox(threadSandboxName(thread), options);
      say(`thread ${thread}`);

      let isAnswered = await conversation.catchUp();
      if (isAnswered) {
        // The agent's next call protects them again.
        await box.setReadOnly([]);
        await copy(box, "push", flags.dir, flags, signal);
        if (words.length > 0) isAnswered = await conversation.send(words.join(" "));
      }
      while (isAnswered && words.length === 0) {
        const line = await prompts.ask("\nYou (/diff, /undo, or Ctrl-D to finish): ");
        if (line === undefined) break;
        if (line === "/diff") await showChanges(box, flags);
        else if (line === "/undo")
          await undo(thread).then(
            () => say(UNDONE),
            (error) => say(error.message),
          );
        else if (line) isAnswered = await conversation.send(line);
      }
      if (isAnswered && !signal.aborted) return offerChanges(box, prompts, { ...flags, thread });
      say(`${signal.aborted ? "stopped" : "an approval is waiting"}; go on with --thread ${thread}`);
      return FAILED;
    }),
  );
}

/** The agent would put its own back on its first call, so a flag must not seem to change one. */
function sandboxOptions(flags: SpecFlags, fixed: SandboxOptions): SandboxOptions {
  const clash = (flags.allow && fixed.network && "network") ?? (flags.image && fixed.image && "image");
  if (!clash) return { ...specOf(flags), ...fixed };
  throw new FumehoodError("invalid_input", `The agent's settings fix its sandboxes' ${clash}.`, {
    hint: "Leave out the flag, or change the setting.",
  });
}

async function showChanges(box: Sandbox, flags: TalkFlags): Promise<Diff> {
  const diff = await box.diff({ folder: flags.dir, ignored: flags.ignored });
  const { patch, files, conflicts } = diff;
  if (patch) process.stdout.write(`\n${printableLines(patch)}\n`);
  for (const path of conflicts) say(`${printable(path)} changed on both sides, and is left alone`);
  if (files.length === 0) say("there are no changes to apply");
  return diff;
}

async function offerChanges(box: Sandbox, prompts: Prompts, flags: TalkFlags): Promise<number> {
  const { files, conflicts } = await showChanges(box, flags);
  const status = conflicts.length > 0 ? FAILED : 0;
  const question = `Apply the changes to ${counted(files.length, "file")} in ${flags.dir}? [y/N] `;
  if (files.length === 0) return status;
  if (flags.apply ?? /^y/i.test((await prompts.ask(question)) ?? "")) await copy(box, "pull", flags.dir, flags);
  else say(`nothing was applied; the changes stay in the thread: go on with --thread ${flags.thread}`);
  return status;
}

export function listThreads(flags: AgentFlags): Promise<void> {
  return withAgent(flags, async ({ client }) => {
    printTable(await client.threads.search({ limit: 1000, sortBy: "updated_at", select: ["thread_id"] }), flags, {
      THREAD: ({ thread_id }) => thread_id,
      STATUS: ({ status }) => status,
      UPDATED: ({ updated_at }) => updated_at.replace(/\.\d+/, ""),
    });
  });
}

/** One mistyped id deletes nothing. */
export function removeThreads(ids: string[], flags: AgentFlags): Promise<void> {
  return withAgent(flags, async ({ client }) => {
    for (const id of ids) await client.runs.list(id);
    for (const id of ids) await client.threads.delete(id);
    if (flags.json) printJson(ids);
  });
}

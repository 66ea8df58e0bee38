import { once } from "node:events";
import { createReadStream, createWriteStream, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { KEY_FILE } from "../../egress/master-key.js";
import { FumehoodError } from "../../protocol/errors.js";
import { fileError } from "../../protocol/file-errors.js";
import { backup as save } from "../../server/backup/backup.js";
import { restore as load } from "../../server/backup/restore.js";
import type { Progress } from "../../server/backup/volumes.js";
import { type Flags, loadServerSettings } from "../../server/settings.js";
import { interruptible } from "../interrupts.js";
import { say } from "../output.js";
import { ProgressLine } from "../progress.js";
import { counted, printJson } from "../tables.js";

type BackupFlags = Flags & { json?: boolean };

function withProgress(work: (progress: Progress) => Promise<void>): Promise<number> {
  const line = new ProgressLine();
  const onSandbox = (done: number, total: number): void => line.show(() => `${done} of ${total} sandboxes`);
  return interruptible((signal) => work({ signal, onSandbox }).then(() => 0)).finally(() => line.clear());
}

async function opened<Stream extends NodeJS.EventEmitter>(stream: Stream, file: string): Promise<Stream> {
  await once(stream, "open").catch((error) => Promise.reject(fileError(error, file)));
  return stream;
}

export async function backup(file: string, flags: BackupFlags): Promise<number> {
  const { config } = loadServerSettings(flags);
  const isPiped = file === "-";
  if (isPiped && (flags.json || process.stdout.isTTY)) {
    throw new FumehoodError("invalid_input", "With - the backup itself goes to stdout.", {
      hint: "Redirect it, without --json.",
    });
  }
  // An earlier backup of this name stays until the new one is whole.
  const partial = `${file}.${process.pid}.partial`;
  const output = isPiped
    ? process.stdout
    : await opened(createWriteStream(partial, { mode: 0o600, flush: true }), file);
  return withProgress(async (progress) => {
    const { saved, lost, hasSecrets } = await save(config, output, progress);
    if (!isPiped) renameSync(partial, file);
    for (const { tenant, name, id } of lost)
      say(`the files of ${tenant}'s ${name ?? id} were already gone from the engine`);
    const key = config.secretsKey ? "FUMEHOOD_SECRETS_KEY" : join(config.dataDir, KEY_FILE);
    if (hasSecrets) say(`the secrets are saved encrypted; to use them after a restore, keep a copy of ${key}`);
    if (flags.json) printJson({ sandboxes: saved, lost: lost.map(({ id }) => id) });
    else say(`saved the database and ${counted(saved, "sandbox")}`);
  }).finally(() => isPiped || rmSync(partial, { force: true }));
}

export async function restore(file: string, flags: BackupFlags): Promise<number> {
  const { config } = loadServerSettings(flags);
  const input = file === "-" ? process.stdin : await opened(createReadStream(file), file);
  return withProgress(async (progress) => {
    const sandboxes = await load(config, input, progress);
    if (flags.json) printJson({ sandboxes });
    else say(`restored the database and ${counted(sandboxes, "sandbox")}`);
  });
}

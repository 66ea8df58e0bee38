import { once } from "node:events";
import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { text } from "node:stream/consumers";
import type { Fumehood } from "../../client/index.js";
import { type ClientFlags, connectOrOpen, type LocalFlags } from "../hoods.js";
import { say } from "../output.js";
import { printJson, printTable, time } from "../tables.js";

type SecretFlags = ClientFlags & LocalFlags;

async function withSecrets<T>(flags: SecretFlags, work: (secrets: Fumehood["secrets"]) => Promise<T>): Promise<T> {
  await using hood = await connectOrOpen(flags);
  return await work(hood.secrets);
}

/** Never an argument, which other users and the shell's history would see. */
async function readValue(name: string): Promise<string> {
  if (!process.stdin.isTTY) return (await text(process.stdin)).replace(/[\r\n]+$/, "");
  const unseen = new Writable({ write: (_bytes, _encoding, done) => done() });
  const lines = createInterface({ input: process.stdin, output: unseen, terminal: true });
  process.stderr.write(`Value of ${name}: `);
  const [value = ""] = await Promise.race([once(lines, "line"), once(lines, "close")]);
  lines.close();
  process.stderr.write("\n");
  return value;
}

export async function set(name: string, flags: SecretFlags & { host: string[] }): Promise<void> {
  const value = await readValue(name);
  const secret = await withSecrets(flags, (secrets) => secrets.set(name, value, { hosts: flags.host }));
  if (flags.json) printJson(secret);
  else say(`a sandbox that may reach ${secret.hosts.join(" or ")} can now send $${name} there in a header`);
}

export async function list(flags: SecretFlags): Promise<void> {
  printTable(await withSecrets(flags, (secrets) => secrets.list()), flags, {
    NAME: ({ name }) => name,
    HOSTS: ({ hosts }) => hosts.join(" "),
    USER: ({ user }) => user,
    CHANGED: ({ updatedAt }) => time(updatedAt),
  });
}

export async function remove(name: string, flags: SecretFlags): Promise<void> {
  await withSecrets(flags, (secrets) => secrets.remove(name));
  if (flags.json) printJson({ name });
}

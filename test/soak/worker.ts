import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@langchain/langgraph-sdk";
import { expect } from "vitest";
import { execute } from "../support/agent.js";
import { asking } from "../support/hosted.js";

/** Well past the longest outage and every deadline that ends one. */
const HUNG_MS = 150_000;
/** What a call may answer while its engine, container or database is being killed. */
const OUTAGE = /^(sandbox_lost|engine_unavailable|engine_failed|storage_failed|gateway_unavailable)$/;

/** The same numbers for the same seed. */
export function randomFrom(seed: number) {
  let state = seed;
  return (below: number) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((state / 2 ** 32) * below);
  };
}

/** One agent. It keeps its own account of what it was told had happened, and holds its sandbox to that. */
export class Worker {
  readonly problems: string[] = [];
  readonly outcomes = new Map<string, number>();
  /** For each file, the contents that it may have: the last that was acknowledged, and any tried since. */
  private readonly files = new Map<string, Array<string | undefined>>();
  private readonly acknowledged: string[] = [];
  private readonly client: Client;
  private readonly marker: string;
  private snapshot?: string;
  private steps = 0;

  constructor(
    readonly name: string,
    readonly tenant: string,
    readonly hood,
    readonly box,
    private readonly random: (below: number) => number,
    connection: { apiUrl: string; apiKey: string },
  ) {
    // With retries, the client could start a run twice.
    this.client = new Client({ ...connection, callerOptions: { maxRetries: 0 } });
    this.marker = `marker-${tenant}`;
  }

  async step() {
    const kinds = [
      "command",
      "command",
      "command",
      "write",
      "write",
      "read",
      "read",
      "slowCommand",
      "checkSnapshot",
      "run",
    ];
    const kind = kinds[this.random(kinds.length)];
    const timer = new AbortController();
    const hung = sleep(HUNG_MS, "hung", { signal: timer.signal });
    const outcome = await Promise.race([this[kind](`${this.marker}-${this.steps++}`), hung])
      .catch((error) => {
        if (OUTAGE.test(error.code)) return error.code;
        this.problems.push(`${kind}: ${error.code ?? ""} ${error.message}`);
        return "problem";
      })
      .finally(() => timer.abort());
    if (outcome === "hung") this.problems.push(`${kind} hung`);
    this.outcomes.set(outcome ?? "ok", (this.outcomes.get(outcome ?? "ok") ?? 0) + 1);
    await sleep(this.random(2000));
  }

  /** Once nothing is being killed any more. */
  async verify() {
    await expect.poll(() => this.isBusy(), { timeout: HUNG_MS, interval: 500 }).toBe(false);
    await expect.poll(async () => (await this.box.exec("touch ledger")).ending, { timeout: HUNG_MS }).toBe("exited");
    const ledger = (await this.box.files.read("ledger")).split("\n").slice(0, -1);
    const seen = new Set(ledger);
    expect(
      this.acknowledged.filter((line) => !seen.has(line)),
      `lost by ${this.name}`,
    ).toEqual([]);
    expect(
      ledger.filter((line) => !seen.delete(line)),
      `run twice by ${this.name}`,
    ).toEqual([]);
    for (const path of this.files.keys()) await this.read("", path);
    const { stdout } = await this.box.exec("grep -rhao 'marker-[a-z]*' . ~ /tmp | sort -u");
    expect(stdout).toBe(`${this.marker}\n`);
    const audit = JSON.stringify(await this.hood.audit({ limit: 1000 }));
    expect(new Set(audit.match(/marker-[a-z]+/g))).toEqual(new Set([this.marker]));
  }

  async end() {
    await this.client.threads.delete(this.name);
  }

  async start() {
    await this.client.threads.create({ threadId: this.name });
    await this.command(`${this.marker}-start`);
  }

  async command(line: string, before = "") {
    let live = "";
    const onOutput = (text) => (live += text);
    const { ending, exitCode, stdout } = await this.box.exec(`${before}echo ${line} | tee -a ledger`, { onOutput });
    if (ending === "sandbox_lost") return ending;
    expect({ ending, exitCode, stdout }).toEqual({ ending: "exited", exitCode: 0, stdout: `${line}\n` });
    expect(stdout.startsWith(live)).toBe(true);
    this.acknowledged.push(line);
  }

  slowCommand(line: string) {
    return this.command(line, "sleep 2; ");
  }

  async write(line: string) {
    const [path, text] = [`file${this.random(5)}`, `${line}\n`.repeat(1 + this.random(20_000))];
    this.files.getOrInsert(path, [undefined]).push(text);
    await this.box.files.write(path, text);
    this.files.set(path, [text]);
  }

  async read(_: string, path = `file${this.random(5)}`) {
    const text = await this.box.files
      .read(path)
      .catch((error) => (error.code === "file_not_found" ? undefined : Promise.reject(error)));
    const allowed = this.files.get(path) ?? [undefined];
    if (!allowed.includes(text)) throw new Error(`${path} has ${text?.length} characters, from ${text?.slice(0, 30)}`);
  }

  /** It reads what is stored while others' snapshots are taken and collected. */
  async checkSnapshot(line: string) {
    const earlier = this.snapshot;
    this.snapshot = undefined;
    await this.box.files.write("label", `${line}\n`);
    const { id } = await this.box.snapshot();
    this.snapshot = id;
    if (!earlier) return;
    expect((await this.box.diff(earlier, id)).patch).toContain(`\n+${line}\n`);
    await this.box
      .removeSnapshot(earlier)
      .catch((error) => error.code === "snapshot_not_found" || Promise.reject(error));
  }

  /** The hosted agent, in the same sandbox. */
  async run(line: string) {
    const calls = ["a", "b"].map((part) => execute(`echo ${line}-${part} >> ledger; echo done ${line}-${part}`));
    const state = await this.client.runs.wait(this.name, "agent", asking(...calls)).catch(() => undefined);
    const done = JSON.stringify(state ?? "").matchAll(new RegExp(`"done (${line}-.)\\\\n`, "g"));
    this.acknowledged.push(...done.map(([, said]) => said));
    return state ? undefined : "run cut off";
  }

  private async isBusy() {
    return (await this.client.runs.list(this.name)).some(({ status }) => ["pending", "running"].includes(status));
  }
}

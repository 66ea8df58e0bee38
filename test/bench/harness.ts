import { strict as assert } from "node:assert";
import { randomBytes, randomUUID } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { loadConfig } from "../../gateway/config.js";
import { prepareEngine } from "../../gateway/engine/docker/prepare.js";
import type * as Source from "../../gateway/index.js";
import { inToolCall } from "../support/tool-call.js";
import { DockerExecSandbox } from "./baseline.js";

// What users run is the build.
export const fumehood: typeof Source = await import(new URL("../../dist/index.js", import.meta.url).href);
export const { client, image } = await prepareEngine(loadConfig());
export const scratch = mkdtempSync(join(tmpdir(), "fumehood-bench-"));
export const startBaseline = () => DockerExecSandbox.start(client.api, image);
export const theirs = await startBaseline();
export const misses: string[] = [];

export const percentile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];
export const median = (values) => percentile(values, 0.5);
export const text = (lines) => Array.from({ length: lines }, () => `${randomBytes(24).toString("hex")}\n`).join("");
export const unique = (name) => `/workspace/${randomUUID()}/${name}`;
export const show = (ms) => ms.toFixed(ms < 10 ? 2 : 0);

const options = { peers: { type: "boolean" }, width: { type: "boolean" } } as const;
const { values, positionals } = parseArgs({ options, allowPositionals: true });
export const flags = values;
export const only = new RegExp(positionals[0] ?? "", "i");
let section = "";
let heading = "";

export function table(name, columns = ["baseline, ms", "Fumehood, ms", "ratio", "target"]) {
  section = name;
  heading = `\n| ${[name, ...columns].join(" | ")} |\n|${"---|".repeat(columns.length + 1)}\n`;
}

export const wanted = (name) => only.test(`${section}: ${name}`);

export function report(name, figures, met = true) {
  if (!met) misses.push(`${section}: ${name}`);
  console.log(`${heading}| ${name} | ${figures.join(" | ")} |${met ? "" : " MISSED"}`);
  heading = "";
}

/** Every call is a tool call of its own, so that it has a journal key. */
export async function timed(work) {
  const start = performance.now();
  const result = await inToolCall({ thread: randomUUID() }, work);
  const ms = performance.now() - start;
  assert.equal(result.error, undefined);
  return { ms, result };
}

/** `round(backend)` makes fresh data, times one call on it and checks the result. The sides take turns in batches. */
export async function row(ours, name, target, { batches, each = 1 }, round) {
  if (!wanted(name)) return;
  const times = new Map([ours, theirs].map((backend) => [backend, []]));
  for (let batch = 0; batch < batches; batch++) {
    for (const backend of batch % 2 ? [ours, theirs] : [theirs, ours]) {
      for (let index = 0; index < each; index++) times.get(backend).push(await round(backend));
    }
  }
  const [mine, baseline] = [ours, theirs].map((backend) => median(times.get(backend)));
  const ratio = baseline / mine;
  const figures = [show(baseline), show(mine), `${ratio.toFixed(1)}x`, target ? `${target}x` : ""];
  report(name, figures, !target || ratio >= target);
}

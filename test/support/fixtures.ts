import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test as base, expect, inject, onTestFinished } from "vitest";
import { serve } from "../../examples/demo/serve.js";
import { loadConfig } from "../../gateway/config.js";
import { DockerClient } from "../../gateway/engine/docker/client.js";
import { Fumehood, type OpenOptions, type Sandbox, SandboxBackend } from "../../gateway/index.js";
import { getJson, kubectl, podsAndClaims } from "./cluster.js";
import { psql, urlOf } from "./postgres.js";

export const engine = await DockerClient.find(loadConfig().endpoints);
export const docker = engine.api;
/** Where the behaviour suite expects something else of gVisor, docs/images.md states it. */
export const onGvisor = inject("runtime") === "runsc";
/** The settings for the test cluster, if sandboxes are its pods. docs/kubernetes.md states what differs then. */
export const kubernetes = inject("kubernetes");
/** For `expect.poll` and `vi.waitFor`: a bound on a hang, not a measure of speed. */
export const PATIENTLY = { timeout: onGvisor ? 150_000 : 30_000, interval: 50 };

const makeFolder = () => realpathSync(mkdtempSync(join(tmpdir(), "fumehood-test-")));
const postgres = inject("postgres");

/** In the postgres project, each data folder stands for a database of its own on a real server. */
export function locationOf(dataDir: string) {
  return { dataDir, databaseUrl: postgres && urlOf(postgres, basename(dataDir)) };
}

export const envOf = (dataDir: string) => ({
  FUMEHOOD_DATA_DIR: dataDir,
  FUMEHOOD_DATABASE_URL: locationOf(dataDir).databaseUrl ?? "",
});

function makeDataDir() {
  const dataDir = makeFolder();
  if (postgres) psql(urlOf(postgres, "postgres"), `CREATE DATABASE "${basename(dataDir)}"`);
  return dataDir;
}

/** A folder with these files, removed after the test. */
export function folderWith(files: Record<string, string | Uint8Array> = {}) {
  const folder = makeFolder();
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  writeFiles(folder, files);
  return folder;
}

export function writeFiles(folder: string, files: Record<string, string | Uint8Array>) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
}

export function sh(cwd: string, script: string) {
  const identity = { GIT_AUTHOR_NAME: "test", GIT_COMMITTER_NAME: "test", EMAIL: "test@localhost" };
  const env = { ...process.env, ...identity, GIT_CONFIG_GLOBAL: "/dev/null" };
  return execFileSync("bash", ["-ec", script], { cwd, env, encoding: "utf8", stdio: "pipe" });
}

export function query(dataDir: string, sql: string) {
  const { databaseUrl } = locationOf(dataDir);
  if (databaseUrl) {
    const asJson = sql.startsWith("SELECT") ? `SELECT json_agg(found) FROM (${sql}) found` : sql;
    return JSON.parse(psql(databaseUrl, asJson, "fumehood_gateway,fumehood_embedded").trim() || "[]");
  }
  const files = ["gateway", "run", "embedded"].map((owner) => join(dataDir, `${owner}.db`));
  using database = new DatabaseSync(files.find(existsSync), { timeout: 5000 });
  return database
    .prepare(sql)
    .all()
    .map((row) => ({ ...row }));
}

export const instanceIdOf = (dataDir: string) => query(dataDir, "SELECT id FROM instance")[0].id;

/** What the instance in `dataDir` has on the engine. */
export async function resourcesOf(dataDir: string) {
  if (kubernetes) return podsAndClaims(kubernetes.namespace, instanceIdOf(dataDir));
  const filters = { label: [`fumehood.instance=${instanceIdOf(dataDir)}`] };
  const [containers, { Volumes }] = await Promise.all([
    docker.listContainers({ all: true, filters }),
    docker.listVolumes({ filters }),
  ]);
  return { containers: containers.map(({ Id }) => Id), volumes: (Volumes ?? []).map(({ Name }) => Name) };
}

/** Named sandboxes outlive their hood, so the tests remove them themselves. */
export async function removeInstance(dataDir: string) {
  await (kubernetes ? removeFromCluster : removeFromDocker)(dataDir).catch(() => {});
  rmSync(dataDir, { recursive: true, force: true });
}

async function removeFromDocker(dataDir: string) {
  const { containers, volumes } = await resourcesOf(dataDir);
  await Promise.allSettled(containers.map((id) => docker.getContainer(id).remove({ force: true })));
  await Promise.allSettled(volumes.map((name) => docker.getVolume(name).remove()));
}

async function removeFromCluster(dataDir: string) {
  await kubectl(["delete", "pods,pvc", "-A", "--wait=false", `-l=fumehood.instance=${instanceIdOf(dataDir)}`]);
}

export function newDataDir() {
  const dataDir = makeDataDir();
  onTestFinished(() => removeInstance(dataDir));
  return dataDir;
}

/** The behaviour suite runs twice: embedded, and as one user of a real gateway that is generous with limits. */
async function open({ dataDir, ...given }: OpenOptions) {
  const options = { runtime: inject("runtime"), kubernetes, ...given };
  if (!inject("viaGateway")) {
    const hood = await Fumehood.open({ ...locationOf(dataDir), ...options });
    return { hood, close: () => hood.close() };
  }
  const maxLimits = { memoryMb: 8192, cpus: 8, processes: 4096, diskMb: 100_000 };
  const generous = { maxLimits, quota: { containers: 1000 }, newSandboxFreeDiskMb: 0 };
  const { url, token, stop } = await serve(dataDir, { ...generous, ...options }, { env: envOf(dataDir) });
  await using admin = await Fumehood.connect({ url, token });
  const hood = await Fumehood.connect({ url, token: (await admin.tokens.create({ tenant: "t", user: "u" })).token });
  return { hood, close: () => hood.close().finally(() => stop()) };
}

/** A hood of the test's own, with no pool unless it asks for one. */
export async function openHood({ dataDir = newDataDir(), ...options }: OpenOptions = {}) {
  const { hood, close } = await open({ pool: { size: 0 }, dataDir, ...options });
  onTestFinished(close);
  return Object.assign(hood, { dataDir, shutDown: close });
}

export async function removeContainer(box: Sandbox) {
  const { containerId } = await box.info();
  if (kubernetes) await kubectl(["delete", "pod", "-n", kubernetes.namespace, containerId]);
  else await docker.getContainer(containerId).remove({ force: true });
  return containerId;
}

/** What the engine has on record for a container. If it has none, the error matches `NO_CONTAINER`. */
export const inspectContainer = (id: string, namespace = kubernetes?.namespace) =>
  kubernetes ? getJson(namespace, "pod", id) : docker.getContainer(id).inspect();
export const NO_CONTAINER = kubernetes ? /pods ".*" not found/ : /no such container/;

export const untilRemoved = (id: string) =>
  kubernetes
    ? kubectl(["wait", "-n", kubernetes.namespace, "--for=delete", `pod/${id}`, "--timeout=90s"])
    : docker.getContainer(id).wait({ condition: "removed" });

/** Resolves once a command has made this file, which shows that it is under way. */
export async function untilExists(box: Sandbox, path: string) {
  const { ending } = await box.exec(`until [ -e ${path} ]; do sleep 0.02; done`, { timeoutMs: PATIENTLY.timeout });
  expect(ending, `the wait for ${path}`).toBe("exited");
}

/** A spawn returns before its process has done anything. */
export const untilLogged = (process, text: string) =>
  expect.poll(async () => (await process.logs()).text, PATIENTLY).toContain(text);

/** Makes a file in the workspace past the gateway, for when that is away or takes no calls. */
export async function touchThroughDocker(containerId: string, path: string) {
  const exec = await docker.getContainer(containerId).exec({ Cmd: ["touch", `/workspace/${path}`] });
  await exec.start({ Detach: true });
}

/** Skips loudly on a user's machine, and fails in CI. */
export function requires(available: boolean, what: string, skip: (note: string) => never) {
  if (available) return;
  if (process.env.CI) throw new Error(`This test needs ${what}.`);
  console.warn(`SKIPPED: this test needs ${what}.`);
  skip(`needs ${what}`);
}

/** Tests that share one hood for their file, and get a sandbox each. */
export const testWith = (options: OpenOptions) =>
  base.extend<{ hood: Fumehood; box: Sandbox; backend: SandboxBackend }>({
    hood: [
      // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's needs from this pattern
      async ({}, use) => {
        const dataDir = makeDataDir();
        const { hood, close } = await open({ ...options, dataDir });
        await use(Object.assign(hood, { dataDir }));
        await close();
        await removeInstance(dataDir);
      },
      { scope: "file" },
    ],
    box: async ({ hood }, use) => {
      await using box = await hood.sandbox();
      await use(box);
    },
    backend: ({ box }, use) => use(new SandboxBackend(box)),
  });

export const test = testWith({});

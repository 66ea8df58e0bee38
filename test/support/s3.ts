import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CreateBucketCommand, ListObjectsV2Command, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { isInstalled } from "../../scripts/apt.js";

const TOOLS = join(tmpdir(), "fumehood-seaweedfs");
export const BUCKET = "snapshots";
export const S3_ENV = { AWS_ACCESS_KEY_ID: "made-up", AWS_SECRET_ACCESS_KEY: "made-up-secret" };
const credentials = { accessKeyId: S3_ENV.AWS_ACCESS_KEY_ID, secretAccessKey: S3_ENV.AWS_SECRET_ACCESS_KEY };
const clientOf = (endpoint) => new S3Client({ endpoint, region: "us-east-1", forcePathStyle: true, credentials });

function findServer() {
  if (isInstalled("weed")) return "weed";
  if (!existsSync(`${TOOLS}/bin/weed`)) {
    if (!isInstalled("micromamba")) throw new Error("These tests need SeaweedFS's weed on the path, or micromamba.");
    execFileSync("micromamba", ["create", "--yes", "--prefix", TOOLS, "--channel", "conda-forge", "seaweedfs"]);
  }
  return `${TOOLS}/bin/weed`;
}

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** A real S3-compatible server on loopback, with one bucket. */
export async function startS3() {
  const program = findServer();
  const folder = mkdtempSync(join(tmpdir(), "fumehood-s3-"));
  const names = ["s3", "master", "volume", "filer"].flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);
  const ports = await freePorts(names.length);
  const flags = [
    ...names.map((name, index) => `-${name}=${ports[index]}`),
    ...[`-s3.localSocket=${folder}/s3.sock`, `-filer.localSocket=${folder}/filer.sock`, "-s3.port.iceberg=0"],
    ...["-master.telemetry=false", "-master.peers=none", "-volume.max=100", "-master.volumeSizeLimitMB=256"],
  ];
  const server = spawn(program, ["server", "-s3", "-ip=127.0.0.1", `-dir=${folder}`, ...flags], {
    cwd: folder,
    stdio: "ignore",
    env: { PATH: process.env.PATH, ...S3_ENV },
  });
  const stop = async () => {
    if (server.kill("SIGKILL")) await once(server, "exit");
    rmSync(folder, { recursive: true, force: true });
  };
  const endpoint = `http://127.0.0.1:${ports[0]}`;
  const client = clientOf(endpoint);
  const ready = async () => {
    await client.send(new CreateBucketCommand({ Bucket: BUCKET })).catch(() => {});
    await client.send(new PutObjectCommand({ Bucket: BUCKET, Key: "ready", Body: "x".repeat(10_000) }));
    return true;
  };
  for (let tries = 0; !(await ready().catch(() => false)); tries++) {
    if (tries > 300 || server.exitCode !== null)
      await stop().then(() => Promise.reject(new Error("weed did not start")));
    await sleep(200);
  }
  return { endpoint, stop };
}

export async function objectsUnder(endpoint, Prefix) {
  return (await clientOf(endpoint).send(new ListObjectsV2Command({ Bucket: BUCKET, Prefix }))).Contents ?? [];
}

/** For vitest. */
export default async function setup(project) {
  const { endpoint, stop } = await startS3();
  project.provide("s3", endpoint);
  return stop;
}

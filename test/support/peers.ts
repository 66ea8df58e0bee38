import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { Client } from "@langchain/langgraph-sdk";
import { inject, onTestFinished } from "vitest";
import { envOf, kubernetes, newDataDir } from "./fixtures.js";
import { startGateway } from "./gateway.js";
import { scriptedProvider } from "./hosted.js";
import { BUCKET, S3_ENV } from "./s3.js";

export const SECRETS_KEY = "made-up-0123456789abcdef0123456789abcdef";
export const newBucketFolder = () => ({ bucket: BUCKET, endpoint: inject("s3"), prefix: `${randomUUID()}/` });

/** Real gateways on one database, each with a data folder of its own, and one user who is connected to each. */
export async function startPeers(count, given = {}, databaseUrl?: string) {
  const [dataDir, provider] = [newDataDir(), await scriptedProvider()];
  const FUMEHOOD_DATABASE_URL = databaseUrl ?? envOf(dataDir).FUMEHOOD_DATABASE_URL;
  const env = { ...provider.env, ...S3_ENV, FUMEHOOD_DATABASE_URL, FUMEHOOD_SECRETS_KEY: SECRETS_KEY };
  const config = { peerAddress: "127.0.0.1:0", snapshotStore: newBucketFolder(), kubernetes, ...given };
  const first = await startGateway(config, { dataDir, env });
  const token = await first.token("acme", "ann");
  const withClients = async (gateway) =>
    Object.assign(gateway, {
      hood: await gateway.connect(token),
      client: new Client({ apiUrl: gateway.url, apiKey: token, callerOptions: { maxConcurrency: 100 } }),
    });
  const add = async (more = {}) =>
    withClients(await startGateway(config, { env: { ...env, ...more }, admin: first.admin }));
  const gateways = await Promise.all([withClients(first), ...Array.from({ length: count - 1 }, () => add())]);
  return { gateways, add, token, dataDir, config, env };
}

/** As a load balancer does, it gives each connection to the next gateway that takes it. */
export async function balancerOver(gateways) {
  let turn = 0;
  const server = createServer(async (client) => {
    client.on("error", () => {});
    for (const _ of gateways) {
      const upstream = connect(Number(new URL(gateways[turn++ % gateways.length].url).port), "127.0.0.1");
      if (!(await once(upstream, "connect").catch(() => false))) continue;
      client.pipe(upstream.on("error", () => client.destroy())).pipe(client);
      return;
    }
    client.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

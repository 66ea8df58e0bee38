import { defineConfig } from "vitest/config";

/** These fill the processor, the memory or the disk on purpose, so they run alone, after the rest. */
const GREEDY = ["test/behaviour/limits.test.ts"];
const BEHAVIOUR = "test/behaviour/*.test.ts";
const NETWORK_BEHAVIOUR = "test/network/{allow-list,secrets}.test.ts";
const AGENT = "test/agent/*.test.ts";
const WITH_PEERS = ["test/support/postgres.ts", "test/support/s3.ts"];
const viaGateway = { provide: { viaGateway: true } };
const onGvisor = { provide: { runtime: "runsc" }, globalSetup: "test/support/gvisor.ts", testTimeout: 300_000 };
const onCluster = { globalSetup: "test/support/cluster.ts", testTimeout: 300_000 };
const alone = { exclude: [], fileParallelism: false, sequence: { groupOrder: 1 } };

const project = (name: string, include: string[], more = {}) => ({
  extends: true,
  test: { name, include, exclude: GREEDY, ...more },
});

const onPostgres = [
  AGENT,
  "test/gateway/{backup,operation,restart,postgres}.test.ts",
  "test/network/operation.test.ts",
  "test/snapshot-store.test.ts",
  "test/behaviour/{sandbox,processes}.test.ts",
];

export default defineConfig({
  test: {
    maxWorkers: 3,
    // These bound a hang, with room for a slow machine. On two cores the slowest test takes about a minute.
    testTimeout: 180_000,
    hookTimeout: 120_000,
    projects: [
      project("embedded", ["test/*.test.ts", BEHAVIOUR]),
      project("gateway", ["test/gateway/!(postgres).test.ts", BEHAVIOUR], viaGateway),
      project("agent", [AGENT]),
      project("postgres", onPostgres, { globalSetup: "test/support/postgres.ts" }),
      project("peers", ["test/peers/*.test.ts"], { globalSetup: WITH_PEERS }),
      project("embedded, alone", GREEDY, alone),
      project("gateway, alone", GREEDY, { ...alone, ...viaGateway }),
      project("network", ["test/network/*.test.ts"]),
      project("network, gateway", [NETWORK_BEHAVIOUR], viaGateway),
      project("console", ["test/console/*.test.ts"], { globalSetup: "test/support/chromium.ts" }),
      project("manual", ["test/manual/*.test.ts"]),
      project("images", ["test/images/*.test.ts"], { testTimeout: 300_000 }),
      project("gvisor", [BEHAVIOUR, NETWORK_BEHAVIOUR], onGvisor),
      project("gvisor, alone", GREEDY, { ...alone, ...onGvisor }),
      project("soak", ["test/soak/*.test.ts"], { fileParallelism: false, sequence: { groupOrder: 3 } }),
      project("cluster", [BEHAVIOUR, "test/cluster/*.test.ts"], onCluster),
      project("cluster, peers", ["test/peers/takeover.test.ts"], {
        ...onCluster,
        globalSetup: [onCluster.globalSetup, ...WITH_PEERS],
        sequence: { groupOrder: 2 },
      }),
      project("cluster, alone", [...GREEDY, "test/cluster/alone/*.test.ts"], { ...alone, ...onCluster }),
      project("install", ["test/install/*.test.ts"], { testTimeout: 900_000, sequence: { groupOrder: 2 } }),
    ],
  },
});

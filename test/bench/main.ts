// Times Fumehood against the baseline, in turns, and prints the ratios. `npm run bench -- grep` runs matching rows.
import { rmSync } from "node:fs";
import { cpus } from "node:os";
import { agent } from "./agent.js";
import { cluster } from "./cluster.js";
import { webConsole } from "./console.js";
import { embedded } from "./embedded.js";
import { gateway } from "./gateway.js";
import { client, flags, misses, scratch, theirs } from "./harness.js";
import { network } from "./network.js";
import { peers } from "./peers.js";
import { python } from "./python.js";
import { snapshots } from "./snapshots.js";
import { twoGateways } from "./two-gateways.js";
import { width } from "./width/width.js";

try {
  const { Version } = await client.api.version();
  console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.versions.node}, Docker ${Version}`);
  const sections = [embedded, gateway, python, agent, network, webConsole, snapshots, twoGateways, cluster];
  for (const section of flags.peers ? [peers] : flags.width ? [width] : sections) await section();
  console.log(misses.length > 0 ? `\nTargets missed:\n${misses.join("\n")}` : "\nEvery target was met.");
} finally {
  await theirs.destroy();
  rmSync(scratch, { recursive: true });
}

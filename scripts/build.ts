import { spawnSync } from "node:child_process";
import { chmodSync, rmSync } from "node:fs";
import { build } from "esbuild";
import { buildCli } from "./build-cli.js";
import { buildConsole } from "./build-console.js";

rmSync("dist", { recursive: true, force: true });
const tsc = spawnSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "tsconfig.build.json"], {
  stdio: "inherit",
});
if (tsc.status !== 0) process.exit(1);
chmodSync("dist/cli/main.js", 0o755);

// CommonJS starts faster than ESM, and the executor's start is most of a new sandbox's.
await build({
  entryPoints: ["sandbox-image/main.ts"],
  outfile: "dist/executor.cjs",
  bundle: true,
  platform: "node",
  format: "cjs",
  target: "node26",
  minifyWhitespace: true,
  supported: { "dynamic-import": false },
});

await Promise.all([buildCli(), buildConsole()]);

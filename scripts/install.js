// Installs the dependencies unless they are current. Plain JavaScript, since it runs before any compiler is there.
import { spawnSync } from "node:child_process";
import { hash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

if (Number.parseInt(process.versions.node, 10) < 26) {
  console.error(`Fumehood needs Node 26 or later, and this is ${process.versions.node}.`);
  process.exit(1);
}

const stamp = "node_modules/.fumehood-installed";
const wanted = hash("sha256", readFileSync("package-lock.json"));

if (!existsSync(stamp) || readFileSync(stamp, "utf8") !== wanted) {
  console.error("Installing dependencies...");
  const { status } = spawnSync("npm ci --include=dev --no-audit --no-fund --loglevel=error", {
    shell: true,
    stdio: "inherit",
  });
  if (status !== 0) process.exit(1);
  writeFileSync(stamp, wanted);
}

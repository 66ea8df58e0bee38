// Installs the dependencies unless they are current. Plain JavaScript, since it runs before any compiler is there.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

const [major, minor] = process.versions.node.split(".").map(Number);
if (major < 20 || (major === 20 && minor < 19)) {
  console.error(`Fumehood needs Node 20.19 or later, and this is ${process.versions.node}.`);
  process.exit(1);
}

const stamp = "node_modules/.fumehood-installed";
// SQLite's native addon fits one Node version only.
const wanted = createHash("sha256")
  .update(readFileSync("package-lock.json"))
  .update(process.versions.modules)
  .digest("hex");

if (!existsSync(stamp) || readFileSync(stamp, "utf8") !== wanted) {
  console.error("Installing dependencies (about a minute if SQLite has to be compiled)...");
  const { status } = spawnSync("npm ci --include=dev --no-audit --no-fund --loglevel=error", {
    shell: true,
    stdio: "inherit",
  });
  if (status !== 0) {
    console.error("The install failed. Compiling SQLite needs python3, make and a C++ compiler.");
    process.exit(1);
  }
  writeFileSync(stamp, wanted);
}

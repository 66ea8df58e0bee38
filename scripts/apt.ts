import { execSync, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

/** True on Debian and Ubuntu, as root. */
export const canInstall = process.getuid?.() === 0 && existsSync("/etc/debian_version");

export function isInstalled(program: string): boolean {
  return spawnSync("sh", ["-c", 'command -v "$0"', program]).status === 0;
}

/** Installs the package unless its program is there. */
export function install(program: string, debianPackage: string): void {
  if (isInstalled(program)) return;
  console.error(`Installing the package ${debianPackage}...`);
  // One unreachable source fails the update, though the others may have what is needed.
  execSync(`apt-get update -qq; apt-get install -y -qq --no-install-recommends ${debianPackage}`, {
    env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" },
    stdio: "pipe",
  });
}

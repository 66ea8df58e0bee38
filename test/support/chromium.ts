import { execSync } from "node:child_process";
import { chromium } from "playwright-core";
import { canInstall, install, isInstalled } from "../../scripts/apt.js";

const PROGRAMS = ["chromium", "chromium-browser", "google-chrome"];

export const hasChromium = () => PROGRAMS.some(isInstalled);

export function launchChromium() {
  const executablePath = execSync(`command -v ${PROGRAMS.find(isInstalled)}`, { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** For vitest. Where this cannot get a browser, each test says so. */
export default function setup() {
  try {
    if (canInstall && !hasChromium()) install("chromium", "chromium");
  } catch (error) {
    console.warn(`Chromium could not be installed: ${error.message}`);
  }
}

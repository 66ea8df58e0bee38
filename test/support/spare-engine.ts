import { onTestFinished } from "vitest";
import { defaultImageTag } from "../../gateway/engine/docker/image.js";
import { canInstall } from "../../scripts/apt.js";
import { startSpareEngine } from "./engines.js";
import { docker, requires } from "./fixtures.js";

/** An engine of the test's own. */
export async function spareEngine(skip, { images = [defaultImageTag()], ownNetwork = false } = {}) {
  requires(canInstall, "root on Debian or Ubuntu, to start an engine of its own", skip);
  const engine = await startSpareEngine(docker, { images, ownNetwork });
  onTestFinished(engine[Symbol.asyncDispose]);
  return engine;
}

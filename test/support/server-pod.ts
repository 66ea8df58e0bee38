import { randomUUID } from "node:crypto";
import { onTestFinished, vi } from "vitest";
import { defaultImageTag } from "../../gateway/engine/docker/image.js";
import { getJson, kubectl } from "./cluster.js";

/** A web server in a pod that no policy covers. Returns its URL once it answers. */
export async function startServerPod() {
  const name = `server-${randomUUID().slice(0, 8)}`;
  const run = ["run", name, `--image=${defaultImageTag()}`, "--command", "--", "python", "-um", "http.server"];
  await kubectl(run);
  onTestFinished(() => kubectl(["delete", "pod", name, "--now", "--wait=false"]).then(() => {}));
  await kubectl(["wait", "--for=condition=Ready", `pod/${name}`, "--timeout=90s"]);
  const url = `http://${(await getJson("default", "pod", name)).status.podIP}:8000/`;
  await vi.waitFor(() => fetch(url), { timeout: 30_000, interval: 100 });
  return { name, url };
}

/** A command that prints the status of the answer, or 000, going around the gateway's proxy. */
export const directRequest = (url: string) => `curl -s --noproxy '*' -m 3 -o /dev/null -w '%{http_code}' ${url}`;

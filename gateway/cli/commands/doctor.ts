import type { Fumehood } from "../../client/index.js";
import { loadConfig } from "../../config.js";
import { DockerClient } from "../../engine/docker/client.js";
import { ensureDefaultImage } from "../../engine/docker/image.js";
import { FumehoodError } from "../../protocol/errors.js";
import { connect, connectOrOpen, gatewayUrl, wantsGateway } from "../hoods.js";
import { printable } from "../output.js";

/** The user, the capabilities that could ever be gained, and whether the root is read-only. */
const CONFINEMENT = {
  command: "id -u; grep ^CapBnd /proc/self/status; grep -c '^[^ ]* / [^ ]* ro,' /proc/mounts",
  expected: /^1000\nCapBnd:\s+0+\n1\n$/,
};

/** Each check builds on the one before, so it stops at the first failure. Returns the exit code. */
export async function doctor(): Promise<number> {
  let step = "";
  const check = async <T>(name: string, work: () => Promise<T>, describe: (found: T) => string): Promise<T> => {
    step = name;
    const found = await work();
    console.log(`ok    ${name.padEnd(9)}${printable(describe(found))}`);
    return found;
  };

  const checkSandbox = (open: () => Promise<Fumehood>): Promise<string> =>
    check("sandbox", () => trySandbox(open), String);

  try {
    if (wantsGateway()) {
      const hood = await check(
        "gateway",
        async () => connect(),
        () => gatewayUrl(),
      );
      await checkSandbox(async () => hood);
      return 0;
    }
    const config = await check(
      "settings",
      async () => loadConfig(),
      ({ dataDir }) => `Node ${process.versions.node}, data in ${dataDir}`,
    );
    const client = await check(
      "engine",
      () => DockerClient.find(config.endpoints),
      ({ url }) => url,
    );
    await check(
      "limits",
      () => enforcedLimits(client),
      (engine) => engine,
    );
    await check(
      "image",
      () => ensureDefaultImage(client, config.buildNetwork, config.onProgress),
      (tag) => tag,
    );
    await checkSandbox(connectOrOpen);
    return 0;
  } catch (error) {
    const { reason, hint } = FumehoodError.from(error);
    const remedy = hint.includes("fumehood doctor")
      ? "Start Docker, or correct DOCKER_HOST. In a checkout, `npm run setup` starts an engine or says what to install."
      : hint;
    console.log(`FAIL  ${step.padEnd(9)}${reason}\n${" ".repeat(15)}${remedy}`);
    return 1;
  }
}

async function enforcedLimits(client: DockerClient): Promise<string> {
  const info = await client.call("describe itself", () => client.api.info());
  const missing = ["MemoryLimit", "CpuCfsQuota", "PidsLimit"].filter((feature) => !info[feature]);
  if (missing.length > 0) {
    throw new FumehoodError("engine_failed", `The engine cannot enforce ${missing.join(", ")}.`, {
      hint: "Enable these cgroup controllers. Rootless Docker needs cgroup v2 with delegation.",
    });
  }
  return `memory, processor and processes (Docker ${info.ServerVersion}, cgroup v${info.CgroupVersion})`;
}

async function trySandbox(open: () => Promise<Fumehood>): Promise<string> {
  await using hood = await open();
  const box = await hood.sandbox();
  await box.files.write("probe.sh", CONFINEMENT.command);
  const confinement = await box.exec("bash probe.sh");
  const { image } = await box.info();
  // Only the default image is known to have them.
  const versions = image.startsWith("fumehood-sandbox:")
    ? "python --version && pytest --version && ruff --version && git --version"
    : "echo its own image";
  const tools = await box.exec(versions, { mergeOutput: true });
  if (!CONFINEMENT.expected.test(confinement.stdout) || tools.exitCode !== 0) {
    const seen = [confinement.stdout, confinement.stderr, confinement.notice, tools.stdout].join(" ");
    throw new FumehoodError("engine_failed", `The sandbox is not as it should be: ${printable(seen)}`, {
      hint: "Check the engine's default runtime and security settings.",
    });
  }
  return `unprivileged and read-only, with ${tools.stdout.trim().replaceAll("\n", ", ")}`;
}

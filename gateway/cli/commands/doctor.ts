import type { Fumehood } from "../../client/index.js";
import { type Config, commandLineDefaults, loadConfig } from "../../config.js";
import type { Check } from "../../engine/engine.js";
import { diagnoseEngine } from "../../engine/open.js";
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
  const check: Check = async (name, work, describe) => {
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
      loadSettings,
      ({ dataDir }) => `Node ${process.versions.node}, data in ${dataDir}`,
    );
    await diagnoseEngine(config, check);
    await checkSandbox(connectOrOpen);
    return 0;
  } catch (error) {
    const { reason, hint } = FumehoodError.from(error);
    const remedy = hint.includes("fumehood doctor") ? "Check the engine's own log and settings." : hint;
    console.log(`FAIL  ${step.padEnd(9)}${reason}\n${" ".repeat(15)}${remedy}`);
    return 1;
  }
}

/** The same that the trial sandbox gets. */
async function loadSettings(): Promise<Config> {
  if (!commandLineDefaults().config) return loadConfig();
  return (await import("../../server/settings.js")).loadServerSettings({}).config;
}

async function trySandbox(open: () => Promise<Fumehood>): Promise<string> {
  await using hood = await open();
  const box = await hood.sandbox();
  await box.files.write("probe.sh", CONFINEMENT.command);
  const confinement = await box.exec("bash probe.sh");
  const { image } = await box.info();
  // Only the default image is known to have them.
  const versions = image.includes("fumehood-sandbox:")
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

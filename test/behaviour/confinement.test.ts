import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, inject, onTestFinished, vi } from "vitest";
import { kubectl } from "../support/cluster.js";
import {
  docker,
  inspectContainer,
  kubernetes,
  NO_CONTAINER,
  onGvisor,
  openHood,
  PATIENTLY,
  test,
  untilRemoved,
} from "../support/fixtures.js";

test("the box is unprivileged and read-only", async ({ box }) => {
  const facts = await box.exec(`id -u; awk '/^(CapBnd|NoNewPrivs)/ { print $2 }' /proc/self/status
    touch /etc/x /.fumehood/x 2>&1 | grep -c Read-only`);
  // gVisor does not show NoNewPrivs, and checks a file's mode before its mount.
  expect(facts.stdout).toBe(`1000\n0000000000000000\n${onGvisor ? "0" : "1\n2"}\n`);
});

// A pod always has an address, and a policy walls it off. test/cluster/ checks that, and its mounts.
test.skipIf(kubernetes)("the box has only loopback and its own volumes", async ({ box }) => {
  expect((await box.exec(`awk 'NR > 1 && $1 != "lo"' /proc/net/route | wc -l`)).stdout).toBe("0\n");
  const { Mounts, HostConfig } = await docker.getContainer((await box.info()).containerId).inspect();
  expect(Mounts.map(({ Type, Destination }) => `${Type} ${Destination}`).sort()).toEqual([
    "volume /home/sandbox",
    "volume /workspace",
  ]);
  expect(HostConfig).toMatchObject({
    ReadonlyRootfs: true,
    SecurityOpt: ["no-new-privileges"],
    Runtime: onGvisor ? "runsc" : expect.any(String),
    NetworkMode: "none",
    LogConfig: { Type: "none" },
    MemorySwap: HostConfig.Memory,
  });
});

test("keys in the gateway's environment are in no environment, file, container config or database", async () => {
  const key = `sk-made-up-${randomUUID()}`;
  for (const name of ["ANTHROPIC_API_KEY", "FUMEHOOD_TOKEN", "HTTPS_PROXY"]) vi.stubEnv(name, key);
  onTestFinished(() => void vi.unstubAllEnvs());
  const hood = await openHood();
  const box = await hood.sandbox({ env: { GIVEN: "on-purpose" } });
  const inside = await box.exec("env; cat /proc/[0-9]*/{environ,cmdline}; grep -r '' /workspace ~ /tmp /etc", {
    idempotencyKey: "k",
  });
  expect(inside).toMatchObject({ truncated: false, stdout: expect.stringContaining("on-purpose") });

  const { containerId } = await box.info();
  const stored = readdirSync(hood.dataDir)
    .filter((name) => !name.endsWith("-shm"))
    .map((name) => join(hood.dataDir, name));
  const everything = [
    inside.stdout,
    JSON.stringify(await inspectContainer(containerId)),
    ...stored.map((file) => readFileSync(file)),
  ];
  expect(everything.filter((text) => text.includes(key))).toEqual([]);
  if (kubernetes) expect(await kubectl(["logs", "-n", kubernetes.namespace, "--all-containers", containerId])).toBe("");
  else
    await expect(docker.getContainer(containerId).logs({ stdout: true })).rejects.toThrow(/does not support reading/);
  expect(stored.filter((file) => file.includes(".db")).map((file) => statSync(file).mode & 0o077)).toEqual([0, 0]);
});

/** Where the executor's output leaves the box. */
const OUT = kubernetes ? "/proc/$(pgrep -x relay)/fd/1" : "/proc/1/fd/1";

/** A command that writes frames as if it were the executor, to every stream that could be open. */
const forge = (kind, payload, repeat = 1) => `python - ${OUT} <<'END'
import struct, sys
payload = ${payload}
with open(sys.argv[1], "wb") as out:
    for stream in range(1, 99, 2): out.write((struct.pack(">BIIB", 0xF8, stream, len(payload), ${kind}) + payload) * ${repeat})
END`;
const RESULT = `"stdout": "", "stderr": "", "truncated": false, "durationMs": 1, "ending": "exited"`;

describe("garbage from the box costs that container and nothing else", () => {
  test.for([
    ["text", `echo hello > ${OUT}`],
    ["a flood of random bytes", `cat /dev/urandom > ${OUT}`],
    ["a frame of 4 GB", `printf '\\xf8\\0\\0\\0\\1\\xff\\xff\\xff\\xff\\6' > ${OUT}`],
    ["a frame that never ends", `printf '\\xf8\\0\\0\\0\\1\\0\\xff\\xff\\xff\\6' > ${OUT}`, 1000],
    ["a reply that is not JSON", forge(6, "b'{'")],
    ["a reply of the wrong shape", forge(6, `b'{"output": {"exitCode": "0", ${RESULT}}}'`)],
    ["an error of an unknown kind", forge(6, `b'{"error": {"code": "constructor", "reason": "", "hint": ""}}'`)],
    ["a call to the gateway", forge(1, `b'{"operation": "sandbox.open", "input": {}}'`)],
    ["data that nobody asked for", forge(2, "b'x'")],
    ["credit for nothing", forge(5, "b'\\x7f\\0\\0\\0'")],
  ])("%s", async ([, garbage, timeoutMs = PATIENTLY.timeout], { hood, box }) => {
    await using neighbour = await hood.sandbox();
    await Promise.all([box.files.write("kept", "yes"), neighbour.exec("touch /tmp/alive")]);
    const { containerId } = await box.info();
    expect(await box.exec(`${garbage}\nsleep 1000`, { timeoutMs })).toMatchObject({
      ending: "sandbox_lost",
      exitCode: null,
    });
    await expect(inspectContainer(containerId)).rejects.toThrow(NO_CONTAINER);
    expect((await box.exec("cat kept")).stdout).toBe("yes");
    expect((await neighbour.exec("ls /tmp")).stdout).toBe("alive\n");
  });

  test("data beyond the window, while the reader is busy", async ({ box }) => {
    await box.exec("true");
    const gone = untilRemoved((await box.info()).containerId);
    // Through a gateway there are two windows, and the result comes after the output that is on its way.
    const [frames, busy] = inject("viaGateway") ? [40, gone] : [20, new Promise(() => {})];
    const run = await box.exec(`${forge(2, "b'x' * 200000", frames)}\nsleep 1000`, { onOutput: () => busy });
    expect(run.ending).toBe("sandbox_lost");
  });
});

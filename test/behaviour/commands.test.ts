import { createHash, randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect } from "vitest";
import { opening, startScript } from "../support/child.js";
import {
  kubernetes,
  newDataDir,
  onGvisor,
  PATIENTLY,
  removeContainer,
  test,
  untilExists,
} from "../support/fixtures.js";

describe("a command", () => {
  test("gives its output, exit code and ending", async ({ box }) => {
    expect(await box.exec("echo out; echo err >&2; exit 3")).toEqual({
      exitCode: 3,
      stdout: "out\n",
      stderr: "err\n",
      truncated: false,
      durationMs: expect.any(Number),
      ending: "exited",
    });
  });

  test("is a fresh bash in the workspace", async ({ box }) => {
    await box.exec("cd /tmp; export LEFT=over; f() { :; }");
    expect((await box.exec('echo "$PWD,$LEFT,$(type -t f),$0,$#"')).stdout).toBe("/workspace,,,bash,0\n");
  });

  test("takes a folder and variables, whose values stay text", async ({ hood }) => {
    const tricky = 'it\'s $(touch /tmp/ran) `x` \\ "é"\nline';
    await using box = await hood.sandbox({ env: { A: "sandbox", B: "sandbox" } });
    await box.files.write("-it's here/a", "");
    const run = await box.exec('printf "%s|" "$PWD" "$A" "$B"; ls /tmp', { cwd: "-it's here", env: { B: tricky } });
    expect(run.stdout).toBe(`/workspace/-it's here|sandbox|${tricky}|`);
  });

  test.for([
    ["true", { cwd: "missing" }, /'\/workspace\/missing' was not found/],
    ["true", { env: { "A B": "x" } }, /env\.A B.*letters/],
    ["true", { timeoutMs: -1 }, /timeoutMs/],
    ["true", { timeout: 5 }, /"timeout"/],
    ["echo \0", {}, /NUL/],
  ])("is refused with the cause: %j %j", async ([command, options, cause], { box }) => {
    await expect(box.exec(command, options)).rejects.toThrow(cause);
  });

  test.for([
    ["cat <<END\nno newline\nEND", 0, "no newline\n"],
    ["echo hi # note", 0, "hi\n"],
    ['echo "unclosed', 2, ""],
    ["echo a\\", 0, "a\\\n"],
    ["", 0, ""],
    ["read x; echo $?", 0, "1\n"],
    ["kill -TERM $$", 143, ""],
    ["trap 'echo bye' EXIT; set -e; false; echo no", 1, "bye\n"],
    ["yes | head -1; echo $((PIPESTATUS))", 0, "y\n141\n"],
  ])("behaves as in bash, and does not affect the next: %j", async ([command, exitCode, stdout], { box }) => {
    expect(await box.exec(command)).toMatchObject({ exitCode, stdout });
    expect((await box.exec("echo next")).stdout).toBe("next\n");
  });

  test("cannot lock the next one out of the workspace", async ({ box }) => {
    await box.exec("echo kept > a; chmod -R 644 .");
    await removeContainer(box);
    expect((await box.exec("cat a")).stdout).toBe("kept\n");
  });

  test("may be 200 KiB long", async ({ box }) => {
    expect((await box.exec(`wc -c <<END\n${"é".repeat(100 * 1024)}\nEND`)).stdout).toBe(`${200 * 1024 + 1}\n`);
  });

  test("has real pipes", async ({ box }) => {
    expect(await box.exec("echo a > /dev/stderr; echo b | tee /dev/stdout; cat /dev/stdin")).toMatchObject({
      exitCode: 0,
      stdout: "b\nb\n",
      stderr: "a\n",
    });
    expect((await box.exec("sleep 0.1; cat /dev/stdin", { stdin: "given" })).stdout).toBe("given");
  });

  test("that closes its output is still waited for", async ({ box }) => {
    expect((await box.exec("exec >&- 2>&-; sleep 2; touch done; exit 7")).exitCode).toBe(7);
    expect((await box.files.stat("done")).type).toBe("file");
  });

  test("leaves no process behind, even back to back", async ({ box }) => {
    for (let round = 0; round < 500; round++) await box.exec("echo");
    // Its own shell, and up to two spares.
    expect(Number((await box.exec("pgrep -cx bash")).stdout)).toBeLessThanOrEqual(3);
  });

  test("keeps its exit code among 200 at once", async ({ box }) => {
    const runs = await Promise.all(Array.from({ length: 200 }, (_, index) => box.exec(`echo ${index}; exit 42`)));
    expect(runs.map(({ exitCode, stdout }) => [exitCode, stdout])).toEqual(runs.map((_, index) => [42, `${index}\n`]));
  });
});

describe("input", () => {
  test("streams in, whatever its size", async ({ box }) => {
    const pieces = Array.from({ length: 20 }, () => randomBytes(1_000_003));
    const { stdout } = await box.exec("sha256sum", { stdin: Readable.from(pieces) });
    expect(stdout.slice(0, 64)).toBe(createHash("sha256").update(Buffer.concat(pieces)).digest("hex"));
  });

  test("need not be read", async ({ box }) => {
    expect(await box.exec("head -c 3", { stdin: "x".repeat(20_000_000) })).toMatchObject({
      exitCode: 0,
      stdout: "xxx",
    });
  });

  test("that fails half way is not passed off as whole", async ({ box }) => {
    async function* stdin() {
      yield "half";
      await untilExists(box, "started");
      throw new Error("the source broke");
    }
    await expect(box.exec("touch started; cat; touch finished", { stdin: stdin() })).rejects.toThrow(
      "the source broke",
    );
    await expect.poll(async () => (await box.exec("pgrep -x cat")).exitCode, PATIENTLY).toBe(1);
    expect((await box.exec("ls")).stdout).toBe("started\n");
  });
});

describe("output", () => {
  test("arrives while the command runs", async ({ box }) => {
    const seen = [];
    const onOutput = (text, stream) => {
      seen.push([stream, text]);
      return box.files.write("seen", "");
    };
    await box.exec("echo first; until [ -e seen ]; do sleep 0.01; done; echo second >&2", { onOutput });
    expect(seen).toEqual([
      ["stdout", "first\n"],
      ["stderr", "second\n"],
    ]);
  });

  test("reaches a slow reader whole", async ({ box }) => {
    const hash = createHash("sha256");
    const onOutput = (_text, _stream, bytes) => sleep(1, hash.update(bytes));
    const run = await box.exec("seq 3000000 | tee numbers", { onOutput });
    expect(run.truncated).toBe(true);
    expect(hash.digest("hex")).toBe((await box.exec("sha256sum numbers")).stdout.slice(0, 64));
  });

  test("keeps a character that is split in two, and survives invalid bytes", async ({ box }) => {
    let live = "";
    const onOutput = (text) => {
      live += text;
    };
    expect((await box.exec("printf '\\342\\202'; sleep .3; printf '\\254'", { onOutput })).stdout).toBe("€");
    expect(live).toBe("€");
    for (const _ of ["run", "replayed from the journal"]) {
      expect((await box.exec("printf '\\377\\000ok'", { idempotencyKey: "bytes" })).stdout).toBe("\uFFFD\0ok");
    }
  });

  test("of 600 MB keeps its head and tail, in flat memory on both sides", async () => {
    const { code, stdout, stderr } =
      await startScript(`${opening({ dataDir: newDataDir(), kubernetes, limits: { memoryMb: 128 } })}
      const [box, other] = [await hood.sandbox(), await hood.sandbox()];
      const before = process.resourceUsage().maxRSS;
      const results = [];
      for (const onOutput of [undefined, () => {}]) {
        const flood = box.exec("echo FIRST; yes | head -c 600M; echo LAST; exit 3", { onOutput });
        const { stdout: neighbour } = await other.exec("echo fine");
        const { stdout, ...run } = await flood;
        results.push({ ...run, neighbour, head: stdout.slice(0, 8), tail: stdout.slice(-7), cut: /\\[.*\\]/.exec(stdout)[0] });
      }
      console.log(JSON.stringify({ results, grownMb: (process.resourceUsage().maxRSS - before) / 1024 }));
      await hood.close();`).ended;
    expect([code, stderr]).toEqual([0, ""]);
    const { results, grownMb } = JSON.parse(stdout);
    const expected = { exitCode: 3, truncated: true, head: "FIRST\ny\n", tail: "y\nLAST\n", neighbour: "fine\n" };
    expect(results).toMatchObject([expected, expected]);
    expect(results[0].cut).toBe(`[... ${599 * 1024 * 1024 + 11} bytes cut ...]`);
    expect(grownMb).toBeLessThan(150);
  });

  test("just under the limit is whole", async ({ box }) => {
    const run = await box.exec("seq 150000");
    expect(run.truncated).toBe(false);
    expect(run.stdout).toBe(`${Array.from({ length: 150_000 }, (_, index) => index + 1).join("\n")}\n`);
  });
});

describe("background jobs", () => {
  test("do not hold up the call, and live on", async ({ box }) => {
    expect((await box.exec("sleep 6000 & echo started")).stdout).toBe("started\n");
    await expect.poll(async () => (await box.exec("pgrep -x sleep")).exitCode, PATIENTLY).toBe(0);
  });

  test("never block on their pipe, and are in no later result", async ({ box }) => {
    await box.exec(
      "(for i in 1 2 3; do seq 1000000; seq 100000 >&2; done; touch done; while echo on; do sleep 0.01; done) &",
    );
    await untilExists(box, "done");
    expect(await box.exec("sleep 0.1; ls")).toMatchObject({ stdout: "done\n", stderr: "" });
  });
});

describe.for(["timeout", "cancelled"])("ending as %s", (ending) => {
  test("keeps early output, kills every descendant, and spares other commands' jobs", async ({ box }) => {
    await box.exec("tail -f /dev/null & until pgrep -x tail; do :; done");
    const cancel = new AbortController();
    const options = ending === "timeout" ? { timeoutMs: onGvisor ? 10_000 : 3000 } : { signal: cancel.signal };
    const escapes = "setsid sh -c 'sleep 4000; touch late' & (env -i setsid /bin/sleep 4001 &); trap '' TERM";
    const running = box.exec(`echo early; ${escapes}; touch started; wait`, options);
    await untilExists(box, "started");
    cancel.abort();
    expect(await running).toMatchObject({ ending, exitCode: null, stdout: "early\n" });
    expect((await box.exec("pgrep -x 'sleep|sh'; pgrep -cx tail; ls")).stdout).toBe("1\nstarted\n");
  });
});

test("a timeout names the option to raise", async ({ box }) => {
  expect((await box.exec("sleep 100", { timeoutMs: 50 })).notice).toMatch(/50 ms.*timeoutMs/);
});

test("a call that is cancelled beforehand does not run", async ({ box }) => {
  expect((await box.exec("touch ran", { signal: AbortSignal.abort() })).ending).toBe("cancelled");
  expect(await box.files.list()).toEqual([]);
});

test("a cancel ends a command whose reader is stuck", async ({ box }) => {
  const cancel = new AbortController();
  const onOutput = () => new Promise(() => setTimeout(() => cancel.abort(), 200));
  expect((await box.exec("yes", { onOutput, signal: cancel.signal })).ending).toBe("cancelled");
});

test("a reader that throws ends the command", async ({ box }) => {
  const onOutput = () => Promise.reject(new Error("mine"));
  await expect(box.exec("echo x; sleep 1000", { onOutput })).rejects.toThrow("mine");
  await expect.poll(async () => (await box.exec("pgrep -x sleep")).exitCode, PATIENTLY).toBe(1);
});

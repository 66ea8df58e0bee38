import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createDeepAgent } from "deepagents";
import { describe, expect, onTestFinished } from "vitest";
import { ScriptedModel } from "../../examples/demo/scripted-model.js";
import { archive } from "../../gateway/engine/docker/image-api.js";
import { createSandboxAgent, SandboxBackend } from "../../gateway/index.js";
import { execute, REQUEST, toolResults, write } from "../support/agent.js";
import {
  docker,
  folderWith,
  openHood,
  PATIENTLY,
  removeContainer,
  resourcesOf,
  testWith,
} from "../support/fixtures.js";
import { GLIBC, imageOf, MUSL } from "../support/images.js";
import { onLoopback, webServer } from "../support/servers.js";

const test = testWith({ egress: onLoopback({}) });

describe.for([
  ["glibc", GLIBC],
  ["musl, with no bash or Python", MUSL],
  ["nothing at all", "FROM scratch\nCOPY --from=parts /etc/debian_version /\n"],
])("on an image with %s", ([, steps]) => {
  test("commands, files, search, push and pull work, and outlive the container", async ({ hood }) => {
    await using box = await hood.sandbox({ image: await imageOf(steps) });
    const folder = folderWith({ "src/a.txt": "needle é\n" });
    await box.push(folder);
    const run = await box.exec('echo "$(<src/a.txt) $UID $PWD" > b.txt; echo home > ~/c; echo no >&2; exit 3');
    expect(run).toMatchObject({ exitCode: 3, stdout: "", stderr: "no\n" });
    expect((await box.files.grep("needle")).matches).toHaveLength(2);
    expect((await box.exec("while :; do :; done", { timeoutMs: 200 })).ending).toBe("timeout");
    await removeContainer(box);
    await box.pull(folder);
    expect([readFileSync(`${folder}/b.txt`, "utf8"), await box.files.read("~/c")]).toEqual([
      "needle é 1000 /workspace\n",
      "home\n",
    ]);
  });

  test("there is a terminal, and the tools cannot be changed", async ({ hood }) => {
    await using box = await hood.sandbox({ image: await imageOf(steps) });
    const terminal = await box.terminal({ command: "stty size; echo > /.fumehood/x", columns: 91, rows: 17 });
    expect((await terminal.wait()).stdout).toMatch(/^17 91\r\n.*Read-only file system/);
  });
});

test("the image's own programs run, with its PATH and variables, and reach allowed hosts", async ({ hood }) => {
  using web = await webServer();
  const image =
    await imageOf(`${MUSL}RUN mkdir -p /opt/bin && echo 'echo own' > /opt/bin/rg && chmod +x /opt/bin/rg && echo 'ACTIVE=yes' > /activate
ENV PATH=/opt/bin:/bin OWN="a b" LD_LIBRARY_PATH=/lib NODE_OPTIONS=--require=/missing BASH_ENV=/activate
ENTRYPOINT ["false"]
USER 123`);
  await using box = await hood.sandbox({ image, network: { allow: [web.host] } });
  const run = await box.exec(
    `rg; echo $OWN $NODE_OPTIONS $ACTIVE $PATH; /lib/ld-musl-* 2>&1 | head -c 5; wget -qO- ${web.url}`,
  );
  expect(run.stdout).toBe(
    "own\na b --require=/missing yes /opt/bin:/bin:/home/sandbox/.local/bin:/.fumehood/bin\nmusl hello",
  );
});

test("a name that is given to a new image means that one, even with a pool", async () => {
  const [hood, image] = [await openHood({ pool: { size: 1 } }), `fumehood-moving:${randomUUID()}`];
  onTestFinished(() => docker.getImage(image).remove({ force: true }));
  for (const version of ["1", "1", "1", "2"]) {
    await imageOf(`${MUSL}ENV VERSION=${version}`, image);
    await using box = await hood.sandbox({ image });
    expect((await box.exec("echo $VERSION")).stdout).toBe(`${version}\n`);
  }
});

describe("workdir", () => {
  const TESTBED = `${GLIBC}RUN git init -q /testbed && cd /testbed && echo seeded > a && chmod 600 a && git add a \\
    && git -c user.name=test -c user.email=test@localhost commit -qm first`;

  test("starts with what the image has there, which can be changed and is kept", async ({ hood }) => {
    const options = { image: await imageOf(TESTBED), workdir: "/testbed" };
    await using box = await hood.sandbox("evaluation", options);
    const run = await box.exec("pwd; cat a; git rm -q a && git commit -qm second && rm -r .git && touch /workspace");
    expect(run).toMatchObject({ stdout: "/testbed\nseeded\n", stderr: expect.stringContaining("Read-only") });
    await removeContainer(box);
    // Not even an empty one is seeded again.
    await expect.poll(() => box.exec("ls -A"), PATIENTLY).toMatchObject({ exitCode: 0, stdout: "" });
    await expect(hood.sandbox("evaluation", { workdir: "/other" })).rejects.toThrow("cannot be changed");

    await using next = await hood.sandbox(options);
    const folder = folderWith();
    await next.pull(folder);
    expect(readFileSync(`${folder}/a`, "utf8")).toBe("seeded\n");
  });

  test.for([
    ["createSandboxAgent", (hood, options, model) => createSandboxAgent({ hood, ...options, model })],
    [
      "SandboxBackend",
      (hood, options, model) => createDeepAgent({ model, backend: new SandboxBackend(hood, options) }),
    ],
  ])("is where the tools of %s work", async ([, agentOn], { hood }) => {
    const calls = [write("/testbed/b", "written"), execute("cat a b"), ["grep", { pattern: "seeded" }]];
    const agent = agentOn(
      hood,
      { image: await imageOf(TESTBED), workdir: "/testbed" },
      new ScriptedModel(calls.map((call) => [call])),
    );
    const state = await agent.invoke(REQUEST, { configurable: { thread_id: randomUUID() } });
    expect(toolResults(state).slice(1)).toEqual([
      expect.stringContaining("seeded\nwritten"),
      expect.stringContaining("/testbed/a"),
    ]);
  });

  test("may be a folder that the image lacks, but not one that the sandbox needs", async ({ hood }) => {
    await using box = await hood.sandbox({ workdir: "/srv/my app/" });
    expect((await box.exec("touch a && pwd")).stdout).toBe("/srv/my app\n");
    for (const workdir of ["/", "testbed", "/home", "/tmp/a", "/a/../proc", "/.fumehood"])
      await expect(hood.sandbox({ workdir })).rejects.toMatchObject({ code: "invalid_input" });
  });
});

describe("an image that cannot work gets an error that says why, and leaves nothing", () => {
  test.for([
    ["a volume over the executor", `${MUSL}VOLUME /.fumehood/bin`, undefined, /volume in \/.fumehood/],
    ["a file for its workdir", `${MUSL}RUN touch /testbed`, "/testbed", /has a file where one of \/testbed/],
    [
      "a closed folder above its workdir",
      `${MUSL}RUN mkdir -m 700 /root`,
      "/root/app",
      /closes a folder above \/root\/app/,
    ],
  ])("%s", async ([, steps, workdir, reason]) => {
    const hood = await openHood();
    const box = hood.sandbox({ image: await imageOf(steps), workdir });
    await expect(box.then((made) => made.exec("true"))).rejects.toThrow(reason);
    await hood.close();
    expect(await resourcesOf(hood.dataDir)).toEqual({ containers: [], volumes: [] });
  });

  test("another processor", async ({ hood }) => {
    const config = JSON.stringify({ os: "linux", architecture: "s390x", rootfs: { type: "layers", diff_ids: [] } });
    const manifest = JSON.stringify([{ Config: "config.json", RepoTags: ["fumehood-test:s390x"], Layers: [] }]);
    const files = Object.entries({ "config.json": config, "manifest.json": manifest }).map(([name, text]) => ({
      name,
      content: Buffer.from(text),
    }));
    await (await docker.loadImage(await archive(files))).toArray();
    await expect(hood.sandbox({ image: "fumehood-test:s390x" })).rejects.toThrow("is for linux/s390x");
  });
});

test("a toolchain that only root can reach is named when a command is not found", async ({ hood }) => {
  await using box = await hood.sandbox({
    image: await imageOf(`${MUSL}RUN mkdir -m 700 /root\nENV PATH=/root/.cargo/bin:/bin`),
  });
  expect((await box.exec("cargo")).notice).toContain("closes /root/.cargo/bin");
});

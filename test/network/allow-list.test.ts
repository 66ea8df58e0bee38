import { execFileSync } from "node:child_process";
import { hash, randomBytes } from "node:crypto";
import { readFileSync, realpathSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { afterAll, describe, expect } from "vitest";
import { folderWith, PATIENTLY, removeContainer, sh, testWith } from "../support/fixtures.js";
import { listen, makeCertificates, onLoopback, webServer, wheelIndex } from "../support/servers.js";

const tls = makeCertificates();
afterAll(tls.remove);
const test = testWith({ egress: { ...onLoopback(tls), groups: { local: ["localhost:*"] } } });
const decisions = async (hood, box) =>
  (await hood.audit({ sandbox: box.id }))
    .filter(({ operation }) => operation === "network.connect")
    .map(({ detail, outcome }) => `${detail.host}:${detail.port} ${outcome}`)
    .reverse();

describe("the allow-list", () => {
  test("is empty at first, and a refusal says which host and how to allow it", async ({ hood, box, backend }) => {
    using web = await webServer();
    const command = `curl -sS --noproxy '' ${web.url}`;
    const run = await box.exec(command);
    for (const said of [run.stdout, run.notice, (await backend.execute(`${command} -o /dev/null`)).output])
      expect(said).toMatch(new RegExp(`may not reach ${web.host}.*--allow`));
    expect(web.requests).toEqual([]);
    expect(await decisions(hood, box)).toEqual(Array(2).fill(`${web.host} host_not_allowed`));
  });

  test("opens the hosts and ports that it names, to HTTP and HTTPS, and no others", async ({ hood }) => {
    using plain = await webServer();
    using secure = await webServer(undefined, tls);
    using other = await webServer(undefined, tls);
    await using box = await hood.sandbox({ network: { allow: [plain.host, secure.host] } });
    const run = await box.exec(`for url in ${plain.url} ${secure.url} ${other.url}; do curl -s $url; echo " $?"; done`);
    expect(run.stdout).toBe("hello 0\nhello 0\n 56\n");
    expect(other.sockets.size + other.requests.length).toBe(0);
    expect(await decisions(hood, box)).toEqual([
      `${plain.host} ok`,
      `${secure.host} ok`,
      `${other.host} host_not_allowed`,
    ]);
  });

  test("leaves the box itself with only loopback", async ({ hood }) => {
    using web = await webServer();
    await using box = await hood.sandbox({ network: { allow: [web.host] } });
    expect((await box.exec(`curl -s --noproxy '*' http://127.0.0.1:${web.port}`)).exitCode).toBe(7);
  });

  test("holds for each request on a connection, whatever its Host says", async ({ hood }) => {
    using web = await webServer();
    using other = await webServer();
    await using box = await hood.sandbox({ network: { allow: [web.host] } });
    const run = await box.exec(`curl -s -H 'Host: ${other.host}' -w ' %{http_code}\\n' ${web.url} ${other.url}`);
    expect(run.stdout).toMatch(/^hello 200\n.*may not reach.*\n 403\n$/);
    expect([web.requests.map(({ host }) => host), other.requests]).toEqual([[web.host], []]);
  });

  test("changes while the sandbox runs, and closing it ends open connections", async ({ box }) => {
    using web = await webServer((_request, response) => response.write("started"), tls);
    const waiting = await box.spawn(`until curl -sN --noproxy '' -o got ${web.url}; [ -s got ]; do sleep 0.1; done`);
    const { containerId } = await box.info();
    await box.setNetwork({ allow: [web.host] });
    await expect.poll(() => box.files.read("got").catch(() => ""), PATIENTLY).toBe("started");
    await box.setNetwork({ allow: [] });
    expect((await waiting.wait()).ending).toBe("exited");
    await expect.poll(() => web.sockets.size, PATIENTLY).toBe(0);
    expect(await box.info()).toMatchObject({ containerId, network: { allow: [] } });
  });

  test("takes the operator's groups, and nothing that the operator does not permit", async ({ hood, box }) => {
    using web = await webServer();
    await box.setNetwork({ allow: ["local"] });
    for (const [entry, message] of [
      ["packages.example.test", /does not permit.*It permits local, localhost/],
      ["*", /does not permit/],
      ["remote", /no group of hosts named 'remote'.*local/],
      ["https://localhost/simple", /no scheme or path/],
    ]) {
      await expect(box.setNetwork({ allow: [entry] })).rejects.toThrow(message);
      await expect(hood.sandbox({ network: { allow: [entry] } })).rejects.toThrow(message);
    }
    expect((await box.exec(`curl -s ${web.url}`)).stdout).toBe("hello");
  });

  test("is not passed on by the pool, or shared with a neighbour", async ({ hood }) => {
    using web = await webServer();
    for (const allow of [[web.host], [web.host], undefined, undefined]) {
      await using box = await hood.sandbox({ network: allow && { allow } });
      expect((await box.exec(`curl -sf --noproxy '' ${web.url}`)).stdout).toBe(allow ? "hello" : "");
    }
  });
});

describe("with no set-up", () => {
  test("pip installs a project's dependencies, which outlive the container", async ({ hood, box }) => {
    using index = await webServer(await wheelIndex(box), tls);
    await box.setNetwork({ allow: [index.host] });
    await box.files.write("test_it.py", "import hatchling, pathspec\ndef test_it(): assert pathspec.PathSpec\n");
    const install = await box.exec(`PIP_CONFIG_FILE=/dev/null pip install -i ${index.url}/simple hatchling`);
    expect(install).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("Downloading pathspec") });
    await box.setNetwork({ allow: [] });
    await removeContainer(box);
    await expect.poll(async () => (await box.exec("pytest -q")).stdout, PATIENTLY).toContain("1 passed");
    expect(await decisions(hood, box)).toContain(`${index.host} ok`);
  });

  test("npm installs a package", async ({ box }) => {
    const manifest = { name: "answer", version: "1.0.0" };
    const folder = folderWith({
      "package/package.json": JSON.stringify(manifest),
      "package/index.js": "console.log(42)",
    });
    const npm = join(realpathSync(sh("/", "command -v npm").trim()), "../..");
    sh(folder, "tar czf answer.tgz package");
    using registry = await webServer((request, response) => {
      if (request.url.endsWith(".tgz")) return response.end(readFileSync(join(folder, "answer.tgz")));
      const versions = { "1.0.0": { ...manifest, dist: { tarball: `${registry.url}/answer.tgz` } } };
      response.end(JSON.stringify({ ...manifest, versions, "dist-tags": { latest: "1.0.0" } }));
    }, tls);
    await box.setNetwork({ allow: [registry.host] });
    await box.exec("mkdir ~/npm; tar xC ~/npm", {
      stdin: execFileSync("tar", ["chC", npm, "."], { maxBuffer: 2 ** 28 }),
    });
    // The image's only Node is the executor's.
    const run = await box.exec(`node() { /.fumehood/lib/runtime "$@"; }
      node ~/npm/bin/npm-cli.js install --silent --no-audit --registry ${registry.url} answer
      node -e 'require("answer")'`);
    expect(run).toMatchObject({ stderr: "", stdout: "42\n" });
  });
});

describe("a connection", () => {
  test.for(["http", "https"])("carries large bodies whole, both ways, over %s", async (scheme, { box }) => {
    using echo = await webServer((request, response) => request.pipe(response), scheme === "https" ? tls : undefined);
    const content = randomBytes(24 * 2 ** 20);
    await Promise.all([box.setNetwork({ allow: [echo.host] }), box.files.write("big", content)]);
    expect((await box.exec(`curl -sS -T big ${echo.url} | sha1sum`)).stdout).toBe(`${hash("sha1", content)}  -\n`);
  });

  test("gets its answer after it has closed its own side", async ({ box }) => {
    const count = async (socket) => socket.end(`${(await socket.iterator({ destroyOnReturn: false }).next()).value}!`);
    using server = await listen(
      createServer({ allowHalfOpen: true }, (socket) => socket.once("readable", () => setTimeout(count, 200, socket))),
    );
    await box.setNetwork({ allow: [server.host] });
    const run = await box.exec(`python - <<'END'
import socket
with socket.create_connection(("127.0.0.1", 61080)) as proxy:
    proxy.sendall(b"CONNECT ${server.host} HTTP/1.1\\r\\n\\r\\nearly")
    proxy.shutdown(socket.SHUT_WR)
    print(proxy.makefile().read())
END`);
    expect(run.stdout).toBe("HTTP/1.1 200 Connection established\n\nearly!\n");
  });

  test("waits its turn when there are hundreds, which their client keeps open", async ({ box }) => {
    using web = await webServer((_request, response) => setTimeout(() => response.end("x"), 100));
    await box.setNetwork({ allow: [web.host] });
    const run = await box.exec(`curl -s -Z --parallel-immediate --parallel-max 200 '${web.url}/[1-600]'`);
    expect(run).toMatchObject({ exitCode: 0, stdout: "x".repeat(600) });
  });

  test("that is cut short does not pass for whole, and a closed port is named", async ({ box }) => {
    using web = await webServer((_request, response) => response.write("half", () => response.destroy()));
    await box.setNetwork({ allow: [web.host] });
    expect((await box.exec(`curl -s ${web.url}`)).exitCode).toBeGreaterThan(0);
    web.server.close();
    expect((await box.exec(`curl -s ${web.url}`)).notice).toContain(`${web.host} could not be reached`);
  });

  test("that sends garbage costs only itself", async ({ box }) => {
    using web = await webServer();
    await box.setNetwork({ allow: [web.host] });
    const run =
      await box.exec(`for junk in "$(head -c 200000 /dev/urandom | base64 -w0)" 'CONNECT a:b:c HTTP/1.1' 'GET / HTTP/1.1'; do
      (exec 3<>/dev/tcp/127.0.0.1/61080; printf '%s\\r\\n\\r\\n' "$junk" >&3; cat <&3) > /dev/null 2>&1; done; curl -s ${web.url}`);
    expect(run).toMatchObject({ ending: "exited", stdout: "hello" });
  });
});

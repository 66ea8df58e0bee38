import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { afterAll, describe, expect, onTestFinished } from "vitest";
import { docker, folderWith, sh, testWith } from "../support/fixtures.js";
import { gitServer, makeCertificates, onLoopback, webServer } from "../support/servers.js";

const tls = makeCertificates();
afterAll(tls.remove);
const test = testWith({ egress: onLoopback(tls) });
const VALUE = `made-up/${randomBytes(16).toString("hex")}`;
const SHOWN = "fumehood-secret-TOKEN";
const BEARER = '-H "Authorization: Bearer $TOKEN"';

/** A server that the secret belongs to. The box may reach every server on this machine. */
async function owner({ hood, box }, answer = undefined, certificates = tls) {
  const server = await webServer(answer, certificates);
  onTestFinished(server[Symbol.dispose]);
  await hood.secrets.set("TOKEN", VALUE, { hosts: [server.host] });
  await box.setNetwork({ allow: ["localhost:*", "127.0.0.1:*"] });
  return server;
}

test("the box has a placeholder, and the server gets the value in bearer, custom and basic headers", async ({
  hood,
  box,
}) => {
  const { url, requests } = await owner({ hood, box });
  const run = await box.exec(`echo $TOKEN; curl -sS ${BEARER} ${url}; curl -sS -H "X-Key: $TOKEN" ${url}
    curl -sS -u "ann:$TOKEN" "${url}/path?$TOKEN"
    python -c 'import os, urllib.request as r; print(r.urlopen(r.Request("${url}", headers={"Key": os.environ["TOKEN"]})).status)'`);
  expect(run).toMatchObject({ stderr: "", stdout: `${SHOWN}\nhellohellohello200\n` });
  expect(requests).toMatchObject([
    { authorization: `Bearer ${VALUE}` },
    { "x-key": VALUE },
    { authorization: `Basic ${btoa(`ann:${VALUE}`)}`, url: `/path?${SHOWN}` },
    { key: VALUE },
  ]);
  const uses = (await hood.audit({ sandbox: box.id })).filter(({ operation }) => operation === "secret.use");
  expect(uses.map(({ detail }) => `${detail.names} ${detail.path}`)).toEqual([
    "TOKEN /",
    "TOKEN /path",
    "TOKEN /",
    "TOKEN /",
  ]);
});

test("a private repository is cloned and pushed to, with a token that is nowhere in the box", async ({ hood, box }) => {
  const root = folderWith({ "work/file": "private\n" });
  sh(root, "cd work; git init -qb main; git add .; git commit -qm first; git clone -q --bare . ../repo.git");
  const { url } = await owner({ hood, box }, gitServer(root, VALUE));
  const run = await box.exec(
    `GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git clone ${url}/repo.git && cd repo && cat file &&
    head -c 3000000 /dev/urandom > new && git add new && git commit -qm second && git push -q`,
  );
  expect(run).toMatchObject({
    exitCode: 0,
    stdout: "private\n",
    stderr: expect.stringContaining("Authorization: Basic"),
  });
  expect(sh(root, "git -C repo.git log --format=%s")).toBe("second\nfirst\n");

  const inside = await box.exec("env; cat /proc/[0-9]*/{environ,cmdline} repo/.git/config");
  const everything = [
    JSON.stringify([run, inside, await docker.getContainer((await box.info()).containerId).inspect()]),
    JSON.stringify([await hood.audit(), await hood.secrets.list()]),
    ...readdirSync(hood.dataDir)
      .filter((name) => !name.endsWith("-shm"))
      .map((name) => readFileSync(join(hood.dataDir, name))),
  ];
  const spellings = [VALUE, btoa(`x-access-token:${VALUE}`)];
  expect(everything.filter((text) => spellings.some((one) => text.includes(one)))).toEqual([]);
  const search = await box.exec("grep -rlFf - /workspace ~ /tmp /dev/shm", {
    stdin: [...spellings, "PRIVATE KEY"].join("\n"),
  });
  expect(search).toMatchObject({ exitCode: 1, stdout: "" });
});

describe("the value does not go", () => {
  test("to another host or port, whose TLS is left alone", async ({ hood, box }) => {
    const { port, url, requests } = await owner({ hood, box });
    using other = await webServer(undefined, tls);
    const issuers = await box.exec(`for url in ${other.url} https://127.0.0.1:${port} ${url}; do
      curl -sv ${BEARER} $url 2>&1 | grep -o 'issuer: .*'; done`);
    expect(issuers.stdout).toBe("issuer: CN=test-ca\nissuer: CN=test-ca\nissuer: CN=Fumehood gateway\n");
    const sent = [...other.requests, ...requests].map(({ authorization }) => authorization.slice(7));
    expect(sent).toEqual([SHOWN, SHOWN, VALUE]);
  });

  test("after a redirect", async ({ hood, box }) => {
    using other = await webServer(undefined, tls);
    const { url } = await owner({ hood, box }, (request, response) =>
      response.writeHead(302, { location: `${other.url}/?${encodeURIComponent(request.headers["x-key"])}` }).end(),
    );
    expect((await box.exec(`curl -sS --location-trusted -H "X-Key: $TOKEN" ${url}`)).stdout).toBe("hello");
    expect(other.requests).toMatchObject([{ "x-key": SHOWN, url: `/?${SHOWN}` }]);
  });

  test("under another Host", async ({ hood, box }) => {
    const { url, requests } = await owner({ hood, box });
    for (const words of ["-H 'Host: other.example.test'", "-H Host:", "--request-target https://other.example.test/"])
      expect((await box.exec(`curl -s ${BEARER} ${words} ${url}`)).stdout).toContain("named another host");
    expect(requests).toEqual([]);
    await box.exec(`curl -s ${BEARER} -H 'X-Forwarded-Host: other.example.test' ${url}`);
    expect(Object.keys(requests[0])).not.toContain("x-forwarded-host");
  });

  test("over plain HTTP", async ({ hood, box }) => {
    const { url, requests } = await owner({ hood, box }, undefined, null);
    await box.exec(`curl -s ${BEARER} ${url}`);
    expect(requests).toMatchObject([{ authorization: `Bearer ${SHOWN}` }]);
  });

  test("to a server that cannot prove its name, even if the client does not care", async ({ hood, box }) => {
    const stranger = makeCertificates();
    stranger.remove();
    const { url, requests } = await owner({ hood, box }, undefined, stranger);
    expect((await box.exec(`curl -sk ${BEARER} ${url}`)).notice).toMatch(/could not be reached.*certificate/);
    expect(requests).toEqual([]);
  });

  test("to its host if the sandbox may not reach that", async ({ hood, box }) => {
    const { url, requests } = await owner({ hood, box });
    await box.setNetwork({ allow: [] });
    expect((await box.exec(`curl -s --noproxy '' ${BEARER} ${url}`)).notice).toContain("may not reach");
    expect(requests).toEqual([]);
  });

  test("once it is removed, even on a connection that is open", async ({ hood, box }) => {
    const { url, requests } = await owner({ hood, box }, async (request, response) => {
      if (request.url === "/1") await hood.secrets.remove("TOKEN");
      response.end();
    });
    await box.exec(`curl -s ${BEARER} ${url}/1 ${url}/2`);
    expect(requests.map(({ authorization }) => authorization.slice(7))).toEqual([VALUE, SHOWN]);
    expect((await box.exec("echo $TOKEN")).stdout).toBe("\n");
  });
});

describe("an echo is scrubbed", () => {
  test.for([
    ["identity", Buffer.from],
    ["gzip", gzipSync],
    ["deflate", deflateSync],
    ["br", brotliCompressSync],
  ])("in a body that is sent a byte at a time, as %s", async ([encoding, encode], { hood, box }) => {
    const { url } = await owner({ hood, box }, async ({ headers }, response) => {
      const body = encode(`é ${headers.authorization} ${VALUE.slice(0, 9)}`);
      response.writeHead(200, { "content-encoding": encoding, "content-length": body.length });
      for (const byte of body) response.write(Buffer.of(byte), await sleep(1));
      response.end();
    });
    const run = await box.exec(`curl -sS --compressed ${BEARER} ${url}`);
    expect(run).toMatchObject({ exitCode: 0, stdout: `é Bearer ${SHOWN} ${VALUE.slice(0, 9)}` });
  });

  test("in headers, the status line and basic credentials", async ({ hood, box }) => {
    const { url } = await owner({ hood, box }, ({ headers }, response) =>
      response.writeHead(401, `Bad ${VALUE}`, { "set-cookie": ["a=1", `b=${VALUE}`] }).end(headers.authorization),
    );
    const { stdout } = await box.exec(`curl -si -u "ann:$TOKEN" ${url}`);
    for (const part of [`401 Bad ${SHOWN}`, "a=1", `b=${SHOWN}`, `Basic ${btoa(`ann:${SHOWN}`)}`])
      expect(stdout).toContain(part);
    expect(stdout).not.toContain(VALUE);
  });

  test("or, in an encoding that cannot be read, the answer is refused", async ({ hood, box }) => {
    const { url } = await owner({ hood, box }, (_request, response) =>
      response.setHeader("content-encoding", "zstd").end(VALUE),
    );
    expect((await box.exec(`curl -s ${BEARER} ${url}`)).stdout).toMatch(/^Fumehood: .* cannot be checked for secrets/);
  });
});

test.for([
  ["TOKEN", "short", ["localhost"], /at least 8/],
  ["TOKEN", `${VALUE}\r\nHost: other`, ["localhost"], /one line/],
  ["TOKEN", VALUE, ["*.example.test"], /one host/],
  ["TOKEN", VALUE, [], /hosts/],
  ["https_proxy", VALUE, ["localhost"], /needs that variable/],
  ["a b", VALUE, ["localhost"], /letters, digits/],
])("a bad secret is refused, without being quoted: %#", async ([name, value, hosts, message], { hood }) => {
  const error = await hood.secrets.set(name, value, { hosts }).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain(value);
});

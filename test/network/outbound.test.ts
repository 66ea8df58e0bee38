// The resolver and the dialler here only record, or lead to a server that the test has started.
import { execFileSync } from "node:child_process";
import { connect } from "node:net";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import * as fc from "fast-check";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { loadConfig } from "../../gateway/config.js";
import { Outbound, systemWires } from "../../gateway/egress/outbound.js";
import { Relay } from "../../gateway/egress/relay.js";
import { Scrubber } from "../../gateway/egress/scrubber.js";
import { LOCAL, linkTo, openHost } from "../../gateway/host.js";
import { Fumehood } from "../../gateway/index.js";
import { isCovered, parsePattern, parseTarget, WEB_PORTS } from "../../gateway/protocol/hosts.js";
import { openStorage } from "../../gateway/storage/open.js";
import { startScript } from "../support/child.js";
import { newDataDir } from "../support/fixtures.js";
import { makeCertificates, webServer } from "../support/servers.js";

const PUBLIC = "93.184.215.14";
const tls = makeCertificates();
afterAll(tls.remove);

function recorder(addressesOf, { realPorts = [] } = {}) {
  const [resolved, dialled] = [[], []];
  const wires = {
    async resolve(name) {
      resolved.push(name);
      return addressesOf(name, resolved.length);
    },
    async dial(addresses, port, signal) {
      dialled.push(`${addresses} ${port}`);
      if (realPorts.includes(port)) return systemWires.dial(["127.0.0.1"], port, signal);
      throw new Error("only recorded");
    },
  };
  return { resolved, dialled, wires };
}

async function boxWith(wires, allow, { egress = {}, env = {} } = {}) {
  const outside = { https_proxy: "", HTTPS_PROXY: "", http_proxy: "", HTTP_PROXY: "", no_proxy: "", NO_PROXY: "" };
  const config = loadConfig(
    { dataDir: newDataDir(), pool: { size: 0 }, egress },
    { ...process.env, ...outside, ...env },
  );
  const host = await openHost(
    { ...config, egress: { ...config.egress, wires } },
    await openStorage(config, "embedded"),
  );
  const hood = new Fumehood(linkTo(host, LOCAL));
  onTestFinished(() => hood.close());
  return { hood, box: await hood.sandbox({ network: { allow } }) };
}

/** Sends the target as it is spelled. curl would tidy it first. */
const ask = async (box, target) =>
  (
    await box.exec(
      `exec 3<>/dev/tcp/127.0.0.1/61080; printf 'CONNECT %s HTTP/1.1\\r\\n\\r\\n' "$TO" >&3; head -1 <&3`,
      { env: { TO: target } },
    )
  ).stdout;

const NOT_PUBLIC = [
  ...[
    "127.0.0.1",
    "127.9.9.9",
    "0.0.0.0",
    "10.0.0.1",
    "172.16.0.1",
    "192.168.1.1",
    "100.100.100.200",
    "169.254.169.254",
  ],
  ...["168.63.129.16", "224.0.0.1", "255.255.255.255", "::1", "::", "fe80::1", "fd00:ec2::254", "::ffff:10.0.0.1"],
  ...["::ffff:a9fe:a9fe", "::127.0.0.1", "64:ff9b::7f00:1", "2002:7f00:1::", "2001::1", "fec0::1"],
];
const SPELLINGS = [
  "2130706433",
  "0x7f000001",
  "0177.0.0.1",
  "127.1",
  "0",
  "0xa9.0xfe.0xa9.0xfe",
  "127.0.0.1.",
  "[0:0:0:0:0:FFFF:7F00:1]",
];

describe("addresses that are not public", () => {
  test("are refused in any spelling, and behind any name, even if the sandbox may reach all", async () => {
    const { dialled, wires } = recorder((name) => [NOT_PUBLIC[Number.parseInt(name.slice(1), 10)]]);
    const { hood, box } = await boxWith(wires, ["*:*"]);
    const literals = NOT_PUBLIC.map((address) => (address.includes(":") ? `[${address}]` : address));
    const targets = [...literals, ...SPELLINGS, ...NOT_PUBLIC.map((_, index) => `n${index}.example.test`)];
    for (const target of targets)
      expect(await ask(box, `${target}:80`), target).toMatch(/ 403 .*private or local.*egress\.private/);
    expect(dialled).toEqual([]);
    expect((await hood.audit({ limit: 1000 })).filter(({ outcome }) => outcome === "address_not_allowed")).toHaveLength(
      targets.length,
    );
  });

  test("are reached if the operator names them, by name or by range", async () => {
    const names = { "git.example.test": "192.168.1.5", "in.example.test": "10.1.2.3", "out.example.test": "10.2.2.3" };
    const { dialled, wires } = recorder((name) => [names[name]]);
    const { box } = await boxWith(wires, ["*:*"], { egress: { private: ["git.example.test:443", "10.1.0.0/16"] } });
    for (const target of [...Object.keys(names), "git.example.test:22", "192.168.1.5"]) await ask(box, target);
    expect(dialled).toEqual(["192.168.1.5 443", "10.1.2.3 443"]);
  });
});

test("a name is resolved once, and only the addresses that passed are dialled", async () => {
  const { resolved, dialled, wires } = recorder((_name, count) => (count === 1 ? ["10.0.0.1", PUBLIC] : ["127.0.0.1"]));
  const { box } = await boxWith(wires, ["moving.example.test"]);
  expect(await ask(box, "Moving.Example.Test.:443")).toContain("only recorded");
  expect(await ask(box, "moving.example.test:443")).toContain("private or local");
  expect([resolved, dialled]).toEqual([Array(2).fill("moving.example.test"), [`${PUBLIC} 443`]]);
});

test("a name that is not allowed is not even looked up", async () => {
  const { resolved, wires } = recorder(() => [PUBLIC]);
  const { box } = await boxWith(wires, ["a.example.test", "*.example.org:8443"]);
  const allowed = ["a.example.test:80", "a.example.test:443", "x.y.example.org:8443"];
  const refused = [
    "a.example.test:22",
    "b.a.example.test",
    "example.org:8443",
    "x.example.org",
    "badexample.org:8443",
    PUBLIC,
  ];
  for (const target of refused) expect(await ask(box, target), target).toContain("may not reach");
  for (const target of ["a.example.test@b.test", "a.example.test/@b.test", "*.example.org:8443"])
    expect(await ask(box, target)).toMatch(/ 400 /);
  for (const target of allowed) await ask(box, target);
  expect(resolved).toEqual(allowed.map((target) => target.split(":")[0]));
});

test("an upstream proxy and CA are honoured, for tunnels, plain HTTP and secrets", async () => {
  using site = await webServer(undefined, tls);
  using proxy = await webServer((_request, response) => response.end("proxied"));
  proxy.server.on("connect", ({ url, headers }, client) => {
    proxy.requests.push({ url, ...headers });
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(connect(site.port, "127.0.0.1").on("error", () => {})).pipe(client);
  });
  const names = { "proxy.example.test": "10.0.0.1", "inside.example.test": "10.0.0.2", "a.direct.test": PUBLIC };
  const { dialled, wires } = recorder((name) => (names[name] ? [names[name]] : Promise.reject(new Error("unknown"))), {
    realPorts: [proxy.port],
  });
  const address = `http://ann:p%40ss@proxy.example.test:${proxy.port}`;
  const env = { HTTPS_PROXY: address, http_proxy: address, NO_PROXY: ".direct.test", NODE_EXTRA_CA_CERTS: tls.ca };
  const { hood, box } = await boxWith(wires, ["*"], { env });
  await hood.secrets.set("KEY", "made-up-value", { hosts: ["api.example.test"] });

  const run = await box.exec(
    `curl -sS http://a.example.test/x https://b.example.test; curl -sS -H "Key: $KEY" https://api.example.test; env`,
  );
  expect(run.stdout).toMatch(/^proxiedhellohello/);
  expect(run.stdout).not.toContain("proxy.example.test");
  const urls = ["http://a.example.test/x", "b.example.test:443", "api.example.test:443"];
  expect(proxy.requests).toMatchObject(
    urls.map((url) => ({ url, "proxy-authorization": `Basic ${btoa("ann:p@ss")}` })),
  );
  expect(site.requests[1].key).toBe("made-up-value");

  expect(await ask(box, "inside.example.test")).toContain("private or local");
  await ask(box, "a.direct.test");
  expect(dialled.slice(3)).toEqual([`${PUBLIC} 443`]);
});

test("a certificate for another name gets no secret", async () => {
  using site = await webServer(undefined, tls);
  const { wires } = recorder(() => [PUBLIC], { realPorts: [site.port] });
  const outbound = new Outbound({ ...loadConfig({ egress: { ca: tls.ca } }, {}).egress, wires });
  const { signal } = new AbortController();
  const open = async (host) =>
    outbound.secureTunnel(await outbound.route(parseTarget(host, site.port), "tunnel", signal), signal);
  (await open("a.example.test")).destroy();
  await expect(open("a.example.org")).rejects.toThrow("does not match");
});

test("a request goes out on a new connection whose session tickets have arrived and are not yet read", async () => {
  const site = startScript(`import { createServer } from "node:https";
    const server = createServer(${JSON.stringify({ key: String(tls.key), cert: String(tls.cert) })}, (_, response) => response.end("hello"));
    server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));`);
  const target = parseTarget("a.example.test", Number(await site.printed("\n")));
  const { wires } = recorder(() => [PUBLIC], { realPorts: [target.port] });
  const outbound = new Outbound({ ...loadConfig({ egress: { ca: tls.ca } }, {}).egress, wires });
  const { signal } = new AbortController();
  const relay = new Relay(target, async () => {
    const socket = await outbound.secureTunnel(await outbound.route(target, "tunnel", signal), signal);
    // The handshake's last message leaves, and this process reads nothing while the server answers it.
    await setImmediate();
    execFileSync("sleep", ["0.5"]);
    return socket;
  });
  onTestFinished(() => relay.destroy());
  expect(await text(await relay.send(Readable.from([]), {}))).toBe("hello");
});

test.for([
  ["a.example.org", ["*.example.org"], true],
  ["*.a.example.org:443", ["*.example.org"], true],
  ["a.example.org", ["a.example.org:80", "a.example.org:443"], true],
  ["*.example.org", ["a.example.org", "*.a.example.org"], false],
  ["a.example.org:*", ["a.example.org"], false],
  ["a.example.org", ["a.example.org:443"], false],
  ["*", ["*.org"], false],
])("%s within %j: %s", ([narrow, wide, covered]) => {
  const parse = (entry) => parsePattern(entry, WEB_PORTS);
  expect(isCovered(parse(narrow), wide.map(parse))).toBe(covered);
});

test("scrubbing gives the same text however it is cut into pieces", async () => {
  const word = (minLength, maxLength) => fc.string({ unit: fc.constantFrom("a", "b"), minLength, maxLength });
  const property = fc.asyncProperty(
    fc.array(word(2, 5), { minLength: 1, maxLength: 3 }),
    fc.array(word(0, 6)),
    async (hidden, pieces) => {
      const scrubber = new Scrubber(hidden.map((one) => [one, "#"]));
      const expected = pieces
        .join("")
        .replace(new RegExp(hidden.toSorted((a, b) => b.length - a.length).join("|"), "g"), "#");
      expect(await text(Readable.from(pieces.map((piece) => Buffer.from(piece))).pipe(scrubber.stream()))).toBe(
        expected,
      );
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});

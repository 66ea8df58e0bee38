import { copyFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { execute } from "../support/agent.js";
import { folderWith, newDataDir, PATIENTLY, query } from "../support/fixtures.js";
import { cli, startGateway } from "../support/gateway.js";
import { startHosted } from "../support/hosted.js";
import { script } from "../support/provider.js";
import { makeCertificates, onLoopback, webServer } from "../support/servers.js";

const tls = makeCertificates();
afterAll(tls.remove);
const egress = onLoopback(tls);
const has = (text) => expect.stringContaining(text);

/** The key with which a new sandbox's request arrives, or else why it did not. */
async function sent(hood, web, name = undefined) {
  const box = await hood.sandbox(name, { network: { allow: [web.host] } });
  const { notice } = await box.exec(`curl -s -H "Key: fumehood-secret-KEY" ${web.url}`);
  return web.requests.pop()?.key ?? notice;
}

test("a gateway permits no host until its operator does, and taking one back applies to sandboxes that exist", async () => {
  using web = await webServer();
  const gateway = await startGateway();
  const hood = await gateway.as("acme", "ann");
  const network = { allow: [web.host] };
  await expect(hood.sandbox({ network })).rejects.toThrow(/It permits no host.*egress.hosts/);
  await gateway.restart("SIGTERM", { egress });
  const box = await hood.sandbox("box", { network });
  const get = () => box.exec(`curl -s --noproxy '' ${web.url}`);
  expect((await get()).stdout).toBe("hello");
  await gateway.restart("SIGTERM", { egress: { hosts: egress.hosts } });
  expect((await get()).notice).toContain("private or local");
  await gateway.restart("SIGTERM");
  expect((await get()).notice).toMatch(/may not reach.*operator/);
});

test("a user's secret is that user's, a tenant's is for all its users, and another tenant has neither", async () => {
  using web = await webServer(undefined, tls);
  const gateway = await startGateway({ egress });
  const [acme, ann, bob, other] = await Promise.all(
    [["acme"], ["acme", "ann"], ["acme", "bob"], ["other", "ann"]].map((who) => gateway.as(...who)),
  );
  await acme.secrets.set("KEY", "the-tenant's", { hosts: [web.host] });
  await ann.secrets.set("KEY", "ann's-own-key", { hosts: [web.host] });
  expect([await sent(ann, web), await sent(bob, web), await sent(other, web)]).toEqual([
    "ann's-own-key",
    "the-tenant's",
    "fumehood-secret-KEY",
  ]);
  expect([await bob.secrets.list(), await other.secrets.list()]).toMatchObject([[{ name: "KEY", user: null }], []]);
  await expect(bob.secrets.remove("KEY")).rejects.toMatchObject({ code: "secret_not_found" });

  // Whoever can write the database still cannot send a value elsewhere.
  using thief = await webServer(undefined, tls);
  query(gateway.dataDir, `UPDATE secrets SET hosts = '${thief.host}'`);
  expect(await sent(bob, thief)).toContain("stored under another key");
  expect(gateway.process.output.stdout).not.toMatch(/own-key|the-tenant's/);
});

test("after kill -9, a program that is running still trusts the gateway and uses its secret", async () => {
  using web = await webServer(undefined, tls);
  const gateway = await startGateway({ egress });
  const hood = await gateway.as("acme", "ann");
  await hood.secrets.set("KEY", "made-up-value", { hosts: [web.host] });
  const box = await hood.sandbox("box", { network: { allow: [web.host] } });
  await box.spawn(
    `cp $SSL_CERT_FILE ca; touch copied; until [ -e go ]; do sleep 0.05; done; curl --cacert ca -H "Key: $KEY" ${web.url}`,
  );
  await box.exec("until [ -e copied ]; do sleep 0.05; done");
  await gateway.restart("SIGKILL");
  await box.files.write("go", "");
  await expect.poll(() => web.requests, PATIENTLY).toMatchObject([{ key: "made-up-value" }]);
});

test("a backup has the secrets but not their key", async () => {
  using web = await webServer(undefined, tls);
  const gateway = await startGateway({ egress });
  const token = await gateway.token("acme");
  await (await gateway.connect(token)).secrets.set("KEY", "made-up-value", { hosts: [web.host] });
  const [file, dataDir, key] = [join(folderWith(), "backup"), newDataDir(), join(gateway.dataDir, "secrets.key")];
  expect((await cli(["backup", file, "--data-dir", gateway.dataDir])).stderr).toContain(`keep a copy of ${key}`);
  expect(statSync(key).mode & 0o777).toBe(0o600);
  await cli(["restore", file, "--data-dir", dataDir]);

  const restored = await startGateway({ egress }, { dataDir });
  const hood = await restored.connect(token);
  expect(await sent(hood, web)).toMatch(/another key.*secrets\.key/);
  copyFileSync(key, join(dataDir, "secrets.key"));
  await restored.restart("SIGTERM");
  expect(await sent(hood, web)).toBe("made-up-value");
});

test("the command line sets a secret, and opens and closes a sandbox's network", async () => {
  using web = await webServer(undefined, tls);
  const gateway = await startGateway({ egress });
  const env = { FUMEHOOD_URL: gateway.url, FUMEHOOD_TOKEN: await gateway.token("acme", "ann") };
  const run = (line, ...more) => cli([...line.split(" "), ...more], { env });
  const get = () => run("exec box --", `curl -sf --noproxy '' -H "Key: $KEY" ${web.url}`);
  await cli(["secret", "set", "KEY", "--host", web.host], { env, input: "\ufeffmade-up-value\r\n" });
  expect((await run("secret ls")).stdout).toMatch(new RegExp(`KEY +${web.host} +ann`));

  await run(`create box --allow ${web.host}`);
  expect([(await get()).stdout, web.requests[0].key]).toEqual(["hello", "made-up-value"]);
  expect((await run("network box")).stdout).toBe(`${web.host}\n`);
  await run("network box --none");
  expect((await get()).stderr).toContain(`may not reach ${web.host}`);
  expect((await run("audit box")).stdout).toMatch(new RegExp(`network.connect +host_not_allowed +${web.host}`));
  await run("secret rm KEY");
  expect((await run("secret ls --json")).stdout.trim()).toBe("[]");
});

test("with no gateway, run has the same secrets, and reaches this machine only when told to", async () => {
  using web = await webServer(undefined, tls);
  const env = { FUMEHOOD_DATA_DIR: newDataDir(), NODE_EXTRA_CA_CERTS: tls.ca };
  const run = (flag) => cli(["run", "--no-dir", flag, web.host, "--", `curl -s -H "Key: $KEY" ${web.url}`], { env });
  await cli(["secret", "set", "KEY", "--host", web.host], { env, input: "made-up-value" });
  expect(await run("--allow")).toMatchObject({ code: 56, stderr: has("--allow-private") });
  expect([(await run("--allow-private")).stdout, web.requests]).toMatchObject(["hello", [{ key: "made-up-value" }]]);
});

test("the hosted agent's sandboxes get the network of its settings, or else of --allow", async () => {
  using web = await webServer();
  const { gateway, ann } = await startHosted({ egress });
  const get = execute(`curl -sf --noproxy '' ${web.url}`);
  const env = { FUMEHOOD_URL: gateway.url, FUMEHOOD_TOKEN: ann.token };
  const withAllow = () => cli(["agent", script([get]), "--allow", web.host], { env, cwd: folderWith() });
  expect(await ann.run("closed", get)).toEqual([has(`may not reach ${web.host}`)]);
  expect(await withAllow()).toMatchObject({ code: 0, stderr: has("hello") });

  await gateway.restart("SIGTERM", { agent: { network: { allow: [web.host] } } });
  expect(await ann.run("open", get)).toEqual([has("hello")]);
  expect(await withAllow()).toMatchObject({ code: 125, stderr: has("settings fix its sandboxes' network") });
});

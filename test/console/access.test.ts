import { expect } from "vitest";
import { answer, button, firstColumn, link, row, signIn, test, textOf } from "../support/console.js";
import { startGateway } from "../support/gateway.js";
import { startHosted } from "../support/hosted.js";

test("a wrong token is refused, a right one lasts through a reload, and signing out leaves nothing", async ({
  open,
}) => {
  const gateway = await startGateway();
  const token = await gateway.token("acme", "ann");
  const page = await open(gateway);
  await signIn(page, "fh_wrong");
  await textOf(page.getByRole("alert")).toContain("not one of this gateway's");
  await signIn(page, "two wörds");
  await textOf(page.getByRole("alert")).toContain("That is no token");

  await signIn(page, ` ${token} `);
  await page.getByText("No sandboxes yet").waitFor();
  await page.reload();
  await page.getByText("No sandboxes yet").waitFor();
  // A cookie would also go to a server that is forwarded from a sandbox to another port.
  expect(await page.context().cookies()).toEqual([]);

  await button(page, "Sign out").click();
  await page.getByLabel("Token").waitFor();
  expect(await page.evaluate("JSON.stringify([sessionStorage, localStorage])")).toBe("[{},{}]");
});

test("each user sees only their own, and a service may act for one", async ({ open }) => {
  const { gateway, ann, as } = await startHosted();
  const bob = await as("acme", "bob");
  const box = await ann.hood.sandbox("anns-box");
  await box.exec("true");
  await ann.client.threads.create({ threadId: "anns-thread" });
  await ann.hood.memory.write("anns.md", "hers");
  await bob.hood.sandbox("bobs-box");

  const page = await open(gateway, bob.token);
  await firstColumn(page).toEqual(["bobs-box"]);
  expect(await page.getByRole("navigation", { name: "Sections" }).innerText()).not.toMatch(/Gateway|Tokens/);
  for (const [place, text] of [
    ["threads", "No threads yet"],
    ["threads/anns-thread", "no such thread"],
    ["memories", "No memories yet"],
    ["audit", "bobs-box"],
    ["gateway", "No such page"],
  ]) {
    await page.goto(`${gateway.url}/#/${place}`);
    await textOf(page.getByRole("main")).toContain(text);
    expect(await page.getByRole("main").innerText()).not.toContain("anns");
  }
  await page.goto(`${gateway.url}/#/sandboxes/${box.id}/files`);
  await textOf(page.getByRole("alert")).toMatch(/sandbox/);
  expect(await (await gateway.rest(bob.token, `/v1/stats/sandboxes?id=${box.id}`)).json()).toEqual({ sandboxes: [] });
  expect((await gateway.rest(bob.token, "/v1/stats/gateway")).status).toBe(403);

  await button(page, "Sign out").click();
  await signIn(page, await gateway.token("acme"));
  await button(page, "Act for a user").click();
  await answer(page, "Switch", { User: "ann" });
  await firstColumn(page).toEqual(["anns-box"]);
});

test("an admin makes a token, and revoking it signs its holder out", async ({ open }) => {
  const gateway = await startGateway();
  const admin = await open(gateway, gateway.admin, "tokens");
  await button(admin, "New token").click();
  await answer(admin, "Create", { Tenant: "no spaces" });
  await textOf(admin.getByRole("alert")).toContain("Use up to 64 letters");
  await answer(admin, "Create", { Tenant: "acme", User: "zoë" });
  const holder = await open(gateway, await admin.locator(".token").innerText());
  await textOf(holder.locator(".account")).toContain("zoë");

  await answer(admin, "Close");
  await row(admin, "acme/zoë").getByRole("button").click();
  await answer(admin, "Revoke");
  await textOf(holder.getByRole("alert")).toContain("revoked");
  await holder.getByLabel("Token").waitFor();
});

test("the browser refuses markup, scripts and other origins, and a box's file is no page of the gateway's", async ({
  open,
}) => {
  const gateway = await startGateway();
  const page = await open(gateway, gateway.admin);
  await expect(page.evaluate("document.body.innerHTML = '<b>x</b>'")).rejects.toThrow("TrustedHTML");
  await expect(page.evaluate("document.createElement('script').text = 'alert(1)'")).rejects.toThrow("TrustedScript");
  const elsewhere = gateway.url.replace("127.0.0.1", "localhost");
  await expect(page.evaluate(`fetch("${elsewhere}/healthz", { mode: "no-cors" })`)).rejects.toThrow("Failed to fetch");
  expect(page.faults.splice(0).join()).not.toContain("a request for");

  const box = await (await gateway.connect(gateway.admin)).sandbox("site");
  await box.files.write("page.html", "<script>alert(origin)</script>");
  const { headers } = await gateway.rest(gateway.admin, "/v1/sandboxes/site/files/read?path=page.html");
  expect(headers.get("content-type")).toBe("application/octet-stream");
  expect(headers.get("content-security-policy")).toContain("sandbox");
  await link(page, "site").click();
  await link(page, "files").click();
  await link(page, "page.html").click();
  await textOf(page.locator(".lines")).toBe("<script>alert(origin)</script>");

  const plain = await gateway.rest(undefined, "/", { headers: { "accept-encoding": "identity" } });
  expect(await plain.text()).toContain("<title>Fumehood</title>");
  expect(await (await gateway.rest(undefined, "/console/licences.txt")).text()).toContain("# preact");
  expect((await gateway.rest(undefined, "/console/..%2Fexecutor.cjs")).status).toBe(404);
});

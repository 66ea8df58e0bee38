import { expect } from "vitest";
import { Transcript } from "../../gateway/console/views/threads/transcript.js";
import { execute } from "../support/agent.js";
import { answer, button, firstColumn, link, MARKUP, test, textOf } from "../support/console.js";
import { PATIENTLY } from "../support/fixtures.js";
import { asking, results, startHosted } from "../support/hosted.js";
import { script } from "../support/provider.js";

async function say(page, text) {
  await page.getByRole("textbox", { name: "Message" }).fill(text);
  await button(page, "Send").click();
}

test("a thread streams its output, is picked up after a reload, and shows the model's text as text", async ({
  open,
}) => {
  const { gateway, ann } = await startHosted();
  const page = await open(gateway, ann.token, "threads");
  const reply = `**Done** ${MARKUP} ![x](${gateway.url}/healthz) [y](javascript:alert(1))\n\n- \`one\`\n- a & b`;
  await say(page, script([execute("echo live-$((6 * 7)); until [ -e go ]; do sleep 0.1; done")], reply));
  await textOf(page.locator(".call pre")).toBe("live-42\n");
  await page.reload();
  await textOf(page.locator(".call pre")).toBe("live-42\n");

  const [{ thread_id }] = await ann.client.threads.search();
  await (await ann.box(thread_id)).files.write("go", "");
  await button(page, "Send").waitFor();
  const said = page.locator(".markdown");
  await textOf(said.locator("p")).toBe(`Done ${MARKUP} ![x](${gateway.url}/healthz) [y](javascript:alert(1))`);
  expect(await said.locator("li").allInnerTexts()).toEqual(["one", "a & b"]);
  expect(await said.locator("a, img, b").count()).toBe(0);
  await textOf(page.locator(".call .badge")).toBe("exit 0");

  await say(page, script([execute("echo started; sleep 4321")]));
  await textOf(page.locator(".call pre")).toBe("started\n");
  await button(page, "Stop").click();
  await expect.poll(async () => (await (await ann.box(thread_id)).exec("pgrep -x sleep")).exitCode, PATIENTLY).toBe(1);
  await say(page, "what the provider refuses");
  await textOf(page.getByRole("alert")).toMatch(/The run failed.*Incorrect key/);

  await button(page, "Delete thread").click();
  await answer(page, "Delete");
  await page.getByText("No threads yet").waitFor();
  expect(await ann.hood.list()).toEqual([]);
});

test("held calls of another client's run are approved, edited and rejected, and a message is undone", async ({
  open,
}) => {
  const { gateway, ann } = await startHosted({ agent: { approvals: { commands: ["touch"] } } });
  const calls = ["touch approved", "touch original # \u202e", "touch rejected"].map(execute);
  await ann.wait("held", { input: { messages: [{ role: "user", content: script(calls) }] } });
  const page = await open(gateway, ann.token, "threads");
  await page.getByRole("link", { name: /held.*needs you/ }).click();

  const [first, second, third] = [0, 1, 2].map((index) => page.getByRole("form", { name: "Approval" }).nth(index));
  await textOf(second).toContain("touch original # \\u202e");
  await button(first, "Approve").click();
  await button(second, "Edit").click();
  await second.getByRole("textbox").fill("touch edited");
  await button(second, "Run as edited").click();
  await button(third, "Reject").click();
  await third.getByLabel("Reason").fill("Not that one.");
  await button(third, "Reject the call").click();
  await button(page, "Send").waitFor();
  const told = results((await ann.client.threads.getState("held")).values).join();
  expect(told).toContain("Not that one.");
  expect((await (await ann.box("held")).exec("ls")).stdout).toBe("approved\nedited\n");

  await ann.start("held", asking(execute("touch again"), execute("touch plan")));
  await button(page, "Approve").click();
  await textOf(page.getByRole("form", { name: "Approval" })).toContain("touch plan");
  await button(page, "Edit").click();
  await page.getByRole("form", { name: "Approval" }).getByRole("textbox").fill("touch better");
  await button(page, "Run as edited").click();
  await button(page, "Send").waitFor();
  await link(page, "Sandbox").click();
  await firstColumn(page).toEqual(["again", "approved", "better", "edited"]);

  await page.goBack();
  await button(page, "Undo the last message").click();
  await answer(page, "Undo");
  await expect.poll(() => page.locator(".said").count(), PATIENTLY).toBe(1);
  expect((await (await ann.box("held")).exec("ls")).stdout).toBe("approved\nedited\n");
});

test("an edited call keeps its line endings, and nothing of an edit that was taken back", async ({ open }) => {
  const { gateway, ann } = await startHosted({ agent: { approvals: { commands: ["tee"] } } });
  await ann.wait("held", asking(execute("tee a <<< 'one\r\ntwo\r\n'"), execute("tee b <<< kept")));
  const page = await open(gateway, ann.token, "threads/held");
  const form = page.getByRole("form", { name: "Approval" });
  await button(form, "Edit").click();
  await form.getByRole("textbox").fill("tee a <<< 'one\n2\n'");
  await button(form, "Run as edited").click();

  await textOf(form).toContain("tee b");
  await button(form, "Edit").click();
  await form.getByRole("textbox").fill("tee b <<< dropped");
  for (const label of ["Back", "Edit", "Run as edited"]) await button(form, label).click();
  const box = await ann.box("held");
  await expect.poll(async () => (await box.exec("cat a b")).stdout, PATIENTLY).toBe("one\r\n2\r\n\nkept\n");
});

test("the model's text grows word by word, in either mode of streaming it, and is then there once", async () => {
  const { ann } = await startHosted();
  const input = { messages: [{ role: "user", content: script("One two three.") }] };
  for (const streamMode of [
    ["messages-tuple", "updates"],
    ["messages", "values"],
  ]) {
    const transcript = new Transcript({ values: {}, interrupts: [] });
    const drafts = new Set();
    for await (const event of ann.client.runs.stream(streamMode[0], "agent", {
      input,
      streamMode,
      ifNotExists: "create",
    })) {
      transcript.apply(event);
      for (const text of transcript.drafts.values()) if (text) drafts.add(text);
    }
    expect([...drafts]).toEqual(["One", "One two", "One two three."]);
    expect([
      transcript.drafts.size,
      transcript.messages
        .values()
        .filter(({ type }) => type === "ai")
        .toArray().length,
    ]).toEqual([0, 1]);
  }
});

test("memories are made, edited and deleted, and another's change is not overwritten", async ({ open }) => {
  const { gateway, ann } = await startHosted();
  const page = await open(gateway, ann.token, "memories");
  await button(page, "New memory").click();
  await answer(page, "Create", { Path: "/memories/profile.md" });
  await button(page, "Edit").click();
  await page.locator("textarea").fill(`Zoë ${MARKUP}`);
  await button(page, "Save").click();
  await textOf(page.locator("pre")).toBe(`Zoë ${MARKUP}`);
  expect(String((await ann.hood.memory.read("profile.md")).bytes)).toBe(`Zoë ${MARKUP}`);

  await button(page, "Edit").click();
  await page.locator("textarea").fill("mine");
  await ann.hood.memory.write("profile.md", "the agent's");
  await button(page, "Save").click();
  await textOf(page.getByRole("status")).toContain("has changed since it was read");
  await button(page, "Cancel").click();
  await textOf(page.locator("pre")).toBe("the agent's");

  await button(page, "Delete").click();
  await answer(page, "Delete");
  await page.getByText("No memories yet").waitFor();
});

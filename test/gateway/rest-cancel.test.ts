import { expect, test } from "vitest";
import { PATIENTLY, query, untilExists } from "../support/fixtures.js";
import { startGateway } from "../support/gateway.js";

test("Fumehood-Cancel kills a keyed command, whether or not its caller still waits, and starts none", async () => {
  const gateway = await startGateway();
  const token = await gateway.token("acme");
  const box = await (await gateway.connect(token)).sandbox("shop");
  const exec = (key, headers = {}, signal = undefined) =>
    gateway.rest(token, "/v1/sandboxes/shop/exec", {
      ...{ json: { command: `touch ${key}; sleep 4321` }, signal },
      headers: { ...(key && { "idempotency-key": key }), ...headers },
    });
  const cancel = (key) => exec(key, { "fumehood-cancel": "1" });

  const waiting = exec("waiting");
  await untilExists(box, "waiting");
  await cancel("waiting");
  expect((await (await waiting).json()).ending).toBe("cancelled");

  const leave = new AbortController();
  const left = exec("left", { "fumehood-transient": "1" }, leave.signal).catch(() => {});
  await untilExists(box, "left");
  leave.abort();
  await left;
  await expect.poll(async () => (await box.exec("pgrep -cx sleep")).stdout, PATIENTLY).toBe("1\n");
  await cancel("left");
  await expect.poll(async () => (await box.exec("pgrep -cx sleep")).stdout, PATIENTLY).toBe("0\n");

  expect((await (await cancel("unsent")).json()).ending).toBe("cancelled");
  expect((await box.exec("ls")).stdout).toBe("left\nwaiting\n");
  expect((await cancel("")).status).toBe(400);

  // The library's own keys are transient too, which leaves only the first.
  const inHalfADay = Date.now() + 12 * 3_600_000;
  expect(query(gateway.dataDir, `SELECT key FROM journal WHERE expires_at > ${inHalfADay}`)).toHaveLength(1);
});

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { execute, read, write } from "../support/agent.js";
import { folderWith, locationOf, newDataDir, PATIENTLY, untilExists } from "../support/fixtures.js";
import { cli } from "../support/gateway.js";
import { asking, results, startHosted } from "../support/hosted.js";
import { psql, startPostgres, urlOf } from "../support/postgres.js";

test("all but snapshots' contents is in PostgreSQL, and a backup moves it to SQLite and back", async () => {
  const { ann, gateway } = await startHosted();
  await ann.run("t", write("/memories/a", "kept\0"), execute("echo kept > a; printf '\\0'"));
  expect(readdirSync(gateway.dataDir)).toEqual(["config.json", "snapshots"]);

  const [file, sqlite, postgres] = [join(folderWith(), "backup"), newDataDir(), newDataDir()];
  const inSqlite = { env: { FUMEHOOD_DATABASE_URL: "" } };
  const steps = [
    ["backup", gateway.dataDir],
    ["restore", sqlite, inSqlite],
    ["backup", sqlite, inSqlite],
    ["restore", postgres],
  ];
  for (const [command, dataDir, options] of steps) {
    expect(await cli([command, file, "--data-dir", dataDir], options)).toMatchObject({ code: 0 });
  }
  for (const [dataDir, options] of [[sqlite, inSqlite], [postgres]]) {
    const { gateway: copy } = await startHosted({}, { dataDir, ...options, admin: gateway.admin });
    const request = { ...asking(read("/memories/a"), execute("cat a")) };
    const state = await (await copy.rest(ann.token, "/threads/t/runs/wait", { json: request })).json();
    expect([state.messages.length, results(state)]).toEqual([
      12,
      [expect.stringContaining("kept\0"), expect.stringMatching(/^kept/)],
    ]);
    await (await (await copy.connect(ann.token)).find("thread:t")).destroy();
  }
});

test("a restart of the server costs no command and no gateway", async () => {
  const server = startPostgres();
  onTestFinished(server.stop);
  const env = { FUMEHOOD_DATABASE_URL: urlOf(server.folder, "postgres") };
  const { ann, gateway } = await startHosted({}, { env });
  const box = await ann.box("t");
  const { run_id } = await ann.start("t", asking(execute("touch a; until [ -e go ]; do sleep .05; done; echo done")));
  await untilExists(box, "a");

  server.control("stop");
  expect((await gateway.rest("", "/readyz")).status).toBe(503);
  await expect(box.exec("touch never")).rejects.toMatchObject({ code: "storage_failed" });
  server.control("start");
  await box.files.write("go", "");
  expect([results(await ann.client.runs.join("t", run_id)), (await box.exec("ls")).stdout]).toEqual([
    ["done\n"],
    "a\ngo\n",
  ]);
  const locks = () => psql(env.FUMEHOOD_DATABASE_URL, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'");
  await expect.poll(locks, PATIENTLY).toBe("1\n");
  await ann.client.threads.delete("t");
});

test("a database that cannot be reached is named, without its password", async () => {
  const dataDir = newDataDir();
  const url = locationOf(dataDir).databaseUrl.replace(/@localhost\/[^?]+/, ":made-up-secret@localhost/missing");
  const { code, stderr } = await cli(["serve", "--data-dir", dataDir], { env: { FUMEHOOD_DATABASE_URL: url } });
  expect([code, stderr]).toEqual([125, expect.stringMatching(/localhost\/missing failed.*FUMEHOOD_DATABASE_URL/)]);
  expect(stderr).not.toContain("made-up-secret");
});

import { createHash } from "node:crypto";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadConfig } from "../gateway/config.js";
import { DockerClient } from "../gateway/engine/docker/client.js";
import { PRIVATE_ENGINE_SOCKET } from "../gateway/engine/docker/endpoints.js";
import { MIGRATIONS } from "../gateway/storage/migrations.js";
import { openSqlite } from "../gateway/storage/sqlite.js";
import { engine, folderWith } from "./support/fixtures.js";

const urls = (env, options = {}) => loadConfig(options, env).endpoints.map(({ url }) => url);

describe("finding the engine", () => {
  const homeWithContext = (config = '{"currentContext": "work"}') =>
    folderWith({
      ".docker/config.json": config,
      [`.docker/contexts/meta/${createHash("sha256").update("work").digest("hex")}/meta.json`]:
        '{"Endpoints":{"docker":{"Host":"unix:///work.sock"}}}',
    });

  test("takes the option, then DOCKER_HOST, then the context, then the usual sockets", () => {
    const HOME = homeWithContext();
    expect(urls({ HOME, DOCKER_HOST: "unix:///env.sock" }, { dockerHost: "unix:///option.sock" })).toEqual([
      "unix:///option.sock",
    ]);
    expect(urls({ HOME, DOCKER_HOST: "unix:///env.sock" })).toEqual(["unix:///env.sock"]);
    expect(urls({ HOME })).toEqual(["unix:///work.sock"]);
    const usual = urls({ HOME, DOCKER_CONTEXT: "default" });
    expect([usual[0], usual.at(-1)]).toEqual(["unix:///var/run/docker.sock", `unix://${PRIVATE_ENGINE_SOCKET}`]);
  });

  test("reads a config with a BOM and CRLF, and names one that is broken or points nowhere", () => {
    expect(urls({ HOME: homeWithContext('\uFEFF{\r\n"currentContext": "work"\r\n}\r\n') })).toEqual([
      "unix:///work.sock",
    ]);
    expect(() => urls({ HOME: homeWithContext("{") })).toThrow(/config\.json cannot be read/);
    expect(() => urls({ HOME: homeWithContext(), DOCKER_CONTEXT: "gone" })).toThrow(/context 'gone' does not exist/);
  });

  test("uses the first that answers, and otherwise says what it tried", async () => {
    const missing = ["a", "b"].map((name) => ({ url: `unix://${folderWith()}/${name}.sock` }));
    expect((await DockerClient.find([...missing, { url: engine.url }])).url).toBe(engine.url);
    await expect(DockerClient.find(missing)).rejects.toThrow(/No Docker engine was found.*a\.sock.*b\.sock/);
    await expect(DockerClient.find([{ url: "/no/scheme.sock" }])).rejects.toThrow(/Write it like unix:/);
  });
});

test("a wrong option is an error that names it; an undefined one is the default", () => {
  expect(() => loadConfig({ poolSize: 2 })).toThrow(/"poolSize"/);
  expect(() => loadConfig({ limits: { memoryMb: "1g" } })).toThrow(/limits\.memoryMb/);
  expect(loadConfig({ limits: { memoryMb: undefined, cpus: 1 } }).limits).toMatchObject({ memoryMb: 1024, cpus: 1 });
});

describe("the database", () => {
  test("is migrated whole or not at all, keeps its data, and is refused by an older version", async () => {
    const file = join(folderWith(), "new/folder/db");
    const first = openSqlite(file);
    await first.database.query("CREATE TABLE kept AS SELECT 'data' AS value");
    await first.database.close();

    const step = "ALTER TABLE kept ADD COLUMN added INTEGER DEFAULT 1";
    expect(() => openSqlite(file, [...MIGRATIONS, step, "NOT SQL"])).toThrow(/syntax error/);
    const second = openSqlite(file, [...MIGRATIONS, step]);
    expect([second.instanceId, await second.database.query("SELECT * FROM kept")]).toEqual([
      first.instanceId,
      [{ value: "data", added: 1 }],
    ]);
    await second.database.close();
    expect(() => openSqlite(file)).toThrow(/Upgrade Fumehood/);
  });

  test("that is damaged gets an error that names the file", () => {
    const file = join(folderWith({ db: "not a database, and long enough for SQLite to look at it".repeat(9) }), "db");
    expect(() => openSqlite(file)).toThrow(file);
  });
});

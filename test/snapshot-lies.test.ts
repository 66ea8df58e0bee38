// The gateway's side of a snapshot, against an executor that says what it likes.
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { hashOf } from "../gateway/sandboxes/snapshots/blobs.js";
import { BoxTree } from "../gateway/sandboxes/snapshots/box-tree.js";
import { History } from "../gateway/sandboxes/snapshots/history.js";
import { SnapshotStore } from "../gateway/sandboxes/snapshots/store.js";
import { PackFolder } from "../gateway/storage/pack-store.js";
import { SandboxTable } from "../gateway/storage/sandbox-table.js";
import { openSqlite } from "../gateway/storage/sqlite.js";
import { folderWith } from "./support/fixtures.js";

const file = (path, text, more = {}) => ({
  type: "file",
  path,
  mode: 0o644,
  size: text.length,
  hash: hashOf(Buffer.from(text)),
  ...more,
});

async function liar() {
  const dataDir = folderWith();
  const { database } = openSqlite(join(dataDir, "test.db"));
  onTestFinished(() => database.close());
  const fields = { id: "box", tenant: "t", owner: "", spec: {}, workspaceVolume: "", homeVolume: "" };
  const row = await new SandboxTable(database).insert({ ...fields, leaseEpoch: 0, leaseExpiresAt: 0, createdAt: 0 });
  const settings = { dataDir, minFreeDiskMb: 0, policy: { quotaOf: () => ({ snapshotsMb: 1 }) } };
  const store = new SnapshotStore(database, new PackFolder(dataDir, "test"), settings, (_, work) => work());
  const take = (entries, contents) => {
    async function call(operation, _input, { sink }) {
      const lines = entries.map((entry) => `${JSON.stringify(entry)}\n`).join("");
      await sink(Buffer.from(operation === "snapshot.scan" ? lines : contents));
      return { token: "token", whole: true };
    }
    return new History({ row: () => row, box: new BoxTree({ call }, undefined) }, store).take({ cause: "manual" });
  };
  return { take, store, blobs: store.blobsOf(row) };
}

test.for([
  ["a path that climbs out", [file("workspace/../../etc/a", "x")], "x", "not valid"],
  ["an absolute path", [file("/etc/a", "x")], "x", "not valid"],
  ["a path in neither folder", [file("etc/a", "x")], "x", "not valid"],
  ["a set-user-id mode", [file("workspace/a", "x", { mode: 0o4755 })], "x", "not valid"],
  ["two sizes for one hash", [file("workspace/a", "x"), file("workspace/b", "x", { size: 0 })], "x", "not valid"],
  ["another size for a stored hash", [file("workspace/a", "true", { size: 1 })], "t", "not valid"],
  ["more content than it states", [file("workspace/a", "x")], "xx", "not valid"],
  ["less content than it states", [file("workspace/a", "xx")], "x", "ended before"],
  ["a size past the quota", [file("workspace/a", "x", { size: 2 ** 50 })], "x", "limited to 1 MB"],
])("a manifest with %s is refused", async ([, entries, contents, reason]) => {
  const { take, store } = await liar();
  const { snapshot } = await take([file("workspace/honest", "true")], "true");
  await expect(take(entries, contents)).rejects.toThrow(reason);
  expect(await store.table.list("box")).toEqual([snapshot]);
});

test("content is never stored under a hash that it does not have", async () => {
  const { take, blobs } = await liar();
  const claimed = file("workspace/a", "good");
  const { tree } = await take([claimed], "evil");
  expect(await tree.entries()).toMatchObject([{ type: "skipped", path: "workspace/a" }]);
  await take([claimed], "good");
  expect(String(await blobs.readEach([claimed]))).toBe("good");
});

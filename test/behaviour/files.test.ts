import { createHash, randomBytes } from "node:crypto";
import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { describe, expect } from "vitest";
import { onGvisor, PATIENTLY, test } from "../support/fixtures.js";

const latin1 = (text) => Buffer.from(text, "latin1");

describe("write and read", () => {
  test("text and bytes come back as they went", async ({ box }) => {
    const bytes = randomBytes(3_000_000);
    await box.files.writeMany([
      ["empty", ""],
      ["~/text", "\uFEFFcafé\r\n"],
      ["/tmp/deep/er/bytes", bytes],
    ]);
    expect(await box.files.read("/workspace/empty")).toBe("");
    expect(await box.files.read("/home/sandbox/text")).toBe("\uFEFFcafé\r\n");
    expect(bytes.equals(await box.files.readBytes("../tmp/deep//er/bytes"))).toBe(true);
  });

  test("a file larger than the sandbox's memory streams in and out", async ({ hood }) => {
    await using box = await hood.sandbox({ limits: { memoryMb: 128 } });
    const [sent, received, block] = [createHash("sha1"), createHash("sha1"), randomBytes(1_000_000)];
    const pieces = Array.from({ length: 300 }, (_, index) => block.subarray(index));
    for (const piece of pieces) sent.update(piece);
    await box.files.write("big", Readable.from(pieces));
    for await (const piece of box.files.readStream("big")) received.update(piece);
    expect(received.digest("hex")).toBe(sent.digest("hex"));
  });

  test("a write that fails half way leaves the old content", async ({ box }) => {
    await box.files.write("a", "old");
    async function* broken() {
      yield randomBytes(5_000_000);
      throw new Error("the source broke");
    }
    for (const path of ["a", "new"]) await expect(box.files.write(path, broken())).rejects.toThrow("the source broke");
    await expect(box.files.write("a", createReadStream("/no/such/file"))).rejects.toThrow("ENOENT");
    await expect.poll(async () => (await box.exec("ls -A; cat a")).stdout, PATIENTLY).toBe("a\nold");
  });

  test("a write goes through links and keeps the mode", async ({ box }) => {
    await box.exec("echo old > script; chmod 751 script; ln -s script link; ln -s later dangling");
    await box.files.writeMany([
      ["link", "new"],
      ["dangling", "made"],
    ]);
    expect((await box.exec("stat -c '%a %F' script link; cat script later")).stdout).toBe(
      "751 regular file\n777 symbolic link\nnewmade",
    );
  });

  test("uploads belong to the sandbox's user", async ({ box }) => {
    await box.files.writeMany([["new/folders/a", "x"]]);
    const run = await box.exec("find new ! -user sandbox; echo y >> new/folders/a && rm -r new");
    expect(run).toMatchObject({ exitCode: 0, stdout: "" });
  });

  test("one bad file among many does not disturb the others", async ({ box }) => {
    const errors = await box.files.writeMany([
      ["a", "1"],
      ["/etc/b", randomBytes(1_000_000)],
      ["a/c", "3"],
      ["d", "4"],
    ]);
    expect(errors.map((error) => error?.code)).toEqual([undefined, "read_only", "not_directory", undefined]);
    expect((await box.exec("cat a d")).stdout).toBe("14");
  });
});

test.for([
  ["read", ["missing"], "file_not_found", /'\/workspace\/missing' was not found/],
  ["read", ["folder"], "is_directory", /is a directory/],
  ["read", ["fifo"], "not_regular_file", /not a regular file/],
  ["read", ["/dev/zero"], "not_regular_file", /not a regular file/],
  ["read", ["sparse"], "too_large", /2147483648 bytes.*stream/],
  ["read", ["loop"], "invalid_input", /links/],
  ["read", ["/etc/shadow"], "permission_denied", /permission denied/],
  ["read", ["a\0b"], "invalid_input", /NUL/],
  ["readLines", ["fifo"], "not_regular_file", /not a regular file/],
  ["readLines", ["/dev/zero"], "not_regular_file", /not a regular file/],
  ["write", ["/etc/x", ""], "read_only", /\/workspace/],
  ["write", ["/notes.md", ""], "read_only", /\/workspace/],
  ["write", ["outside/x", ""], onGvisor ? "permission_denied" : "read_only", /\/workspace/],
  ["write", ["folder", ""], "is_directory", /is a directory/],
  ["write", ["fifo", ""], "not_regular_file", /not a regular file/],
  ["write", ["locked", ""], "permission_denied", /permission denied/],
  ["write", ["a", 5], "invalid_input", /string, bytes/],
  ["edit", ["sparse", "a", "b"], "too_large", /sed/],
  ["remove", ["/"], "permission_denied", /cannot be removed/],
  ["remove", ["."], "permission_denied", /cannot be removed/],
  ["remove", ["missing"], "file_not_found", /not found/],
  ["list", ["locked"], "not_directory", /not a directory/],
])("%s of %j fails as %s", async ([method, args, code, message], { hood }) => {
  const box = await hood.sandbox("odd files");
  await box.prepare(() =>
    box.exec(
      "mkdir folder; mkfifo fifo; truncate -s 2G sparse; ln -s loop loop; ln -s /etc outside; touch locked; chmod 444 locked",
    ),
  );
  await expect(box.files[method](...args)).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
});

describe("reading lines", () => {
  test("a long line is cut, and says by how much", async ({ box }) => {
    await box.files.write("long", `${"x".repeat(300_000)}\nshort\n`);
    const text = `${"x".repeat(20_000)} [... 280000 more bytes of this line were cut]\nshort\n`;
    expect(await box.files.readLines("long")).toEqual({ text, lines: 2, more: false, totalLines: 2 });
  });

  test("a 2 GB sparse file is bounded", async ({ hood }) => {
    await using box = await hood.sandbox({ limits: { memoryMb: 128 } });
    await box.exec("truncate -s 2G sparse");
    const { text, totalLines } = await box.files.readLines("sparse");
    expect(text.replaceAll("\0", "")).toMatch(/^ \[\.\.\. at least \d+ more bytes of this line were cut\]$/);
    expect(totalLines).toBeUndefined();
    await expect(box.files.readLines("sparse", { offset: 5 })).rejects.toThrow(/Line 6 is not in the first/);
  });

  test("a range deep in a large file", async ({ box }) => {
    await box.exec("seq 6000000 > numbers");
    expect(await box.files.readLines("numbers", { offset: 3_000_000, limit: 2 })).toEqual({
      text: "3000001\n3000002\n",
      lines: 2,
      more: true,
    });
    expect(await box.files.readLines("numbers", { offset: 5_999_999 })).toEqual({
      text: "6000000\n",
      lines: 1,
      more: false,
      totalLines: 6_000_000,
    });
  });
});

describe("edit", () => {
  test.for([
    ["CRLF", "red\r\ngreen\r\nblue\r\n", "red\ngreen", "red\nlime", "red\r\nlime\r\nblue\r\n"],
    ["CRLF, adding a line", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"],
    ["CRLF, from a line's end", "a\r\nb\r\n", "\nb", "\nc", "a\r\nc\r\n"],
    ["CRLF, up to a line's end", "a\r\nb\r\n", "a\n", "", "b\r\n"],
    ["CRLF, spelled out", "a\r\nb\r\n", "a\r\nb", "a\nb", "a\nb\r\n"],
    ["mixed endings", "a\r\nb\nc\nd\r\n", "b\nc", "b\nx", "a\r\nb\nx\nd\r\n"],
    ["a BOM", "\xef\xbb\xbfred\n", "red", "blue", "\xef\xbb\xbfblue\n"],
    ["Latin-1", "caf\xe9 red \xff\n", "red", "blue", "caf\xe9 blue \xff\n"],
    ["accents", "caf\xc3\xa9\n", "café", "thé", "th\xc3\xa9\n"],
    ["dollars", "price", "price", "$$ $& $' $1", "$$ $& $' $1"],
    ["an empty file", "", "", "first", "first"],
  ])("with %s changes nothing else", async ([, before, oldText, newText, after], { box }) => {
    await box.files.write("file", latin1(before));
    await box.exec("chmod 755 file");
    expect(await box.files.edit("file", oldText, newText)).toEqual({ occurrences: 1 });
    expect((await box.files.readBytes("file")).toString("latin1")).toBe(after);
    expect((await box.files.stat("file")).mode).toBe(0o755);
  });

  test("that is ambiguous, empty or not found changes nothing", async ({ box }) => {
    await box.files.write("file", "a a\r\na");
    await expect(box.files.edit("file", "a", "b")).rejects.toThrow(/multiple occurrences \(3\)/);
    await expect(box.files.edit("file", "", "b")).rejects.toThrow(/empty/);
    await expect(box.files.edit("file", "z", "b")).rejects.toThrow(/not found/);
    expect(await box.files.edit("file", "a", "b", { replaceAll: true })).toEqual({ occurrences: 3 });
    expect(await box.files.read("file")).toBe("b b\r\nb");
  });

  test("ten at once, under different spellings of the path, all land", async ({ box }) => {
    await box.exec("mkdir d; echo a0 a1 a2 a3 a4 a5 a6 a7 a8 a9 > d/f; ln -s d/f link; ln -s d folder");
    const spellings = [
      "d/f",
      "./d/f",
      "/workspace/d/f",
      "d//f",
      "d/../d/f",
      "link",
      "folder/f",
      "~/../../workspace/d/f",
    ];
    await Promise.all(Array.from({ length: 10 }, (_, n) => box.files.edit(spellings[n % 8], `a${n}`, `bb${n}`)));
    expect(await box.files.read("d/f")).toBe("bb0 bb1 bb2 bb3 bb4 bb5 bb6 bb7 bb8 bb9\n");
  });
});

test("remove takes a whole folder, and a link but not what it leads to", async ({ box }) => {
  await box.exec("mkdir -p kept gone/deep; touch kept/a gone/deep/$'\\xff'; ln -s ../kept gone/link; ln -s kept link");
  await box.files.remove("gone");
  await box.files.remove("link");
  expect((await box.exec("find . -mindepth 1")).stdout).toBe("./kept\n./kept/a\n");
});

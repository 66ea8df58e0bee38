import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { Readable } from "node:stream";
import * as fc from "fast-check";
import { describe, expect } from "vitest";
import { frameHeader, frameReader, Kind } from "../gateway/protocol/frames.js";
import { HOME, isWithin, resolvePath } from "../gateway/protocol/paths.js";
import { treeChanges } from "../gateway/protocol/schemas.js";
import { applyChanges } from "../gateway/protocol/tree/apply.js";
import { newHash } from "../gateway/protocol/tree/manifest.js";
import { folderWith, test } from "./support/fixtures.js";

fc.configureGlobal({ seed: 20_270_105, numRuns: 500 });

const joined = (parts: string[]) =>
  fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: 5 }).map((chosen) => chosen.join("/"));

describe("paths", () => {
  test("resolve to one plain absolute form", () => {
    fc.assert(
      fc.property(joined(["", ".", "..", "~", "a", "workspace", "workspace2", "é "]), (path) => {
        const resolved = resolvePath(path, "/workspace");
        expect(resolved).toMatch(/^\/$|^(\/(?!\.\.?(\/|$))[^/]+)+$/);
        expect(resolvePath(resolved, "/workspace")).toBe(resolved);
        for (const folder of ["/workspace", HOME]) {
          expect(isWithin(resolved, folder)).toBe(posix.relative(folder, resolved).split("/")[0] !== "..");
        }
      }),
    );
  });

  test("in a tree from the box never reach outside the target, whatever links it makes", async () => {
    const hash = newHash().digest("base64url");
    const path = fc.oneof({ weight: 20, arbitrary: joined(["a", "b", "kept"]) }, joined(["a", "..", "", "outside"]));
    const entry = fc.oneof(
      fc.record({
        type: fc.constant("file"),
        path,
        mode: fc.constant(0o600),
        size: fc.constant(0),
        hash: fc.constant(hash),
        inode: fc.constantFrom("1", undefined),
      }),
      fc.record({ type: fc.constant("directory"), path, mode: fc.constant(0o700) }),
      fc.record({
        type: fc.constant("symlink"),
        path,
        target: fc.constantFrom("..", "../outside", "../outside/kept", "a"),
      }),
    );
    const changes = fc.record({ remove: fc.array(path, { maxLength: 3 }), write: fc.array(entry, { maxLength: 8 }) });
    let applied = 0;
    await fc.assert(
      fc.asyncProperty(fc.array(changes, { maxLength: 3 }), async (rounds) => {
        const folder = folderWith({ "outside/kept": "kept" });
        mkdirSync(join(folder, "target"));
        for (const round of rounds) {
          const { data } = treeChanges.safeParse(round);
          if (data && ++applied) await applyChanges(join(folder, "target"), data, Readable.from([]));
        }
        expect([readdirSync(folder), readdirSync(join(folder, "outside"))]).toEqual([["outside", "target"], ["kept"]]);
        expect(readFileSync(join(folder, "outside/kept"), "utf8")).toBe("kept");
      }),
    );
    expect(applied).toBeGreaterThan(300);
  });

  test("of any spelling name the same file to every operation, and to the shell", async ({ box }) => {
    const unit = fc.oneof(
      fc.constantFrom(..." \n\t'\"\\$`*?[]{}:-#%&!é€😀"),
      fc.string({ minLength: 1, maxLength: 1 }),
    );
    const name = fc.string({ unit, minLength: 1, maxLength: 20 }).filter((text) => !/\/|^\.\.?$/.test(text));
    await fc.assert(
      fc.asyncProperty(name, async (text) => {
        const path = `/workspace/d/${text}`;
        await box.files.write(path, "needle");
        expect([
          (await box.files.list("d")).map((entry) => entry.path),
          (await box.files.glob("**", { path: "d" })).paths,
          (await box.files.grep("needle")).matches.map((match) => match.path),
          [(await box.exec("find /workspace/d -type f -printf %p")).stdout],
        ]).toEqual(Array(4).fill([path]));
        await box.files.remove(path);
      }),
      { numRuns: 100 },
    );
  });
});

describe("framing", () => {
  const cuts = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

  function read(bytes: Buffer, sizes: number[]) {
    const frames = [];
    let pieces = [];
    const reader = frameReader(1000, ({ stream, kind, bytes, partial }) => {
      pieces.push(bytes);
      if (partial) return;
      frames.push({ stream, kind, bytes: Buffer.concat(pieces) });
      pieces = [];
    });
    try {
      for (let start = 0, turn = 0; start < bytes.length; start += sizes[turn++ % sizes.length]) {
        reader.push(bytes.subarray(start, start + sizes[turn % sizes.length]));
      }
    } catch (error) {
      return { frames, error: error.message };
    }
    return { frames };
  }
  const frames = fc.array(
    fc.record(
      {
        stream: fc.integer({ min: 0, max: 2 ** 32 - 1 }),
        kind: fc.constantFrom(...Object.values(Kind)),
        bytes: fc.uint8Array({ maxLength: 1000 }).map((bytes) => Buffer.from(bytes)),
      },
      { noNullPrototype: true },
    ),
    { minLength: 1 },
  );
  const encode = (all) =>
    Buffer.concat(all.flatMap(({ stream, kind, bytes }) => [frameHeader(stream, kind, bytes.length), bytes]));

  test("frames arrive as they were sent, however the bytes are cut", () => {
    fc.assert(
      fc.property(frames, cuts, (sent, sizes) => void expect(read(encode(sent), sizes)).toEqual({ frames: sent })),
    );
  });

  test("text between frames is always caught, after the frames before it", () => {
    fc.assert(
      fc.property(frames, fc.string({ unit: "binary", minLength: 1 }), cuts, (sent, text, sizes) => {
        const bytes = Buffer.concat([encode(sent), Buffer.from(text), encode(sent)]);
        expect(read(bytes, sizes)).toEqual({ frames: sent, error: "bytes that are no frame" });
      }),
    );
  });

  test("damage has the same outcome however the bytes are cut", () => {
    fc.assert(
      fc.property(frames, fc.nat(), fc.nat(255), cuts, (sent, place, value, sizes) => {
        const bytes = encode(sent);
        bytes[place % bytes.length] = value;
        expect(read(bytes, sizes)).toEqual(read(bytes, [bytes.length]));
      }),
    );
  });
});

import { expect } from "vitest";
import { test } from "../support/fixtures.js";

const TREE = [
  "a.ts",
  "b.js",
  ".hidden.ts",
  "src/c.ts",
  "src/deep/d.ts",
  "run/dev/e.md",
  "[id].ts",
  ".git/f.ts",
  ".gitignore",
];
const relative = (paths) => paths.map((path) => path.replace("/workspace/", "")).sort();

async function treeBox(hood) {
  const box = await hood.sandbox("tree");
  await box.prepare(() =>
    box.files.writeMany(TREE.map((path) => [path, path === ".gitignore" ? "src\n" : "a needle\n"])),
  );
  return box;
}

test("odd names come back exactly from list, glob and grep", async ({ box }) => {
  const names = ["a:1:b", "new\nline", `q"u'ote`, "-dash", "été", " space ", "back\\slash", "$(x)", "x: binary"];
  await box.files.writeMany(names.map((name) => [name, "one\n-needle:2:\n"]));
  const paths = names.map((name) => `/workspace/${name}`).sort();
  expect((await box.files.list()).map(({ path }) => path)).toEqual(paths);
  for (const pattern of ["*", "**/*"]) expect((await box.files.glob(pattern)).paths).toEqual(paths);
  expect((await box.files.grep("-needle")).matches).toEqual(
    paths.map((path) => ({ path, line: 2, text: "-needle:2:" })),
  );
  expect((await box.files.grep("one", { path: "-dash" })).matches).toEqual([
    { path: "/workspace/-dash", line: 1, text: "one" },
  ]);
});

test.for([
  ["*.ts", [".hidden.ts", "[id].ts", "a.ts", "src/c.ts", "src/deep/d.ts"]],
  ["**/*.ts", [".hidden.ts", "[id].ts", "a.ts", "src/c.ts", "src/deep/d.ts"]],
  ["src/*.ts", ["src/c.ts"]],
  ["./src/*.ts", ["src/c.ts"]],
  ["*.{md,js}", ["b.js", "run/dev/e.md"]],
  ["*.rs", []],
])("grep with the filter %s", async ([glob, expected], { hood }) => {
  const { matches, truncated } = await (await treeBox(hood)).files.grep("needle", { glob });
  expect([relative(matches.map(({ path }) => path)), truncated]).toEqual([expected, false]);
});

test.for([
  ["*.ts", [".hidden.ts", "[id].ts", "a.ts"]],
  ["**/?.ts", ["a.ts", "src/c.ts", "src/deep/d.ts"]],
  ["/src/**/*.ts", ["src/c.ts", "src/deep/d.ts"]],
  ["src/*", ["src/c.ts", "src/deep/"]],
  ["src/c.ts", ["src/c.ts"]],
  ["src", ["src/"]],
  ["*/", [".git/", "run/", "src/"]],
  ["{src/deep,run/dev}/*", ["run/dev/e.md", "src/deep/d.ts"]],
  ["[id].ts", ["[id].ts"]],
  ["[ab].*", ["a.ts", "b.js"]],
  [".git/*", [".git/f.ts"]],
  ["missing/**", []],
])("glob %s", async ([pattern, expected], { hood }) => {
  expect(relative((await (await treeBox(hood)).files.glob(pattern)).paths)).toEqual(expected);
});

test("errors differ from no matches", async ({ box }) => {
  await box.exec("mkdir locked; echo needle > locked/a; chmod 0 locked; mkfifo fifo");
  await expect(box.files.grep("x", { glob: "[a" })).rejects.toMatchObject({ code: "invalid_input" });
  await expect(box.files.glob("[a")).rejects.toMatchObject({ code: "invalid_input" });
  await expect(box.files.grep("x", { path: "missing" })).rejects.toMatchObject({ code: "file_not_found" });
  await expect(box.files.glob("*", { path: "missing" })).rejects.toMatchObject({ code: "file_not_found" });
  await expect(box.files.grep("x", { path: "fifo" })).rejects.toMatchObject({ code: "not_regular_file" });
  await expect(box.files.grep("a\nb")).rejects.toThrow(/one line/);
  await expect(box.files.grep("needle")).rejects.toThrow(/locked: Permission denied/);
  await expect(box.files.glob("**/a")).rejects.toThrow(/locked.*permission denied/);
});

test("grep is literal, and reads CRLF, BOM and Latin-1 files like any other", async ({ box }) => {
  await box.files.writeMany([
    ["bom", "\uFEFFa.*B\r\naxB\r\n"],
    ["latin1", Buffer.from("\xe9 a.*b\n", "latin1")],
    ["binary", "a.*b\0"],
    ["late-binary", `a.*b\n${"filler\n".repeat(50_000)}\0a.*b\n`],
  ]);
  expect((await box.files.grep("a.*b", { ignoreCase: true })).matches).toEqual([
    { path: "/workspace/bom", line: 1, text: "a.*B" },
    { path: "/workspace/late-binary", line: 1, text: "a.*b" },
    { path: "/workspace/latin1", line: 1, text: "\uFFFD a.*b" },
  ]);
});

test("grep says when it stopped short, and only then", async ({ box }) => {
  await box.exec("seq -f 'line %g' 200000 > many; seq -f 'few %g' 3 > few");
  expect(await box.files.grep("few", { maxCount: 3 })).toMatchObject({ matches: { length: 3 }, truncated: false });
  expect(await box.files.grep("few", { maxCount: 2 })).toMatchObject({ matches: { length: 2 }, truncated: true });
  expect(await box.files.grep("line")).toMatchObject({ matches: { length: 50_000 }, truncated: true });
});

test("links to .. and / make no loops", async ({ box }) => {
  await box.exec("mkdir d; ln -s .. d/up; ln -s / root; echo needle > d/a");
  expect(relative((await box.files.glob("**/*")).paths)).toEqual(["d/", "d/a", "d/up", "root"]);
  expect((await box.files.grep("needle")).matches).toHaveLength(1);
});

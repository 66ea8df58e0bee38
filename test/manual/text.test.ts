import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { expect, test } from "vitest";
import { CLI } from "../../examples/demo/serve.js";
import { LANGUAGES, PAGES } from "./pages.js";

const found = (pattern) =>
  PAGES.flatMap(({ path, text }) => [...text.matchAll(pattern)].map(([, match]) => ({ path, match })));

function anchorsOf(page) {
  const headings = [...readFileSync(page, "utf8").matchAll(/^#+ (.*)/gm)];
  return headings.map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

test("every snippet is in a language that is tested", () => {
  expect(LANGUAGES).toEqual(new Set(["sh", "js", "python", "yaml", "json"]));
});

test("every link within the manual leads somewhere, and the README has one to each page", () => {
  const links = found(/\]\((?!https:)([^)]+)\)/g).map(({ path, match }) => {
    const [file, anchor] = match.split("#");
    return { path, anchor, target: file ? posix.join(posix.dirname(path), file) : path };
  });
  const isBroken = ({ target, anchor }) => !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor));
  expect(links.filter(isBroken)).toEqual([]);
  const listed = links.filter(({ path }) => path === "README.md").map(({ target }) => target);
  expect(listed).toEqual(expect.arrayContaining(PAGES.slice(1).map(({ path }) => path)));
});

test("the scripts and commands that it names exist", () => {
  const { scripts } = JSON.parse(readFileSync("package.json", "utf8"));
  expect(found(/npm run ([\w:]+)/g).filter(({ match }) => !scripts[match])).toEqual([]);
  const help = execFileSync(process.execPath, [CLI, "--help"], { encoding: "utf8" });
  expect(found(/(?:`|^|npx )fumehood ([a-z]+)/gm).filter(({ match }) => !help.includes(`\n  ${match} `))).toEqual([]);
});

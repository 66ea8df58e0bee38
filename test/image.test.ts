import { describe, expect } from "vitest";
import { ensureDefaultImage } from "../gateway/engine/docker/image.js";
import { engine, test } from "./support/fixtures.js";

describe("what a developer does without thinking", () => {
  test("git commit and git log", async ({ box }) => {
    const run = await box.exec(
      "git init -q && touch a && git add a && git commit -qm first && git commit -q --amend && git log",
    );
    expect(run).toMatchObject({ exitCode: 0, stderr: "", stdout: expect.stringContaining("first") });
  });

  test("a virtual environment with pytest in it", async ({ box }) => {
    const run = await box.exec("python -m venv .venv && . .venv/bin/activate && pip install -q pytest && which pytest");
    expect(run).toMatchObject({ exitCode: 0, stdout: "/workspace/.venv/bin/pytest\n" });
  });

  test("a server on localhost", async ({ box }) => {
    await box.files.write("page", "served");
    await box.exec("python -m http.server --bind localhost 8000 &");
    const run = await box.exec("until curl -sf http://localhost:8000/page; do sleep 0.05; done", { timeoutMs: 30_000 });
    expect(run.stdout).toBe("served");
  });

  test("ripgrep searches the folder", async ({ box }) => {
    expect((await box.exec("echo needle > a; rg needle")).stdout).toBe("a:needle\n");
  });
});

test.for([
  ["setuptools", "setuptools.build_meta"],
  ["hatchling", "hatchling.build"],
  ["flit_core >=3.2,<4", "flit_core.buildapi"],
  ["flit_core", "flit_core.buildapi"],
  ["poetry-core", "poetry.core.masonry.api"],
  ["pdm-backend", "pdm.backend"],
  ["uv_build", "uv_build"],
])("pip install -e . works offline with %s, into the home folder", async ([requirement, backend], { box }) => {
  const project =
    '[project]\nname = "thing"\nversion = "1.0"\ndescription = "A thing"\nscripts = { thing = "thing:main" }';
  await box.files.writeMany([
    ["pyproject.toml", `[build-system]\nrequires = ["${requirement}"]\nbuild-backend = "${backend}"\n${project}\n`],
    ["src/thing/__init__.py", "def main(): print(__file__)\n"],
  ]);
  const run = await box.exec("pip install -q -e . && cd / && which thing && thing", { mergeOutput: true });
  expect(run.stdout).toBe("/home/sandbox/.local/bin/thing\n/workspace/src/thing/__init__.py\n");
});

test("a same-size edit within one second runs the new code", async ({ box }) => {
  await box.files.write("test_add.py", "from add import add\ndef test_add(): assert add(1, 2) == 3\n");
  await box.files.write("add.py", "def add(a, b): return a - b\n");
  // Pinning the time makes certain what speed would only make likely.
  const pytest = () => box.exec("touch -d @1700000000 add.py && pytest -q");
  expect((await pytest()).exitCode).toBe(1);
  await box.files.edit("add.py", "a - b", "a + b");
  expect((await pytest()).exitCode).toBe(0);
});

test("the image keeps its bytecode", async ({ box }) => {
  const cached =
    "import os, _pytest.main, json; print(all(os.path.exists(m.__spec__.cached) for m in (_pytest.main, json)))";
  expect((await box.exec(`python -c '${cached}'`)).stdout).toBe("True\n");
});

test("an image that is current is not built again", async ({ box }) => {
  const progress = [];
  expect(await ensureDefaultImage(engine, { args: {} }, (line) => progress.push(line))).toBe((await box.info()).image);
  expect(progress).toEqual([]);
});

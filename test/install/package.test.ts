import { symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { serve } from "../../examples/demo/serve.js";
import { folderWith, newDataDir, sh } from "../support/fixtures.js";

/** The files that git has or would take, as a repository of their own. */
function cleanCopy() {
  const copy = folderWith();
  sh(".", `git ls-files -zco --exclude-standard | tar --null --ignore-failed-read -cT - | tar -xC ${copy}`);
  sh(copy, "git init -q && git add -A && git commit -qm copy");
  return copy;
}

const SOURCES = {
  "npm pack": () => {
    // Packing rebuilds dist, which other tests are using here.
    const copy = cleanCopy();
    symlinkSync(resolve("node_modules"), join(copy, "node_modules"));
    return join(copy, sh(copy, "npm pack --silent").trim());
  },
  "a git URL": () => `git+file://${cleanCopy()}`,
};

test.for(Object.keys(SOURCES))("installed from %s, run, serve and the library work", async (source) => {
  const project = folderWith({
    "package.json": JSON.stringify({ type: "module" }),
    "shop/test_a.py": "def test_a(): assert 1 + 1 == 2\n",
    "app.js": `import { Fumehood, SandboxBackend } from "fumehood";
      const hood = await Fumehood.connect({ url: process.env.FUMEHOOD_URL, token: process.env.FUMEHOOD_TOKEN });
      console.log((await new SandboxBackend(await hood.sandbox()).execute("echo $((6 * 7))")).output);
      await hood.close();`,
  });
  sh(project, `npm install --no-audit --no-fund ${SOURCES[source]()}`);
  const dataDir = newDataDir();
  const run = "npx fumehood run --dir shop -- pytest -q";
  expect(sh(project, `FUMEHOOD_DATA_DIR=${dataDir} ${run}`)).toContain("1 passed");

  await using gateway = await serve(dataDir, {}, { cli: join(project, "node_modules/.bin/fumehood") });
  const connected = `export FUMEHOOD_URL=${gateway.url} FUMEHOOD_TOKEN=${gateway.token}`;
  expect(sh(project, `${connected}; ${run}; node app.js`)).toMatch(/1 passed.*\n42\n/);
});

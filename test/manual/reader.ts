import { execFile } from "node:child_process";
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { resolve } from "node:path";
import { CLI } from "../../examples/demo/serve.js";
import { defaultImageTag } from "../../gateway/engine/docker/image.js";
import { folderWith, newDataDir } from "../support/fixtures.js";
import { startGateway } from "../support/gateway.js";
import { scriptedProvider } from "../support/hosted.js";
import { built } from "../support/images.js";
import { script } from "../support/provider.js";

/** Whatever it is asked, the model mends the shop or add.py. */
const MENDING = script([
  ["execute", { command: "sed -i 's/+ discount/- discount/; s/40 - 2/40 + 2/' src/shop/cart.py add.py" }],
]);

/** A reader's project: the package installed, the shop beside it, a model's key, and a gateway if the page assumes one. */
export async function reader({ gateway: wantsGateway = false } = {}) {
  const folder = folderWith({
    "package.json": '{ "type": "module" }',
    "skills/.keep": "",
    ".gitignore": "node_modules\n",
  });
  for (const copy of ["shop", "repo", "examples/buggy-shop"]) {
    cpSync("examples/buggy-shop", `${folder}/${copy}`, { recursive: true });
  }
  mkdirSync(`${folder}/node_modules/.bin`, { recursive: true });
  symlinkSync(CLI, `${folder}/node_modules/.bin/fumehood`);
  symlinkSync(resolve("."), `${folder}/node_modules/fumehood`);
  for (const name of ["deepagents", "langchain", "@langchain"]) {
    symlinkSync(resolve("node_modules", name), `${folder}/node_modules/${name}`);
  }

  const provider = Object.assign(await scriptedProvider(), { otherwise: MENDING });
  const gateway = wantsGateway ? await startGateway({}, { env: provider.env }) : undefined;
  const env = {
    ...{ ...process.env, ...provider.env, PATH: `${folder}/node_modules/.bin:${process.env.PATH}` },
    ...{ FUMEHOOD_DATA_DIR: newDataDir(), FUMEHOOD_CONFIG: "", FUMEHOOD_USER: "" },
    ...{ FUMEHOOD_URL: gateway?.url ?? "", FUMEHOOD_TOKEN: (await gateway?.token("acme")) ?? "" },
  };
  /** Resolves with all that it printed, and rejects with that if it fails. */
  const run = (program, args, { cwd = folder, ...more } = {}) =>
    new Promise((done, fail) => {
      execFile(program, args, { cwd, env: { ...env, ...more } }, (error, stdout, stderr) =>
        error ? fail(new Error(stdout + stderr)) : done(stdout + stderr),
      ).stdin.end();
    });
  return { folder, gateway, provider, env, run };
}

/** Stands for the reader's own images: it has a project in /testbed. */
export const evaluationImage = () =>
  built(`FROM ${defaultImageTag()}\nUSER root\nRUN mkdir /testbed && echo 'def test_a(): pass' > /testbed/test_a.py\n`);

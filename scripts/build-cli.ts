import { writeFileSync } from "node:fs";
import { join, relative, sep } from "node:path";
import { build, type Plugin } from "esbuild";
import { licences } from "./licences.js";

const FOLDER = "dist/cli";
/** The libraries that the quick commands need. Any other is loaded from node_modules, if it is used. */
const INLINED = /^(commander|dockerode|ipaddr\.js|p-queue|ws|zod)$/;
/** These run for long, and may load a user's module, which must meet the same classes. So they stay unbundled. */
const LONG_LIVED = /\/(commands\/(serve|agent|mcp)|agent\/connection)\.js$/;
/** dockerode's BuildKit sessions and its own SSH, which we never use. They would load gRPC and more for each command. */
const UNUSED = /\b(dockerode.lib.session|docker-modem.lib.ssh)\.js$/;

const LAUNCHER = `#!/usr/bin/env node
const { createRequire, enableCompileCache } = process.getBuiltinModule("node:module");
enableCompileCache();
createRequire(import.meta.url)("./bundle.cjs");
`;

const onlyWhatIsQuick: Plugin = {
  name: "only-what-is-quick",
  setup(bundler) {
    bundler.onResolve({ filter: /./ }, ({ path, importer, resolveDir }) => {
      if (relative(".", importer).includes("node_modules")) return undefined;
      if (LONG_LIVED.test(path)) {
        return { path: `./${relative(FOLDER, join(resolveDir, path)).replaceAll(sep, "/")}`, external: true };
      }
      return path.startsWith(".") || INLINED.test(path) ? undefined : { path, external: true };
    });
    bundler.onLoad({ filter: UNUSED }, () => ({ loader: "empty", contents: "" }));
  },
};

/** Finding and loading its modules one by one would be most of a quick command's time. */
export async function buildCli(): Promise<void> {
  const { metafile } = await build({
    entryPoints: [`./${FOLDER}/main.js`],
    outfile: `${FOLDER}/bundle.cjs`,
    bundle: true,
    platform: "node",
    format: "cjs",
    target: "node26",
    minifyWhitespace: true,
    external: ["bufferutil", "utf-8-validate"],
    define: { "import.meta.url": "bundleUrl" },
    banner: { js: '"use strict"; const bundleUrl = require("node:url").pathToFileURL(__filename);' },
    plugins: [onlyWhatIsQuick],
    metafile: true,
  });
  writeFileSync(`${FOLDER}/licences.txt`, licences(metafile));
  writeFileSync(`${FOLDER}/main.js`, LAUNCHER);
}

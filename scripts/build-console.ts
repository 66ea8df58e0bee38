import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { ROUTES } from "../gateway/server/rest/routes.js";
import { licences } from "./licences.js";

const SOURCE = "gateway/console";
const TARGET = "dist/console";

/** Bundles the web console. It gets its routes from the operation table here, which spares it the table's schemas. */
export async function buildConsole(): Promise<void> {
  const routes = Object.fromEntries(ROUTES.map(({ name, method, path }) => [name, { method, path }]));
  const { outputFiles, metafile } = await build({
    entryPoints: [`${SOURCE}/main.tsx`, { in: `${SOURCE}/styles/index.css`, out: "style" }],
    outdir: TARGET,
    entryNames: "[name]-[hash]",
    bundle: true,
    splitting: true,
    format: "esm",
    minify: true,
    define: { ROUTES: JSON.stringify(routes) },
    loader: { ".woff2": "file", ".svg": "file" },
    metafile: true,
    write: false,
  });
  const files = new Map<string, string | Uint8Array>(
    outputFiles.map(({ path, contents }) => [basename(path), contents]),
  );
  const hashed = (name: string): string => files.keys().find((file) => file.replace(/-\w+\./, ".") === name) as string;
  const page = readFileSync(`${SOURCE}/index.html`, "utf8").replace(/(?<="console\/)[\w.]+/g, hashed);
  files.set("index.html", page).set("licences.txt", licences(metafile));

  mkdirSync(TARGET, { recursive: true });
  for (const [name, content] of files) writeFileSync(`${TARGET}/${name}.gz`, gzipSync(content));
}

import { readdirSync, readFileSync } from "node:fs";
import type { Metafile } from "esbuild";

/** The licences of what is bundled ask that their notices travel with it. */
export function licences({ inputs }: Metafile): string {
  const packages = new Set(
    Object.keys(inputs).flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []),
  );
  const notices = [...packages].sort().map((folder) => {
    const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
    const { name, license, author } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
    const notice = file ? readFileSync(`${folder}/${file}`, "utf8") : `${license}, by ${author?.name ?? author}`;
    return `# ${name}\n\n${notice}`;
  });
  return notices.join("\n\n");
}

import { readdirSync, readFileSync } from "node:fs";

export const PAGES = ["README.md", ...readdirSync("docs").map((name) => `docs/${name}`)]
  .filter((path) => path.endsWith(".md"))
  .map((path) => ({ path, text: readFileSync(path, "utf8") }));

const SNIPPETS = PAGES.flatMap(({ path, text }) =>
  [...text.matchAll(/^```(\w+)\n(.*?)^```/gms)].map(([, language, code]) => ({ path, language, code })),
);

export const snippetsIn = (language: string) => SNIPPETS.filter((snippet) => snippet.language === language);
export const LANGUAGES = new Set(SNIPPETS.map(({ language }) => language));

/**
 * `cases` has an entry for each snippet of the language, under some text that only that one has. It throws otherwise, so
 * that no snippet can be added without a test.
 */
export function withSnippets<Case>(language: string, cases: Record<string, Case>) {
  const paired = snippetsIn(language).map(({ path, code }) => {
    const keys = Object.keys(cases).filter((key) => code.includes(key));
    if (keys.length !== 1) throw new Error(`${keys.length} cases match this snippet of ${path}:\n${code}`);
    return { title: `${path}: ${keys[0]}`, code, ...cases[keys[0]] };
  });
  if (paired.length !== Object.keys(cases).length) throw new Error(`Cases and ${language} snippets differ in number.`);
  return paired;
}

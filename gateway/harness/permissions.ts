import picomatch from "picomatch";
import { FumehoodError } from "../protocol/errors.js";
import { isWithin, writableFolders } from "../protocol/paths.js";
import type { Rule } from "./settings.js";

type Access = Rule["operations"][number];

/** As deepagents' file tools decide: the first rule that matches, and otherwise yes. */
export function allows(rules: Rule[], access: Access, path: string): boolean {
  const matches = ({ operations, paths }: Rule): boolean =>
    operations.includes(access) && picomatch.isMatch(path, paths, { dot: true });
  return rules.find(matches)?.mode !== "deny";
}

function refusal(access: Access, pattern: string, why: string, hint: string): FumehoodError {
  return new FumehoodError("invalid_input", `The ${access} rule for '${pattern}' would not hold: ${why}.`, { hint });
}

/** The folder or file under which all of a pattern's matches lie. */
function anchorOf(pattern: string): string {
  const parts = pattern.split("/").filter(Boolean);
  const wild = parts.findIndex((part) => /[*?[\]{}()!+@\\|]/.test(part));
  return `/${parts.slice(0, wild < 0 ? undefined : wild).join("/")}`;
}

const patternsOf = (rules: Rule[], access: Access): Array<{ pattern: string; mode: Rule["mode"] }> =>
  rules
    .filter(({ operations }) => operations.includes(access))
    .flatMap(({ paths, mode }) => paths.map((pattern) => ({ pattern, mode })));

/**
 * Path rules bind only the file tools. Returns the folders to mount read-only so that they bind the shell too, and
 * refuses those that no mount can enforce. `hidden` are the routes that the shell cannot see.
 */
export function readOnlyFolders(rules: Rule[], hidden: string[], workdir: string): string[] {
  for (const pattern of rules.flatMap(({ paths }) => paths)) {
    if (/\/(\/|\.\.?(\/|$)|$)/.test(pattern) || hidden.includes(pattern)) {
      const hint = "Write a folder as /folder/**, with no //, . or .. in it.";
      throw new FumehoodError("invalid_input", `The rule for '${pattern}' would match no file.`, { hint });
    }
  }
  const isHidden = (pattern: string): boolean => hidden.some((folder) => isWithin(anchorOf(pattern), folder));
  for (const { pattern, mode } of patternsOf(rules, "read")) {
    if (mode === "allow" || isHidden(pattern)) continue;
    const hint = `Keep such files out of the sandbox. Reading can be denied under ${hidden.join(", ")}.`;
    throw refusal("read", pattern, "the shell can read all that is in the sandbox", hint);
  }
  for (const { pattern, mode } of patternsOf(rules, "write")) {
    if (mode === "allow" || !/^\/(dev|proc)(\/|$)/.test(anchorOf(pattern))) continue;
    throw refusal("write", pattern, "programs need to write there", "Remove the rule.");
  }
  return writableFolders(workdir).filter((folder) => isDeniedWholly(folder, patternsOf(rules, "write")));
}

function isDeniedWholly(folder: string, patterns: ReturnType<typeof patternsOf>): boolean {
  const covers = (pattern: string): boolean =>
    isWithin(folder, anchorOf(pattern)) && /^\/?\*\*(\/\*)?$/.test(pattern.slice(anchorOf(pattern).length));
  const touches = (pattern: string): boolean =>
    isWithin(anchorOf(pattern), folder) || (anchorOf(pattern) !== pattern && isWithin(folder, anchorOf(pattern)));
  const whole = patterns.findIndex(({ pattern }) => covers(pattern));
  const mode = patterns[whole]?.mode ?? "allow";
  const exception = patterns
    .slice(0, whole < 0 ? undefined : whole)
    .find((earlier) => earlier.mode !== mode && touches(earlier.pattern));
  if (!exception) return mode === "deny";
  const why = `the shell can write either all of ${folder} or none of it`;
  throw refusal("write", exception.pattern, why, `Allow or deny ${folder}/** as a whole, or use approvals.`);
}

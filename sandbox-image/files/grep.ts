import { spawn } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { posix } from "node:path";
import { BOUNDS } from "../../gateway/protocol/bounds.js";
import { FumehoodError, sentence } from "../../gateway/protocol/errors.js";
import type { Output, Parsed } from "../../gateway/protocol/operations.js";
import { byPath, TOOLS } from "../../gateway/protocol/paths.js";
import { notRegular } from "../../gateway/protocol/tree/contents.js";

const FLAGS = [
  ...["--fixed-strings", "--with-filename", "--line-number", "--null", "--no-heading", "--color=never"],
  ...["--no-config", "--no-ignore", "--hidden", `--max-columns=${BOUNDS.lineBytes}`, "--max-columns-preview"],
];
const TIMEOUT_MS = 45_000;

// Each match is "path NUL line : text LF". A path may hold anything but NUL. Notes on binary files have no NUL.
const RECORD =
  /[^\0]*?: (?:binary file matches|WARNING: stopped searching binary file)[^\n\0]*\n|([^\0]*)\0(\d+):([^\n]*)\n/y;

/** Searches every text file, hidden and ignored ones too, except in `.git`. It does not follow links. */
export async function grep(input: Parsed<"files.grep">, signal: AbortSignal): Promise<Output<"files.grep">> {
  const { pattern, path, glob, ignoreCase } = input;
  const stats = statSync(path);
  if (!stats.isDirectory() && !stats.isFile()) throw notRegular(path, stats);
  const cwd = stats.isFile() ? posix.dirname(path) : path;
  const filters = [
    ...(glob ? [glob.replace(/^\.\//, "/")] : []),
    "!.git/",
    ...(cwd === "/" ? ["!/{proc,sys,dev}/"] : []),
  ];
  const args = [...FLAGS, ...filters.map((filter) => `--glob=${filter}`), ...(ignoreCase ? ["--ignore-case"] : [])];
  args.push(`--regexp=${pattern}`, stats.isFile() ? `./${posix.basename(path)}` : "./");

  const child = spawn(`${TOOLS}/bin/rg`, args, { cwd, signal, timeout: TIMEOUT_MS, stdio: ["ignore", "pipe", "pipe"] });
  const maxCount = Math.min(input.maxCount, BOUNDS.results);
  const prefix = cwd === "/" ? "" : cwd;
  const matches: Output<"files.grep">["matches"] = [];
  let unparsed = "";
  let complaint = "";
  let chars = 0;
  let full = false;

  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    complaint = (complaint + text).slice(0, 1000);
  });
  child.stdout?.setEncoding("utf8").on("data", (text: string) => {
    unparsed += text;
    let parsed = 0;
    RECORD.lastIndex = 0;
    for (let record = RECORD.exec(unparsed); record && !full; record = RECORD.exec(unparsed)) {
      parsed = RECORD.lastIndex;
      const [whole, name, line, found = ""] = record;
      if (name === undefined) continue;
      chars += prefix.length + whole.length;
      full = matches.length === maxCount || chars > BOUNDS.resultsChars;
      if (full) child.kill("SIGKILL");
      else matches.push({ path: prefix + name.slice(1), line: Number(line), text: found.replace(/\r$/, "") });
    }
    unparsed = full ? "" : unparsed.slice(parsed);
  });

  const [exitCode] = await once(child, "close").catch((error) => {
    throw new FumehoodError("failed", `The search could not start: ${sentence(error)}`);
  });
  // 1 means no matches. Anything else means that part of the tree was not searched.
  const complete = !full && (exitCode === 0 || exitCode === 1);
  if (!complete && !full && matches.length === 0) {
    if (exitCode === null) throw new FumehoodError("too_large", "The search ran out of time or memory.");
    const code = complaint.includes("error parsing glob") ? "invalid_input" : "failed";
    throw new FumehoodError(code, `The search failed: ${sentence(complaint.replaceAll("rg: ", ""))}`);
  }
  return { matches: matches.sort(byPath), truncated: !complete };
}

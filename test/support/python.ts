import { execFile } from "node:child_process";
import { hash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";

export const PYTHON_PACKAGE = resolve("python");
const VENV = `${PYTHON_PACKAGE}/.venv`;
export const inVenv = (program: string) => `${VENV}/bin/${program}`;
export const INTERPRETER = `python${readFileSync(`${PYTHON_PACKAGE}/.python-version`, "utf8").trim()}`;

const run = (program: string, ...args: string[]) => promisify(execFile)(program, args, { cwd: PYTHON_PACKAGE });

/** Installs the package and its tools into python/.venv, unless they are current. uv does that much faster than pip. */
export async function installPython() {
  const stamp = `${VENV}/installed`;
  const inputs = ["pyproject.toml", "requirements-dev.txt"].map((file) => readFileSync(`${PYTHON_PACKAGE}/${file}`));
  const wanted = hash("sha256", [INTERPRETER, VENV, ...inputs].join());
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === wanted) return;
  await run(INTERPRETER, "-m", "venv", "--clear", VENV);
  await run(inVenv("pip"), "install", "uv");
  await run(inVenv("uv"), "pip", "install", "--python", VENV, "-r", "requirements-dev.txt", "-e", ".");
  writeFileSync(stamp, wanted);
}

import { execFile, spawn } from "node:child_process";
import { hash } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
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

/** Starts a script of python/bench/ on a gateway. It answers each line that it is asked with one line of JSON. */
export async function startPythonBench([script, ...words]: string[], { url, token }) {
  await installPython();
  const child = spawn(inVenv("python"), [`${PYTHON_PACKAGE}/bench/${script}`, ...words], {
    env: { ...process.env, FUMEHOOD_URL: url, FUMEHOOD_TOKEN: token, FUMEHOOD_USER: "" },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const ended = once(child, "close");
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  return {
    async ask(line: string) {
      child.stdin.write(`${line}\n`);
      const { value, done } = await answers.next();
      if (done) throw new Error("The Python side ended.");
      return JSON.parse(value);
    },
    async [Symbol.asyncDispose]() {
      child.stdin.end();
      await ended;
    },
  };
}

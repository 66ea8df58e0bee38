import { execFile } from "node:child_process";
import { beforeAll, beforeEach, expect, test } from "vitest";
import { isInstalled } from "../scripts/apt.js";
import { requires } from "./support/fixtures.js";
import { INTERPRETER, installPython, inVenv, PYTHON_PACKAGE } from "./support/python.js";

const hasPython = isInstalled(INTERPRETER);
const TIMEOUT_MS = 300_000;

beforeAll(() => hasPython && installPython(), TIMEOUT_MS);
beforeEach(({ skip }) => requires(hasPython, INTERPRETER, skip));

test.for(["ruff check", "ruff format --check", "mypy", "pytest"])(
  "the Python package passes %s",
  { timeout: TIMEOUT_MS },
  async (command, { signal }) => {
    const [tool, ...args] = command.split(" ");
    // On SIGINT pytest still stops its gateways.
    const options = { cwd: PYTHON_PACKAGE, signal, killSignal: "SIGINT" };
    const { error, output } = await new Promise((resolve) =>
      execFile(inVenv(tool), args, options, (error, stdout, stderr) => resolve({ error, output: stdout + stderr })),
    );
    expect(error, output).toBeNull();
  },
);

#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { Command, InvalidArgumentError } from "commander";
import { FAILED, say } from "./output.js";

function positiveNumber(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Give a positive number.");
}

function variable(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name && value !== undefined) return { ...earlier, [name]: value };
  throw new InvalidArgumentError("Write it as NAME=VALUE.");
}

const { version } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));
const program = new Command("fumehood")
  .description("Run commands in disposable Docker containers.")
  .version(version)
  .enablePositionalOptions()
  // Commander's own 1 would look like the command's.
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : FAILED));

program
  .command("run")
  .description("Copy a folder into a new sandbox, run a command there, and clean up.")
  .usage("[options] -- <command...>")
  .argument("<command...>", "a program and its arguments, or one quoted line for bash")
  .option("--dir <folder>", "the folder to copy", ".")
  .option("--pull", "copy changed files back afterwards")
  .option("--ignored", "also copy what git ignores, both ways")
  .option("-e, --env <NAME=VALUE>", "set a variable (repeatable)", variable)
  .option("--timeout <seconds>", "kill the command after this long (default: a day)", positiveNumber)
  .option("--memory-mb <n>", "the memory limit", positiveNumber)
  .option("--disk-mb <n>", "the disk limit", positiveNumber)
  .option("--cpus <n>", "the processor limit", positiveNumber)
  .option("--processes <n>", "the limit on processes and threads", positiveNumber)
  .option("--image <name>", "an image built FROM the default one")
  .option("-v, --verbose", "list all that was not copied")
  .passThroughOptions()
  .action(async (words, options) => {
    process.exitCode = await (await import("./run.js")).run(words, options);
  });

program
  .command("doctor")
  .description("Check the engine, the image and a real sandbox, and say how to fix what is wrong.")
  .action(async () => {
    process.exitCode = await (await import("./doctor.js")).doctor();
  });

await program.parseAsync().catch((error: Error) => {
  say(error.message);
  process.exitCode = FAILED;
});

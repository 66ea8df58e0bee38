import type { InterruptOnConfig } from "langchain";
import type * as z from "zod";
import { FumehoodError } from "../protocol/errors.js";
import type { approvals } from "./settings.js";

export type InterruptOn = Record<string, boolean | InterruptOnConfig>;

const ASK: InterruptOnConfig = { allowedDecisions: ["approve", "edit", "reject"] };
const BUILT_IN = ["ls", "read_file", "write_file", "edit_file", "delete", "glob", "grep", "execute", "task"];

/** Without quoting, and with one space wherever a word or a part of a path ends. */
const spaced = (text: string): string => ` ${text.replace(/\\\n|["'\\]/g, "")} `.replace(/[\s;&|()<>`$/{}]+/g, " ");

/** Whether the pattern's words are anywhere in the command. It catches what a model writes, not what one could hide. */
export function matchesCommand(pattern: string, command: string): boolean {
  const text = spaced(command);
  let from = 0;
  for (const piece of spaced(pattern).split("*")) {
    const at = text.indexOf(piece, from);
    if (at < 0) return false;
    // Two pieces may share the space between them, so that * can stand for nothing.
    from = at + piece.length - Number(piece.endsWith(" "));
  }
  return true;
}

/** Adds the approvals to deepagents' own `interruptOn`. A call that either one names is held. */
export function withApprovals(
  given: InterruptOn | undefined,
  { tools, commands }: z.output<typeof approvals>,
): InterruptOn | undefined {
  if (tools.length + commands.length === 0) return given;
  const own = (name: string): Partial<InterruptOnConfig> => (typeof given?.[name] === "object" ? given[name] : {});
  const result: InterruptOn = { ...given };
  const when: InterruptOnConfig["when"] = (request) =>
    commands.some((pattern) => matchesCommand(pattern, String(request.toolCall.args.command))) ||
    (own("execute").when?.(request) ?? Boolean(given?.execute));
  if (commands.length > 0) result.execute = { ...ASK, ...own("execute"), when };
  for (const name of tools) result[name] = { ...ASK, ...own(name), when: undefined };
  return result;
}

/** An approval for a mistyped name would only seem to apply. */
export function refuseUnknownTools(names: string[], owners: Array<{ tools?: readonly object[] }>): void {
  const known = [...BUILT_IN, ...owners.flatMap(({ tools = [] }) => tools.map((tool) => Reflect.get(tool, "name")))];
  const unknown = names.find((name) => !known.includes(name));
  if (!unknown) return;
  throw new FumehoodError("invalid_input", `approvals.tools names '${unknown}', and the agent has no such tool.`, {
    hint: `It has ${known.join(", ")}.`,
  });
}

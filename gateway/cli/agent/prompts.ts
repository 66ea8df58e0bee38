import { createInterface, type Interface } from "node:readline";
import type { Decision, HITLRequest } from "langchain";
import { printableLines, say } from "../output.js";

/** Questions on stderr, and answers from stdin, which may be a pipe. */
export class Prompts implements Disposable {
  private reading?: { lines: Interface; next: AsyncIterator<string> };

  constructor(private readonly signal: AbortSignal) {}

  /** Undefined at the end of input, and after Ctrl-C. */
  async ask(question: string, suggestion = ""): Promise<string | undefined> {
    if (this.signal.aborted) return undefined;
    const { isTTY } = process.stdin;
    if (!this.reading) {
      const lines = createInterface({
        input: process.stdin,
        output: isTTY ? process.stderr : undefined,
        signal: this.signal,
      });
      lines.on("SIGINT", () => process.kill(process.pid, "SIGINT"));
      this.reading = { lines, next: lines[Symbol.asyncIterator]() };
    }
    const { lines, next } = this.reading;
    if (isTTY) {
      lines.setPrompt(question);
      lines.prompt();
      lines.write(suggestion);
    } else process.stderr.write(`${question}\n`);
    const { value } = await next.next();
    // Or a key that was pressed while the agent worked would answer the next question unseen.
    if (isTTY) this[Symbol.dispose]();
    return value?.trim();
  }

  /** Undefined if there is nobody to answer. */
  async decide({ actionRequests, reviewConfigs }: HITLRequest): Promise<Decision[] | undefined> {
    const decisions: Decision[] = [];
    for (const [index, { name, args }] of actionRequests.entries()) {
      const shown = name === "execute" ? String(args.command) : JSON.stringify(args, null, 2);
      process.stderr.write(
        `\nThe agent asks to use ${printableLines(`${name}:\n${shown}`.replaceAll("\n", "\n    "))}\n`,
      );
      const decision = await this.decideOne(name, args, reviewConfigs[index]?.allowedDecisions ?? []);
      if (!decision) return undefined;
      decisions.push(decision);
    }
    return decisions;
  }

  [Symbol.dispose](): void {
    this.reading?.lines.close();
    this.reading = undefined;
  }

  private async decideOne(
    name: string,
    args: Record<string, unknown>,
    allowed: string[],
  ): Promise<Decision | undefined> {
    const choices = ["approve", "edit", "reject"].filter((choice) => allowed.includes(choice));
    for (;;) {
      const answer = await this.ask(`${choices.map((choice) => `[${choice[0]}]${choice.slice(1)}`).join(", ")}? `);
      if (answer === undefined) return undefined;
      const word = { y: "a", yes: "a", n: "r", no: "r" }[answer.toLowerCase()] ?? answer.toLowerCase();
      const type = choices.find((choice) => word && choice.startsWith(word));
      if (type === "approve") return { type };
      if (type === "reject") return { type, message: (await this.ask("Why not? ")) || undefined };
      const edited = type && (await this.edit(name, args));
      if (edited) return { type: "edit", editedAction: { name, args: edited } };
    }
  }

  private async edit(name: string, args: Record<string, unknown>): Promise<Record<string, unknown> | undefined> {
    if (name === "execute") {
      const command = await this.ask("Command: ", /\p{Cc}/u.test(String(args.command)) ? "" : String(args.command));
      return command ? { command } : undefined;
    }
    try {
      return { ...args, ...JSON.parse((await this.ask("Arguments to change, as JSON: ")) ?? "") };
    } catch {
      say('write it like {"file_path": "/workspace/a.py"}');
    }
  }
}

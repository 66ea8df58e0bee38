import type { Message } from "@langchain/langgraph-sdk";
import { printableLines } from "../output.js";

const MAX_SUMMARY_CHARS = 200;

const textOf = ({ content }: Message): string =>
  typeof content === "string" ? content : content.map((block) => (block.type === "text" ? block.text : "")).join("");

/** Shows a run as it goes: the model's text on stdout, and its tools and their output on stderr. */
export class Transcript {
  private midLine?: NodeJS.WriteStream;

  /** Returns the run's error, if this is one. */
  show({ event, data }: { event: string; data: unknown }): string | undefined {
    const [kind, subagent] = event.split("|");
    if (kind === "error") return (data as { message: string }).message;
    if (kind === "messages") {
      const [message, { langgraph_checkpoint_ns: ns = "" }] = data as [Message, { langgraph_checkpoint_ns?: string }];
      if (message.type === "ai") this.write(ns.includes("|") ? process.stderr : process.stdout, textOf(message));
    }
    if (kind === "custom" && (data as { type?: string })?.type === "output") {
      this.write(process.stderr, (data as { text: string }).text);
    }
    if (kind === "updates")
      this.showSteps(data as Record<string, { messages?: Message[] } | null>, subagent ? "  " : "");
  }

  endLine(): void {
    this.midLine?.write("\n");
    this.midLine = undefined;
  }

  private showSteps(updates: Record<string, { messages?: Message[] } | null>, indent: string): void {
    const line = (text: string): void => {
      this.endLine();
      const cut = text.length > MAX_SUMMARY_CHARS ? `${text.slice(0, MAX_SUMMARY_CHARS)}...` : text;
      this.write(process.stderr, `${indent}${cut.replaceAll("\n", " ")}\n`);
    };
    for (const message of [updates.model_request?.messages ?? []].flat()) {
      for (const { name, args } of (message.type === "ai" && message.tool_calls) || []) {
        line(`> ${name} ${args.command ?? args.file_path ?? args.pattern ?? args.path ?? args.description ?? ""}`);
      }
    }
    for (const message of [updates.tools ?? []].flat().flatMap((update) => update?.messages ?? [])) {
      const text = textOf(message);
      const failure = message.name === "execute" ? /^Error: .*|\[[^\n]*\]$/s.exec(text)?.[0] : undefined;
      if (message.type === "tool" && message.status === "error") line(`  ${text}`);
      else if (failure && !failure.includes("succeeded")) line(`  ${failure}`);
    }
  }

  private write(stream: NodeJS.WriteStream, text: string): void {
    if (!text) return;
    if (this.midLine !== stream) this.endLine();
    stream.write(printableLines(text));
    this.midLine = text.endsWith("\n") ? undefined : stream;
  }
}

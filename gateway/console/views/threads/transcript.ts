import type { Interrupt, Message } from "@langchain/langgraph-sdk";
import { KIB } from "../../../protocol/bounds.js";
import type { RunEvent, ThreadState } from "../../api/threads.js";

/** Of a running command's output, only the end is shown. Its result follows. */
const LIVE_CHARS = 16 * KIB;

export function textOf({ content }: Pick<Message, "content">): string {
  if (!Array.isArray(content)) return String(content ?? "");
  return content.map((block) => (block?.type === "text" ? block.text : "")).join("");
}

/** A thread's stored state, with the events of a run laid over it. The run may have been started in any stream mode. */
export class Transcript {
  readonly messages = new Map<string, Message>();
  /** What the model is writing, by its message's id. */
  readonly drafts = new Map<string, string>();
  /** What running commands have printed, by their tool call's id. */
  readonly outputs = new Map<string, string>();
  readonly interrupts: Interrupt[];
  error?: string;

  constructor({ values, interrupts }: ThreadState) {
    this.interrupts = interrupts;
    this.add(values.messages);
  }

  /** Sub-agents' events have their namespace in their name, and so are passed over. */
  apply({ event, data }: RunEvent): void {
    if (event === "values") this.add((data as ThreadState["values"]).messages);
    if (event === "updates") {
      for (const update of Object.values(data as object).flat()) this.add(update?.messages);
    }
    if (event === "messages" || event === "messages/partial")
      this.draft(data as [Message, object?], event === "messages");
    if (event === "custom") this.print(Object(data));
    if (event === "error") this.error = (data as { message: string }).message;
  }

  private add(messages: unknown): void {
    for (const message of [messages].flat() as Array<Message | undefined>) {
      if (!message?.id || !["human", "ai", "tool"].includes(message.type)) continue;
      this.messages.set(message.id, message);
      this.drafts.delete(message.id);
      // A later call may have the same id.
      if (message.type === "tool") this.outputs.delete(message.tool_call_id);
    }
  }

  private draft([message, metadata]: [Message, { langgraph_checkpoint_ns?: string }?], isPiece: boolean): void {
    const { id = "", type } = message;
    if (type !== "ai" || this.messages.has(id) || metadata?.langgraph_checkpoint_ns?.includes("|")) return;
    this.drafts.set(id, (isPiece ? (this.drafts.get(id) ?? "") : "") + textOf(message));
  }

  private print({ type, tool_call_id: id = "", text }: Record<string, string | undefined>): void {
    if (type === "output") this.outputs.set(id, `${this.outputs.get(id) ?? ""}${text}`.slice(-LIVE_CHARS));
  }
}

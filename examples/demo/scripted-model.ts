import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import type { ChatResult } from "@langchain/core/outputs";

export type ToolCall = [name: string, args: Record<string, unknown>];
/** A turn's tool calls, or the final answer. */
export type Turn = ToolCall[] | string;

/** Stands in for a model: it takes the turns of a script, picking each by how far the conversation has got. */
export class ScriptedModel extends BaseChatModel {
  constructor(private readonly script: Turn[] | ((messages: BaseMessage[]) => Turn[])) {
    super({});
  }

  _llmType(): string {
    return "scripted";
  }

  override bindTools(): this {
    return this;
  }

  async _generate(messages: BaseMessage[]): Promise<ChatResult> {
    const turns = typeof this.script === "function" ? this.script(messages) : this.script;
    const sinceRequest = messages.slice(messages.findLastIndex(({ type }) => type === "human"));
    const turn = turns[sinceRequest.filter(({ type }) => type === "ai").length] ?? "Done.";
    // The ids repeat from turn to turn, as they do with many real models.
    const tool_calls =
      typeof turn === "string" ? [] : turn.map(([name, args], index) => ({ id: `call_${index}`, name, args }));
    const text = typeof turn === "string" ? turn : "";
    return { generations: [{ text, message: new AIMessage({ content: text, tool_calls }) }] };
  }
}

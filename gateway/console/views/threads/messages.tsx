import type { AIMessage, Message, ToolMessage } from "@langchain/langgraph-sdk";
import { ChevronRight } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../ui/button.js";
import { useFollowEnd } from "../../ui/follow-end.js";
import { output, plain } from "../../ui/format.js";
import { Markdown } from "../../ui/markdown.js";
import { Badge, Outcome } from "../../ui/parts.js";
import { type Transcript, textOf } from "./transcript.js";

type ToolCall = NonNullable<AIMessage["tool_calls"]>[number];

const PAGE = 100;

export const asText = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

function summaryOf(args: ToolCall["args"]): string {
  const { command, file_path, pattern, path, description } = args ?? {};
  return plain(asText(command ?? file_path ?? pattern ?? path ?? description ?? "").slice(0, 300));
}

function Verdict({ result }: { result: ToolMessage }): VNode {
  const text = textOf(result);
  // deepagents gives a command's exit code only in words, on its last line.
  const code =
    result.name === "execute" ? /\[Command \w+ with exit code (\d+)\]$/.exec(text.slice(-100))?.[1] : undefined;
  if (code) return <Outcome outcome="exited" exitCode={Number(code)} />;
  return result.status === "error" || text.startsWith("Error") ? (
    <Badge tone="bad">not done</Badge>
  ) : (
    <Badge tone="quiet">done</Badge>
  );
}

function LiveOutput({ text }: { text: string }): VNode {
  return <pre ref={useFollowEnd<HTMLPreElement>()}>{output(text)}</pre>;
}

function Call(props: { call: ToolCall; result?: ToolMessage; live?: string; pending: ComponentChildren }): VNode {
  const { call, result, live, pending } = props;
  const [chosen, choose] = useState<boolean>();
  const isOpen = chosen ?? (live !== undefined && !result);
  const summary = summaryOf(call.args);
  const isSummedUp = Object.keys(call.args ?? {}).length === 1 && /^.{1,60}$/.test(summary);
  return (
    <div class="call">
      <button type="button" aria-expanded={isOpen} onClick={() => choose(!isOpen)}>
        <ChevronRight />
        <strong>{plain(call.name)}</strong>
        <code class="clipped gap">{summary}</code>
        {result ? <Verdict result={result} /> : pending}
      </button>
      {isOpen && !isSummedUp && <Arguments args={call.args} />}
      {isOpen && (result ? <pre>{output(textOf(result))}</pre> : live && <LiveOutput text={live} />)}
    </div>
  );
}

export function Arguments({ args }: { args: ToolCall["args"] }): VNode {
  return (
    <dl class="arguments">
      {Object.entries(args ?? {}).map(([name, value]) => (
        <div key={name}>
          <dt>{plain(name)}</dt>
          <dd>{plain(asText(value))}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Models reuse the ids of calls, so a result is looked for only among those that follow its message. */
function resultOf(messages: Message[], index: number, call: ToolCall): ToolMessage | undefined {
  for (let next = messages[++index]; next?.type === "tool"; next = messages[++index]) {
    if (next.tool_call_id === call.id) return next;
  }
}

export function Messages({ transcript, isRunning }: { transcript: Transcript; isRunning: boolean }): VNode {
  const messages = [...transcript.messages.values()];
  const [first, setFirst] = useState(Math.max(0, messages.length - PAGE));
  const latest = messages.findLast(({ type }) => type !== "tool");
  const waiting = transcript.interrupts.length > 0 && <Badge tone="warn">waiting</Badge>;
  const pending = isRunning ? <Badge tone="live">running</Badge> : waiting;

  function show(message: Message, index: number): ComponentChildren {
    if (index < first || message.type === "tool") return null;
    const text = textOf(message);
    if (message.type !== "ai")
      return (
        <p key={message.id} class="said">
          {plain(text)}
        </p>
      );
    return (
      <div key={message.id} class="answer">
        {text && <Markdown text={text} />}
        {message.tool_calls?.map((call) => (
          <Call
            key={call.id}
            call={call}
            result={resultOf(messages, index, call)}
            live={message === latest ? transcript.outputs.get(call.id ?? "") : undefined}
            pending={(message === latest && pending) || <Badge tone="quiet">no result</Badge>}
          />
        ))}
      </div>
    );
  }

  return (
    <>
      {first > 0 && <Button label="Show earlier messages" onClick={() => setFirst(Math.max(0, first - PAGE))} />}
      {messages.map(show)}
      {[...transcript.drafts].map(([id, text]) => text && <Markdown key={id} text={text} />)}
      {isRunning && <p class="loading">Working…</p>}
    </>
  );
}

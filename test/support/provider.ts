import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import type { Turn } from "../../examples/demo/scripted-model.js";

export const KEY = "sk-made-up-0123456789abcdef";

const textOf = ({ content }) =>
  typeof content === "string" ? content : (content ?? []).map((block) => block.text ?? "").join("");

/** What a user writes to have the model take these turns. */
export const script = (...turns: Turn[]) => JSON.stringify(turns);

function openai(text, calls, stream) {
  const tool_calls = calls.map(({ id, name, input }, index) => ({
    ...{ index, id, type: "function" },
    function: { name, arguments: JSON.stringify(input) },
  }));
  const finish_reason = calls.length > 0 ? "tool_calls" : "stop";
  const id = randomUUID();
  if (!stream)
    return { id, choices: [{ index: 0, finish_reason, message: { role: "assistant", content: text, tool_calls } }] };
  const deltas = [...text.split(/(?= )/).map((content) => ({ content })), { tool_calls }];
  return [
    ...deltas.map((delta) => ({ id, choices: [{ index: 0, delta: { role: "assistant", ...delta } }] })),
    { id, choices: [{ index: 0, delta: {}, finish_reason }] },
  ];
}

function anthropic(text, calls, stream) {
  const content = calls.length > 0 ? calls.map((call) => ({ type: "tool_use", ...call })) : [{ type: "text", text }];
  const stop_reason = calls.length > 0 ? "tool_use" : "end_turn";
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = { id: randomUUID(), type: "message", role: "assistant", content, usage, stop_reason };
  if (!stream) return message;
  const deltasOf = ({ input, text }) =>
    input
      ? [{ type: "input_json_delta", partial_json: JSON.stringify(input) }]
      : text.split(/(?= )/).map((text) => ({ type: "text_delta", text }));
  return [
    { type: "message_start", message: { ...message, content: [], stop_reason: null } },
    ...content.flatMap((block, index) => [
      {
        type: "content_block_start",
        index,
        content_block: { ...block, ...(block.input ? { input: {} } : { text: "" }) },
      },
      ...deltasOf(block).map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason }, usage },
    { type: "message_stop" },
  ];
}

/** Speaks Anthropic's and OpenAI's wire formats, and takes the turns of the `script` in the user's last message. */
export async function startProvider() {
  const provider = {
    requests: [] as Array<{ system: string; model: string; key: string; messages: object[] }>,
    /** Runs before each answer. */
    onTurn: (_turn: number, _script: string): unknown => undefined,
    /** The script for a message that is none. Without it, such a message is refused. */
    otherwise: "",
    env: {},
    close: () => void server.close().closeAllConnections(),
  };
  const server = createServer(async (request, response) => {
    const { model, messages, stream, system } = await json(request);
    const key = request.headers["x-api-key"] ?? request.headers.authorization.slice("Bearer ".length);
    provider.requests.push({ model, key, messages, system: textOf(system ? { content: system } : messages[0]) });
    const asked = messages.findLastIndex((message) => message.role === "user" && textOf(message));
    const index = messages.slice(asked).filter(({ role }) => role === "assistant").length;
    const said = textOf(messages[asked]);
    const source = said.startsWith("[") ? said : provider.otherwise;
    await provider.onTurn(index, said);
    if (!source) {
      return response.writeHead(401).end(JSON.stringify({ error: { message: `Incorrect key ${key}` } }));
    }
    const turn = JSON.parse(source)[index] ?? "All done.";
    const calls =
      typeof turn === "string" ? [] : turn.map(([name, input]) => ({ id: `call_${randomUUID()}`, name, input }));
    const answer = (request.url.includes("/messages") ? anthropic : openai)(
      calls.length > 0 ? "" : turn,
      calls,
      stream,
    );
    const event = (data) => `${data.type ? `event: ${data.type}\n` : ""}data: ${JSON.stringify(data)}\n\n`;
    response.writeHead(200, { "content-type": stream ? "text/event-stream" : "application/json" });
    response.end(stream ? answer.map(event).join("") : JSON.stringify(answer));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  provider.env = {
    ...{ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: KEY, OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: KEY },
    ...{ ANTHROPIC_AUTH_TOKEN: "", FUMEHOOD_MODEL: "", LANGSMITH_TRACING: "false" },
  };
  return provider;
}

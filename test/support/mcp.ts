import { Client, StreamableHTTPClientTransport, type Transport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { onTestFinished } from "vitest";
import { CLI } from "../../examples/demo/serve.js";

/** The protocol before 2026 has a handshake and cancels by notification. The one since has neither over HTTP. */
export const ERAS = { 2025: "legacy", 2026: { pin: "2026-07-28" } } as const;

/** The SDK's own client. */
async function connect(transport: Transport, era: keyof typeof ERAS) {
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: ERAS[era] } });
  await client.connect(transport);
  onTestFinished(() => client.close());
  const call = async (name: string, input: object = {}, options = {}) => {
    const result = await client.callTool({ name, arguments: input }, options);
    return { ...result, text: result.content[0].text };
  };
  const toolNames = async () => (await client.listTools()).tools.map(({ name }) => name);
  return { client, call, toolNames, transport };
}

export function overHttp(url: string, token: string, { era = 2025, query = "", headers = {} } = {}) {
  const requestInit = { headers: { authorization: `Bearer ${token}`, ...headers } };
  return connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp${query}`), { requestInit }), era);
}

export function overStdio(flags: string[], env: Record<string, string>, era = 2025) {
  const noGateway = { FUMEHOOD_URL: "", FUMEHOOD_TOKEN: "", FUMEHOOD_USER: "", FUMEHOOD_CONFIG: "" };
  const server = {
    command: process.execPath,
    args: [CLI, "mcp", ...flags],
    env: { ...process.env, ...noGateway, ...env },
  };
  return connect(new StdioClientTransport({ ...server, stderr: "ignore" }), era);
}

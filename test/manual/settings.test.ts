import { join } from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished, test, vi } from "vitest";
import { loadServerSettings } from "../../gateway/server/settings.js";
import { RUNTIMES } from "../../scripts/private-engine.js";
import { folderWith } from "../support/fixtures.js";
import { withSnippets } from "./pages.js";
import { reader } from "./reader.js";

const YAML = {
  "allowedHosts:": {
    has: () => ({ config: { maxContainers: 64 }, tenants: { acme: { containers: 40 } } }),
    acmeContainers: 40,
  },
  "approvals:": { has: (folder) => ({ agent: { filesystem: { "/skills/": { folder: join(folder, "skills") } } } }) },
  "egress:": { has: () => ({ config: { egress: { private: ["git.corp.example", "10.1.0.0/16"] } } }) },
  "peerAddress:": { has: () => ({ peer: { host: "10.0.0.5", port: 7412 } }) },
};

test.for(withSnippets("yaml", YAML))("$title", ({ code, has, acmeContainers }) => {
  vi.stubEnv("FUMEHOOD_DATABASE_URL", "postgres://localhost/never-opened");
  vi.stubEnv("FUMEHOOD_SECRETS_KEY", "k".repeat(32));
  onTestFinished(() => void vi.unstubAllEnvs());
  const folder = folderWith({ "config.yaml": code });
  const settings = loadServerSettings({ config: join(folder, "config.yaml") });
  expect(settings).toMatchObject(has(folder));
  if (acmeContainers) expect(settings.policy.quotaOf("acme").containers).toBe(acmeContainers);
});

async function listedThrough(transport) {
  const client = new Client({ name: "assistant", version: "1" });
  await client.connect(transport);
  const { content } = await client
    .callTool({ name: "exec", arguments: { command: "pwd; ls" } })
    .finally(() => client.close());
  return content[0].text;
}

const JSON_FILES = {
  '"command": "node"': {
    async check(code) {
      const { folder, env } = await reader();
      const server = JSON.parse(code.replace("/path/to/fumehood", process.cwd())).mcpServers.fumehood;
      const transport = new StdioClientTransport({ ...server, cwd: `${folder}/shop`, env });
      expect(await listedThrough(transport)).toContain("pyproject.toml");
    },
  },
  '"type": "http"': {
    async check(code) {
      const { env } = await reader({ gateway: true });
      const filled = code.replace("http://127.0.0.1:7411", env.FUMEHOOD_URL).replace("fh_...", env.FUMEHOOD_TOKEN);
      const { url, headers } = JSON.parse(filled).mcpServers.fumehood;
      const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
      expect(await listedThrough(transport)).toContain("/workspace");
    },
  },
  // The gVisor suite runs on these.
  runsc: { check: (code) => expect(JSON.parse(code)).toEqual({ runtimes: RUNTIMES }) },
};

test.for(withSnippets("json", JSON_FILES))("$title", ({ check, code }) => check(code));

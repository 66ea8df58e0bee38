import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { FumehoodError } from "../../protocol/errors.js";
import { readJson } from "./endpoints.js";

const HUB = "https://index.docker.io/v1/";
const HELPER_DEADLINE_MS = 60_000;

interface DockerConfig {
  auths?: Record<string, { auth?: string; identitytoken?: string }>;
  credsStore?: string;
  credHelpers?: Record<string, string>;
}

function registryOf(image: string): string {
  const [, first = ""] = /^([^/]*[.:][^/]*|localhost)\//.exec(image) ?? [];
  return /^((index\.)?docker\.io)?$/.test(first) ? HUB : first;
}

const hostOf = (address: string): string => address.replace(/^https?:\/\/|\/.*$/g, "");

/** What `docker login` has stored for the image's registry, in the form that the engine takes. */
export async function credentialsFor(image: string, dockerFolder: string): Promise<object | undefined> {
  const serveraddress = registryOf(image);
  const { auths = {}, credsStore, credHelpers = {} } = readJson<DockerConfig>(dockerFolder, "config.json") ?? {};
  const helper = credHelpers[serveraddress] ?? credsStore;
  if (helper) return askHelper(`docker-credential-${helper}`, serveraddress);

  const stored = Object.entries(auths).find(([address]) => hostOf(address) === hostOf(serveraddress))?.[1];
  if (!stored) return undefined;
  const [username, ...password] = Buffer.from(stored.auth ?? "", "base64")
    .toString()
    .split(":");
  return { serveraddress, username, password: password.join(":"), identitytoken: stored.identitytoken };
}

async function askHelper(program: string, serveraddress: string): Promise<object | undefined> {
  const asking = promisify(execFile)(program, ["get"], { timeout: HELPER_DEADLINE_MS });
  asking.child.stdin?.on("error", () => {}).end(serveraddress);
  try {
    const { Username: username, Secret: secret } = JSON.parse((await asking).stdout);
    return { serveraddress, ...(username === "<token>" ? { identitytoken: secret } : { username, password: secret }) };
  } catch (cause) {
    if (/credentials not found/.test((cause as { stdout?: string }).stdout ?? "")) return undefined;
    throw new FumehoodError("image_unavailable", `${program} gave no credentials for ${serveraddress}.`, {
      hint: "Check that it is installed and works, as `docker pull` needs it to.",
    });
  }
}

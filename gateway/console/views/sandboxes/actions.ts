import { FumehoodError } from "../../../protocol/errors.js";
import type { SandboxInfo } from "../../../protocol/schemas.js";
import { call } from "../../api/call.js";
import { go, href } from "../../route.js";
import { ask } from "../../ui/dialog.js";
import { words } from "../../ui/format.js";
import { nameOf } from "./state.js";

const HOSTS = { name: "allow", label: "Allowed hosts", placeholder: "packages.example.com *.example.org" };
const numberIn = (text?: string): number | undefined => (text ? Number(text) : undefined);

/** Opening a name that is taken would change that sandbox's image, limits and network. */
async function refuseIfTaken(name: string): Promise<void> {
  if (!(await call("sandbox.list", {})).sandboxes.some((sandbox) => sandbox.name === name)) return;
  throw new FumehoodError("invalid_input", `You have a sandbox named '${name}' already.`, {
    hint: "Choose another name.",
  });
}

export function askToCreate(): void {
  const placeholder = "The gateway's default";
  ask({
    title: "New sandbox",
    fields: [
      { name: "name", label: "Name", required: true },
      { name: "image", label: "Image", placeholder },
      { name: "memoryMb", label: "Memory, MB", type: "number", placeholder },
      { ...HOSTS, hint: "With none, it has no network." },
    ],
    action: "Create",
    async run({ name = "", image, memoryMb, allow }) {
      await refuseIfTaken(name);
      const options = { image: image || undefined, limits: { memoryMb: numberIn(memoryMb) } };
      const { id } = await call("sandbox.open", { name, ...options, network: { allow: words(allow) } });
      go(href(["sandboxes", id]));
    },
  });
}

export function askToDestroy(sandbox: SandboxInfo): void {
  ask({
    title: `Destroy ${nameOf(sandbox)}?`,
    text: "Its container, its files and its snapshots are removed for good.",
    action: "Destroy",
    isDangerous: true,
    run: () => call("sandbox.destroy", {}, { sandbox: sandbox.id }).then(() => go(href(["sandboxes"]))),
  });
}

export function askForHosts({ id, network }: SandboxInfo): void {
  ask({
    title: "Network",
    text: "The sandbox reaches only these hosts. Its connections to any others end at once.",
    fields: [{ ...HOSTS, defaultValue: network.allow.join(" "), hint: "Put spaces between them." }],
    action: "Save",
    run: ({ allow }) => call("sandbox.setNetwork", { allow: words(allow) }, { sandbox: id }),
  });
}

export function askToFork(sandbox: SandboxInfo): void {
  ask({
    title: `Fork ${nameOf(sandbox)}`,
    text: "The new sandbox starts with this one's files and options, and none of its processes.",
    fields: [{ name: "name", label: "Name", required: true }],
    action: "Fork",
    run: async ({ name }) =>
      go(href(["sandboxes", (await call("sandbox.fork", { name }, { sandbox: sandbox.id })).id])),
  });
}

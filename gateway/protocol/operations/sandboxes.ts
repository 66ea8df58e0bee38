import * as z from "zod";
import { BOUNDS } from "../bounds.js";
import * as s from "../schemas.js";
import { nothing, type Operation } from "./operation.js";

const origin = z.strictObject({ origin: s.text(8192) });
const manifest = s.list(s.treeEntry, BOUNDS.treeEntries);

export const sandboxOperations = {
  "sandbox.open": {
    summary: "Get the sandbox of this name, or create one. An image that is missing is pulled first.",
    input: s.sandboxOptions.extend({ name: s.label.optional() }),
    output: s.sandboxInfo,
    changes: true,
    global: true,
    path: "/sandboxes",
  },
  "sandbox.list": {
    summary: "List the caller's sandboxes.",
    input: nothing,
    output: z.object({ sandboxes: z.array(s.sandboxInfo) }),
    global: true,
    path: "/sandboxes",
  },
  "sandbox.info": { summary: "Describe the sandbox.", input: nothing, output: s.sandboxInfo, path: "" },
  "sandbox.markPrepared": {
    summary: "Record that the sandbox's set-up succeeded.",
    input: nothing,
    output: nothing,
    method: "POST",
    path: "/prepared",
  },
  "sandbox.setReadOnly": {
    summary: "Choose the folders that nothing in the sandbox may change. A change stops its container at once.",
    input: z.strictObject({ folders: s.list(s.path, 3) }),
    output: nothing,
    changes: true,
    path: "/read-only",
  },
  "sandbox.setNetwork": {
    summary: "Replace the hosts that the sandbox may reach. Connections to any others end at once.",
    input: s.network,
    output: nothing,
    changes: true,
    path: "/network",
  },
  "sandbox.destroy": {
    summary: "Remove the sandbox's container and files.",
    input: nothing,
    output: nothing,
    changes: true,
    method: "DELETE",
    path: "",
  },
  "baseline.get": {
    summary: "Get the manifest on which the workspace and a client's folder last agreed.",
    input: origin,
    output: z.object({ entries: manifest.nullable() }),
  },
  "baseline.lastPushed": {
    summary: "Name the client's folder that was last pushed.",
    input: nothing,
    output: z.object({ origin: z.string().nullable(), hasLaterSnapshot: z.boolean() }),
  },
  "baseline.set": {
    summary: "Record the manifest on which the workspace and a client's folder agree.",
    input: origin.extend({ entries: manifest, pushed: z.boolean().default(false) }),
    output: nothing,
    method: "POST",
  },
} as const satisfies Record<string, Operation>;

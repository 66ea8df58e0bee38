import { posix } from "node:path";
import { type AnyBackendProtocol, StoreBackend } from "deepagents";
import { FumehoodError } from "../protocol/errors.js";
import { writableFolders } from "../protocol/paths.js";
import { SandboxBackend } from "./sandbox-backend.js";

export interface Routes {
  /** By folder, with no trailing slash. */
  backends: Record<string, AnyBackendProtocol>;
  sandbox?: SandboxBackend;
  /** The routes that the sandbox's shell cannot see. */
  outsideSandbox: string[];
}

const invalid = (reason: string, hint: string): FumehoodError => new FumehoodError("invalid_input", reason, { hint });
const layoutOf = (backend: AnyBackendProtocol): Routes | undefined => (backend as { layout?: Routes }).layout;

/** Checks a RoutedBackend's arguments, and gives a sandbox that is a route all the folders that its shell can write. */
export function planRoutes(defaultBackend: AnyBackendProtocol, given: Record<string, AnyBackendProtocol>): Routes {
  const inner = layoutOf(defaultBackend);
  const defaultSandbox = defaultBackend instanceof SandboxBackend ? defaultBackend : inner?.sandbox;
  const routes: Routes = { backends: {}, sandbox: defaultSandbox, outsideSandbox: [...(inner?.outsideSandbox ?? [])] };
  refuseSharedStore(defaultBackend, "the default backend");

  for (const [prefix, backend] of Object.entries(given)) {
    const folder = posix.resolve("/", prefix);
    if (folder === "/" || folder in routes.backends) {
      throw invalid(
        `The route '${prefix}' is already served by another backend.`,
        "Give each route a folder of its own.",
      );
    }
    refuseSharedStore(backend, prefix);
    if (layoutOf(backend)?.sandbox) {
      throw invalid(
        `The sandbox under ${prefix} would not agree with its shell on paths.`,
        "Route it at the top level.",
      );
    }
    if (!(backend instanceof SandboxBackend)) {
      routes.backends[folder] = backend;
      routes.outsideSandbox.push(folder);
      continue;
    }
    routes.sandbox ??= backend;
    if (routes.sandbox !== backend)
      throw invalid("There are two sandboxes, and only one `execute`.", "Use one SandboxBackend.");
    routes.backends[folder] = backend.mount(folder);
  }

  if (routes.sandbox && !defaultSandbox) {
    for (const folder of writableFolders(routes.sandbox.workdir))
      routes.backends[folder] ??= routes.sandbox.mount(folder);
  }
  return routes;
}

function refuseSharedStore(backend: AnyBackendProtocol, where: string): void {
  // deepagents keeps the namespace private. A test fails if the field is renamed.
  if (backend instanceof StoreBackend && !Reflect.get(backend, "_namespace")) {
    throw invalid(
      `The StoreBackend for ${where} has no namespace, so all users would share its files.`,
      "Pass new StoreBackend({ namespace }).",
    );
  }
}

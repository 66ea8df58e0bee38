import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import { FumehoodError } from "../protocol/errors.js";
import type { ServerSettings } from "./settings.js";

const parsed = (url: string): URL | undefined => (URL.canParse(url) ? new URL(url) : undefined);

/**
 * Keeps other sites' pages out. Such a page can reach a gateway on loopback in two ways: directly, when the browser
 * names it in Origin, or by pointing a DNS name of its own here, which then shows in Host.
 */
export function refuseForeignSites(
  { host = "", origin }: IncomingHttpHeaders,
  { allowedHosts, allowedOrigins }: Pick<ServerSettings, "allowedHosts" | "allowedOrigins">,
): void {
  const target = /^[\w.:[\]-]+$/.test(host) ? parsed(`http://${host}`) : undefined;
  const name = target?.hostname ?? "";
  if (name !== "localhost" && !isIP(name.replace(/^\[|\]$/g, "")) && !allowedHosts.includes(name)) {
    throw new FumehoodError("forbidden", `The gateway does not answer to the host '${host.slice(0, 300)}'.`, {
      hint: "Have the operator add the name to allowedHosts.",
    });
  }
  if (origin === undefined || allowedOrigins.includes(origin)) return;
  const page = parsed(origin);
  // Another port is another site: it may be a forward from a sandbox.
  if (page && page.host === parsed(`${page.protocol}//${host}`)?.host) return;
  throw new FumehoodError("forbidden", `Pages from '${origin.slice(0, 300)}' may not call the gateway.`, {
    hint: "Have the operator add it to allowedOrigins, and any proxy pass the Host header on.",
  });
}

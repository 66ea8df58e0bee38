// The corporate network around the gateway, as the usual variables describe it.
import { existsSync, readFileSync } from "node:fs";
import { rootCertificates } from "node:tls";
import { FumehoodError } from "../protocol/errors.js";
import { fileError } from "../protocol/file-errors.js";
import type { OutboundSettings } from "./outbound.js";

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;
const squeezed = (pem: string): string => pem.replace(/\s/g, "");

export function proxies(given: string | undefined, env: NodeJS.ProcessEnv): OutboundSettings["proxies"] {
  const variable = (name: string): string | undefined => env[name] || env[name.toUpperCase()] || undefined;
  // In NO_PROXY a name stands for all that are under it too.
  const except = (variable("no_proxy")?.match(/[^\s,]+/g) ?? [])
    .map((entry) => entry.replace(/^\*?\./, ""))
    .flatMap((entry) => [entry, `*.${entry}`]);
  return {
    tunnel: given ?? variable("https_proxy"),
    plain: given ?? variable("http_proxy"),
    except: [...except, "localhost", "127.0.0.0/8", "::1"],
  };
}

/** Those that are not among the usual public ones. */
export function extraCertificates(given: string | undefined, env: NodeJS.ProcessEnv): string[] {
  const files = [env.SSL_CERT_FILE, env.NODE_EXTRA_CA_CERTS].filter((file) => file && existsSync(file)) as string[];
  const found = [...new Set(files)].flatMap(certificatesIn);
  const own = given ? certificatesIn(given) : [];
  if (given && own.length === 0)
    throw new FumehoodError("invalid_input", `egress.ca names ${given}, which holds no PEM certificate.`);
  const extra = new Map([...found, ...own].map((pem) => [squeezed(pem), pem]));
  if (extra.size > 0) for (const usual of rootCertificates) extra.delete(squeezed(usual));
  return [...extra.values()];
}

function certificatesIn(file: string): string[] {
  try {
    return readFileSync(file, "utf8").match(CERTIFICATE) ?? [];
  } catch (error) {
    throw fileError(error, file);
  }
}

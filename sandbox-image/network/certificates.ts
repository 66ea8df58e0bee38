import { existsSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import type { Output, Parsed } from "../../gateway/protocol/operations.js";
import { TOOLS } from "../../gateway/protocol/paths.js";

/** In memory, so that it can be written whatever else is read-only. */
const BUNDLE = "/dev/shm/.certificates.pem";
const VARIABLES = [
  ...["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"],
  "NODE_EXTRA_CA_CERTS",
];
const USUAL = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", `${TOOLS}/certificates.pem`];

/** The image's CAs: those of the system, and any that its variables name. */
const own = [...new Set([USUAL.find(existsSync), ...VARIABLES.map((name) => process.env[name])])].filter(
  (file): file is string => file !== undefined && existsSync(file),
);

/** Points programs at the bundle, which is the system's until the sandbox has a network. */
export function certificateVariables(): Record<string, string> {
  symlinkSync(own[0] as string, BUNDLE);
  return Object.fromEntries(VARIABLES.map((name) => [name, BUNDLE]));
}

export function trust({ certificates }: Parsed<"network.trust">): Output<"network.trust"> {
  const all = [...own.map((file) => readFileSync(file, "utf8")), ...certificates, ""];
  writeFileSync(`${BUNDLE}.new`, all.join("\n"));
  renameSync(`${BUNDLE}.new`, BUNDLE);
  return {};
}

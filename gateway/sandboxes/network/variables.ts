import type { HostPattern } from "../../protocol/hosts.js";
import { LOCAL_NAMES } from "../../protocol/network.js";
import type { SecretInfo } from "../../protocol/operations/secrets.js";

/** Those that depend on the allow-list and the secrets. The executor sets the rest, such as `https_proxy`. */
export function networkVariables(allowed: HostPattern[], secrets: SecretInfo[]): Record<string, string> {
  // With no network, pip should turn to the image's own wheels at once.
  const variables: Record<string, string> = allowed.length === 0 ? { PIP_RETRIES: "0" } : {};
  // A list that names localhost can only mean the gateway's.
  const local = LOCAL_NAMES.filter((name) => !allowed.some(({ host }) => host === name));
  if (local.length < LOCAL_NAMES.length) variables.no_proxy = variables.NO_PROXY = String(local);
  for (const { name, placeholder } of secrets) variables[name] = placeholder;
  return { ...variables, ...gitCredentials(secrets) };
}

/** So that a plain `git clone` works: when a host asks for a password, git offers the placeholder of its secret. */
function gitCredentials(secrets: SecretInfo[]): Record<string, string> {
  const helpers = secrets.flatMap(({ hosts, placeholder }) =>
    hosts.flatMap((host) => [
      [`credential.https://${host}.helper`, `!f() { echo password=${placeholder}; }; f`],
      [`credential.https://${host}.username`, "x-access-token"],
    ]),
  );
  const variables = helpers.flatMap(([key, value], index) => [
    [`GIT_CONFIG_KEY_${index}`, key],
    [`GIT_CONFIG_VALUE_${index}`, value],
  ]);
  return helpers.length === 0 ? {} : { ...Object.fromEntries(variables), GIT_CONFIG_COUNT: String(helpers.length) };
}

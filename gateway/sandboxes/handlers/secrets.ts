import type { secretOperations } from "../../protocol/operations/secrets.js";
import type { Handlers } from "./call.js";

export const secretHandlers: Handlers<keyof typeof secretOperations> = {
  "secret.set": (input, { registry, principal }) => registry.services.secrets.set(principal, input),
  "secret.list": async (_, { registry, principal }) => ({ secrets: await registry.services.secrets.list(principal) }),
  "secret.remove": ({ name }, { registry, principal }) =>
    registry.services.secrets.remove(principal, name).then(() => ({})),
};

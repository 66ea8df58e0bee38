import { setMaxListeners } from "node:events";
import type { Dispatch } from "../../protocol/operations.js";
import { parseInput } from "../../protocol/schemas.js";
import type { Link } from "../fumehood.js";
import { RemoteCall } from "./call.js";
import { type ConnectOptions, connectOptions, Session } from "./session.js";

/** A gateway in another process. The first connection is tried only once, so that a wrong address shows at once. */
export async function connect(given: ConnectOptions): Promise<Link> {
  const options = parseInput(connectOptions, given, "options for Fumehood.connect");
  const session = new Session(options);
  await session.connect();
  const dispatch: Dispatch = (operation, input, call = {}) => {
    // One signal often covers many calls at once, which Node would warn of as a leak.
    if (call.signal) setMaxListeners(0, call.signal);
    return new RemoteCall(session, operation, input, { ...call, user: call.user ?? options.user }).run() as never;
  };
  const identity = await dispatch("identity", {}).catch(async (error) => {
    await session.close();
    throw error;
  });
  return { dispatch, identity, close: () => session.close() };
}

import { Store } from "../store.js";

export interface Credentials {
  token: string;
  /** The user that a service token acts for. */
  actFor?: string;
}

export interface Session extends Credentials {
  tenant: string;
  user: string | null;
}

const KEY = "fumehood.session";

/** Not a cookie: browsers send those to every port of a host, and so to a server that is forwarded from a sandbox. */
export const session = new Store<Session | null>(JSON.parse(sessionStorage.getItem(KEY) ?? "null"));
/** Why the gateway ended the last session. */
export const endedBecause = new Store("");

export const isAdmin = ({ tenant, user }: Session): boolean => tenant === "@admin" && !user;
export const isService = ({ tenant, user, actFor }: Session): boolean =>
  tenant !== "@admin" && (!user || actFor !== undefined);

export function start(next: Session): void {
  sessionStorage.setItem(KEY, JSON.stringify(next));
  session.set(next);
}

export function end(why = ""): void {
  sessionStorage.clear();
  endedBecause.set(why);
  session.set(null);
}

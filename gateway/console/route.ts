// The place in the console is the URL's fragment, which is never sent to a server or a proxy's log.
import { Store } from "./store.js";

export interface Route {
  path: string[];
  query: Record<string, string | undefined>;
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function current(): Route {
  const [path = "", query] = location.hash.slice(1).split("?");
  return { path: path.split("/").filter(Boolean).map(decode), query: Object.fromEntries(new URLSearchParams(query)) };
}

export const route = new Store(current());
addEventListener("hashchange", () => route.set(current()));

export function href(path: string[], query: Route["query"] = {}): string {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value) as string[][]).toString();
  return `#/${path.map((part) => encodeURIComponent(part.toWellFormed())).join("/")}${search && `?${search}`}`;
}

/** The same view, with part of its query changed. */
export const here = (changes: Route["query"]): string => href(route.value.path, { ...route.value.query, ...changes });

export function go(to: string, how: "pushState" | "replaceState" = "pushState"): void {
  history[how](null, "", to);
  route.set(current());
}

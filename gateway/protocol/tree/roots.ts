/** A snapshot's paths start with one of these: the workspace, wherever it is, and the home folder. */
export const ROOTS = ["workspace", "home"] as const;
export type Root = (typeof ROOTS)[number];

export function splitRoot(path: string): { root: Root; rest: string } {
  const slash = path.indexOf("/");
  return { root: path.slice(0, slash) as Root, rest: path.slice(slash + 1) };
}

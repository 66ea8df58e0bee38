import { posix } from "node:path";

/** Unless a sandbox has a `workdir` of its own. */
export const WORKSPACE = "/workspace";
export const HOME = "/home/sandbox";
export const TMP = "/tmp";
/** The executor and its tools. */
export const TOOLS = "/.fumehood";
/** In memory, and so there even if all else is read-only. File operations can write to it only by the second name. */
export const SKILLS = "/skills";
export const SKILLS_COPY = "/dev/shm/.skills";

export const writableFolders = (workdir = WORKSPACE): string[] => [workdir, HOME, TMP];

/** A path as the box's shell would understand it: relative to the workspace, with `~` for the home folder. */
export function resolvePath(path: string, workdir: string): string {
  return posix.resolve(workdir, path === "~" || path.startsWith("~/") ? HOME + path.slice(1) : path);
}

/** Whether a normalised `path` is `folder` or lies under it. */
export function isWithin(path: string, folder: string): boolean {
  return folder === "/" || path === folder || path.startsWith(`${folder}/`);
}

/** The folders above a relative path, outermost first. */
export function ancestorsOf(path: string): string[] {
  const ancestors: string[] = [];
  for (let end = path.indexOf("/"); end > 0; end = path.indexOf("/", end + 1)) ancestors.push(path.slice(0, end));
  return ancestors;
}

/** Orders by path, so that a folder comes before what it holds. */
export function byPath(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : Number(a.path > b.path);
}

/** The name of a thread's sandbox. An application that serves several users through one hood names the user too. */
export function threadSandboxName(thread: string, user?: string): string {
  return ["thread", ...(user ? [user, thread] : [thread]).map((part) => encodeURIComponent(part))].join(":");
}

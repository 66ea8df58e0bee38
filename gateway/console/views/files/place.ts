import { href, route } from "../../route.js";

/** A file or folder in a sandbox. */
export interface Place {
  sandbox: string;
  path: string;
}

export const baseOf = (path: string): string => path.slice(path.lastIndexOf("/") + 1);
export const parentOf = (path: string): string => path.slice(0, path.lastIndexOf("/")) || "/";
export const childOf = (folder: string, name: string): string => `${folder.replace(/\/$/, "")}/${name}`;
export const linkTo = (path: string, more = {}): string => href(route.value.path, { path, ...more });

import { posix } from "node:path";
import type { BackendProtocolV2 } from "deepagents";

/** `backend` seen from inside `folder`. It undoes a composite's stripping of the route's prefix. */
export function mounted(backend: Required<BackendProtocolV2>, folder: string): Required<BackendProtocolV2> {
  const inner = (path?: string | null): string => folder + posix.resolve("/", path ?? "/");
  const outer = <Item extends { path: string }>(items: Item[] | undefined): Item[] | undefined =>
    items
      ?.filter(({ path }) => path.startsWith(`${folder}/`))
      .map((item) => ({ ...item, path: item.path.slice(folder.length) }));

  return {
    supportsGrepIgnoreCase: true,
    read: (path, offset, limit) => backend.read(inner(path), offset, limit),
    readRaw: (path) => backend.readRaw(inner(path)),
    write: (path, content) => backend.write(inner(path), content),
    edit: (path, oldText, newText, replaceAll) => backend.edit(inner(path), oldText, newText, replaceAll),
    delete: (path) => backend.delete(inner(path)),
    uploadFiles: (files) => backend.uploadFiles(files.map(([path, content]) => [inner(path), content])),
    downloadFiles: (paths) => backend.downloadFiles(paths.map(inner)),
    async ls(path) {
      const result = await backend.ls(inner(path));
      return { ...result, files: outer(result.files) };
    },
    async glob(pattern, path) {
      const result = await backend.glob(pattern, inner(path));
      return { ...result, files: outer(result.files) };
    },
    async grep(pattern, path, ...rest) {
      const result = await backend.grep(pattern, inner(path), ...rest);
      return { ...result, matches: outer(result.matches) };
    },
  };
}

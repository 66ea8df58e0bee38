import type { ComponentChildren, VNode } from "preact";
import type { FileInfo, SandboxInfo } from "../../../protocol/schemas.js";
import { call } from "../../api/call.js";
import { go, type Route } from "../../route.js";
import { submitting } from "../../ui/button.js";
import { plain } from "../../ui/format.js";
import { useLoad } from "../../ui/load.js";
import { Await, SearchBox } from "../../ui/parts.js";
import { FileActions, FolderActions } from "./actions.js";
import { FileEditor, FileView } from "./file.js";
import { Folder, Matches } from "./folder.js";
import { linkTo } from "./place.js";

function Crumbs({ path }: { path: string }): VNode {
  const names = path.split("/").filter(Boolean);
  return (
    <nav class="crumbs" aria-label="Path">
      <a href={linkTo("/")} aria-label="Root">
        /
      </a>
      {names.map((name, index) => {
        const upTo = `/${names.slice(0, index + 1).join("/")}`;
        return (
          <a key={upTo} href={linkTo(upTo)}>
            {plain(name)}
          </a>
        );
      })}
    </nav>
  );
}

export function Files({ sandbox: { id, workdir }, query }: { sandbox: SandboxInfo; query: Route["query"] }): VNode {
  const { path = workdir, grep, line, edit } = query;
  const loaded = useLoad((signal) => call("files.stat", { path }, { sandbox: id, signal }), [id, path]);
  const info = loaded.data;
  const place = { sandbox: id, path: info?.path ?? path };

  function content(found: FileInfo): ComponentChildren {
    if (grep) return <Matches {...place} pattern={grep} />;
    if (found.type === "directory") return <Folder key={path} {...place} />;
    if (edit) return <FileEditor key={path} {...place} />;
    return <FileView key={path} sandbox={id} info={found} line={Number(line) || undefined} />;
  }

  return (
    <>
      <div class="toolbar">
        <Crumbs path={place.path} />
        <span class="gap" />
        {!edit && (
          <form key={path} onSubmit={submitting(({ text }) => go(linkTo(path, { grep: text })))}>
            <SearchBox label="Find text" value={grep} />
          </form>
        )}
        {info?.type === "directory" && <FolderActions {...place} />}
        {info?.type === "file" && !edit && <FileActions {...place} size={info.size} />}
      </div>
      <Await loaded={loaded}>{content}</Await>
    </>
  );
}

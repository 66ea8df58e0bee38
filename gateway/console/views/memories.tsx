import { ArrowLeft, Binary, Brain, Download, Pencil, Plus, Trash2 } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { MIB } from "../../protocol/bounds.js";
import { call } from "../api/call.js";
import { go, href, type Route } from "../route.js";
import { Button } from "../ui/button.js";
import { ask } from "../ui/dialog.js";
import { download } from "../ui/download.js";
import { Editor, editableText } from "../ui/editor.js";
import { bytes, contains, output, plain } from "../ui/format.js";
import { useLoad } from "../ui/load.js";
import { Await, Empty, Heading, SearchBox, Time } from "../ui/parts.js";
import { baseOf } from "./files/place.js";

const MAX_SHOWN_BYTES = MIB;
const MAX_LISTED = 500;
const linkTo = (path?: string): string => href(["memories"], { path });

function askForNew(): void {
  ask({
    title: "New memory",
    fields: [
      {
        name: "name",
        label: "Path",
        defaultValue: "/memories/",
        required: true,
        hint: "By default the agent is given profile.md in every thread, and reads other files when it needs them.",
      },
    ],
    action: "Create",
    async run({ name: path = "" }) {
      await call("memory.write", { path, content: "", ifVersion: null });
      go(linkTo(path.startsWith("/") ? path : `/memories/${path}`));
    },
  });
}

function askToRemove(path: string): void {
  ask({
    title: `Delete ${baseOf(path)}?`,
    text: "The agent will no longer have it, in any thread.",
    action: "Delete",
    isDangerous: true,
    run: () => call("memory.remove", { path }).then(() => go(linkTo())),
  });
}

function Memory({ path }: { path: string }): VNode {
  const loaded = useLoad(async (signal) => {
    const { content, version } = await call("memory.read", { path }, { signal });
    const data = Uint8Array.fromBase64(content);
    return { data, version, text: data.length > MAX_SHOWN_BYTES ? undefined : editableText(data) };
  }, []);
  // As it was when the edit began, so that what the agent writes meanwhile is not overwritten.
  const [edited, setEdited] = useState<{ text: string; version: string }>();
  const { data, text, version = "" } = loaded.data ?? {};
  const save = (draft: string): Promise<unknown> =>
    call("memory.write", { path, content: new TextEncoder().encode(draft).toBase64(), ifVersion: edited?.version });

  function content(): VNode {
    if (edited)
      return <Editor label={plain(path)} text={edited.text} save={save} onDone={() => setEdited(undefined)} />;
    if (text === undefined) return <Empty icon={Binary} title="This file is too large to show, or is not text" />;
    if (text === "") return <Empty icon={Brain} title="This memory is empty" />;
    return (
      <div class="card viewer">
        <pre class="log">{output(text)}</pre>
      </div>
    );
  }
  return (
    <>
      <Heading title={baseOf(path)} note={<code>{plain(path)}</code>}>
        <span class="back">
          <Button label="All memories" icon={ArrowLeft} look="icon" onClick={() => go(linkTo())} />
        </span>
        {text !== undefined && !edited && (
          <Button label="Edit" icon={Pencil} onClick={() => setEdited({ text, version })} />
        )}
        {data && <Button label="Download" icon={Download} look="icon" onClick={() => download(baseOf(path), [data])} />}
        {data && <Button label="Delete" icon={Trash2} look="icon" onClick={() => askToRemove(path)} />}
      </Heading>
      <Await loaded={loaded}>{content}</Await>
    </>
  );
}

export function Memories({ query: { path: shown } }: Route): VNode {
  const [find, setFind] = useState("");
  const loaded = useLoad((signal) => call("memory.list", {}, { signal }), [], { everyMs: 10_000 });
  const files = loaded.data?.files.filter(({ path }) => contains(path, find)) ?? [];
  return (
    <div class={`split ${shown ? "open" : ""}`}>
      <nav aria-label="Memories">
        <div class="toolbar">
          <SearchBox label="Filter memories" value={find} onInput={setFind} />
          <Button label="New memory" icon={Plus} look="icon" onClick={askForNew} />
        </div>
        <Await loaded={loaded}>
          {() => (
            <div class="items">
              {files.slice(0, MAX_LISTED).map(({ path, size, modifiedAt }) => (
                <a key={path} href={linkTo(path)} aria-current={path === shown ? "page" : undefined}>
                  <strong class="clipped">{plain(path)}</strong>
                  <Time ms={modifiedAt} />
                  <span class="muted">{bytes(size)}</span>
                </a>
              ))}
              {files.length === 0 && <p class="muted">{find ? "No memory matches." : "No memories yet."}</p>}
              {files.length > MAX_LISTED && <p class="muted">Filter to see the rest.</p>}
            </div>
          )}
        </Await>
      </nav>
      <div class="pane">
        {shown ? (
          <Memory key={shown} path={shown} />
        ) : (
          <>
            <Heading title="Memories" />
            <Empty icon={Brain} title="What the agent keeps across threads">
              Choose a file to read or correct it. These never enter a sandbox.
            </Empty>
          </>
        )}
      </div>
    </div>
  );
}

import { Binary, File } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { MIB } from "../../../protocol/bounds.js";
import { FumehoodError } from "../../../protocol/errors.js";
import type { FileInfo } from "../../../protocol/schemas.js";
import { call, readFile } from "../../api/call.js";
import { go } from "../../route.js";
import { Editor, editableText } from "../../ui/editor.js";
import { bytes, plain } from "../../ui/format.js";
import { useLoad, useTask } from "../../ui/load.js";
import { Await, Empty } from "../../ui/parts.js";
import { MAX_EDITED_BYTES } from "./actions.js";
import { Lines } from "./lines.js";
import { baseOf, linkTo, type Place } from "./place.js";

const MAX_PICTURE_BYTES = 10 * MIB;
/** Of a file that is too large for the box to count. */
const UNCOUNTED_LINES = 10_000;

type Look = { picture: string } | { lines: number; isAll: boolean } | "binary";

/** A picture is a data: URL, which has an origin of its own even if it is opened in a tab. */
async function lookOf(sandbox: string, { path, size }: FileInfo, signal: AbortSignal): Promise<Look> {
  const format = /\.(png|jpe?g|gif|webp|avif|svg)$/i.exec(path)?.[1]?.toLowerCase();
  if (format && size <= MAX_PICTURE_BYTES) {
    const content = await (await readFile({ path, maxBytes: MAX_PICTURE_BYTES }, { sandbox, signal })).bytes();
    return { picture: `data:image/${format.replace("svg", "svg+xml")};base64,${content.toBase64()}` };
  }
  const head = await call("files.readLines", { path, limit: 20 }, { sandbox, signal });
  if (head.text.includes("\0")) return "binary";
  // Asking for nothing from beyond the end has the box count a large file's lines too.
  const beyond = { path, offset: Number.MAX_SAFE_INTEGER, limit: 0 };
  const lines = head.totalLines ?? (await call("files.readLines", beyond, { sandbox, signal })).totalLines;
  return { lines: lines ?? UNCOUNTED_LINES, isAll: lines !== undefined };
}

export function FileView({ sandbox, info, line }: { sandbox: string; info: FileInfo; line?: number }): VNode {
  const { path, size } = info;
  function show(look: Look): VNode {
    if (look === "binary") {
      return (
        <Empty icon={Binary} title="This file is not text">
          Download it to see its {bytes(size)}.
        </Empty>
      );
    }
    if ("picture" in look) return <img class="card picture" src={look.picture} alt={plain(baseOf(path))} />;
    if (look.lines === 0) return <Empty icon={File} title="This file is empty" />;
    return <Lines sandbox={sandbox} info={info} total={look.lines} isAll={look.isAll} marked={line} />;
  }
  const inputs = [sandbox, path, size, info.modifiedAt];
  return <Await loaded={useLoad((signal) => lookOf(sandbox, info, signal), inputs)}>{show}</Await>;
}

export function FileEditor({ sandbox, path }: Place): VNode {
  const read = async (signal?: AbortSignal): Promise<string | undefined> =>
    editableText(await (await readFile({ path, maxBytes: MAX_EDITED_BYTES }, { sandbox, signal })).arrayBuffer());
  // Read only once, so that a change by someone else shows as one.
  const [original, setOriginal] = useState<string>();
  const error = useTask(async (signal) => {
    const text = await read(signal);
    if (text === undefined) {
      throw new FumehoodError("invalid_input", "The file is not UTF-8 text.", { hint: "Download it to edit it." });
    }
    setOriginal(text);
  }, []);

  async function save(body: string): Promise<void> {
    if ((await read()) !== original)
      throw new FumehoodError("file_changed", `'${path}' has changed since it was read.`);
    await call("files.write", { path }, { sandbox, body });
  }

  return (
    <Await loaded={{ data: original, error }}>
      {(text) => <Editor label={plain(path)} text={text} save={save} onDone={() => go(linkTo(path), "replaceState")} />}
    </Await>
  );
}

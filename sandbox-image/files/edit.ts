import { BOUNDS } from "../../gateway/protocol/bounds.js";
import { FumehoodError } from "../../gateway/protocol/errors.js";
import type { Output, Parsed } from "../../gateway/protocol/operations.js";
import { readPieces } from "../../gateway/protocol/tree/contents.js";
import type { DiskWatch } from "../limits/disk-watch.js";
import { stat } from "./list.js";
import { refuseIfLarger } from "./read.js";
import { beginWrite } from "./write.js";

/** One character for each byte, so that bytes that are not UTF-8 pass through an edit unchanged. */
const asBytes = (text: string): string => Buffer.from(text).toString("latin1");

let previousEdit: Promise<unknown> = Promise.resolve();

/** Edits run one at a time, so that none is lost however its path is spelled. */
export function edit(input: Parsed<"files.edit">, disk: DiskWatch): Promise<Output<"files.edit">> {
  const done = previousEdit.then(() => editNow(input, disk));
  previousEdit = done.catch(() => {});
  return done;
}

async function editNow(
  { path, oldText, newText, replaceAll }: Parsed<"files.edit">,
  disk: DiskWatch,
): Promise<Output<"files.edit">> {
  refuseIfLarger(path, stat(path).size, BOUNDS.editBytes, "Edit it with a command such as sed.");
  const content = Buffer.concat([...readPieces(path, BOUNDS.editBytes)]).toString("latin1");
  if (oldText === "" && content !== "") {
    throw new FumehoodError("invalid_input", "The text to replace is empty.", {
      hint: "Give text that is in the file.",
    });
  }
  const places = oldText === "" ? [{ start: 0, end: 0 }] : find(content, asBytes(oldText));
  if (places.length === 0) throw new FumehoodError("no_match", `The text to replace was not found in '${path}'.`);
  if (places.length > 1 && !replaceAll) {
    throw new FumehoodError("multiple_matches", `The text has multiple occurrences (${places.length}) in '${path}'.`);
  }

  // Whoever spells out a carriage return means it. Otherwise new lines end as the line that they join does.
  const literal = asBytes(newText);
  const withCrlf = oldText.includes("\r") ? literal : literal.replace(/\r?\n/g, "\r\n");
  await disk.reserve(places.length * Math.max(0, literal.length - oldText.length));
  let edited = "";
  let done = 0;
  let lineEnd = -1;
  const lastLineEnd = content.lastIndexOf("\n");
  for (const { start, end } of places) {
    if (lineEnd < start) lineEnd = start > lastLineEnd ? lastLineEnd : content.indexOf("\n", start);
    edited += content.slice(done, start) + (content[lineEnd - 1] === "\r" ? withCrlf : literal);
    done = end;
    refuseIfLarger(path, edited.length, 2 * BOUNDS.editBytes, "The edit would make it so large; use a command.");
  }
  await beginWrite(path).fill((append) => append(Buffer.from(edited + content.slice(done), "latin1")));
  return { occurrences: places.length };
}

/** Where `search` occurs. Unless it holds a carriage return itself, its newlines match CRLF too. */
function find(content: string, search: string): Array<{ start: number; end: number }> {
  const flat = search.includes("\r") ? content : content.replaceAll("\r\n", "\n");
  let removed = 0;
  let nextCrlf = flat.length === content.length ? -1 : content.indexOf("\r\n");
  const inContent = (position: number): number => {
    for (; nextCrlf >= 0 && nextCrlf - removed < position; removed++) nextCrlf = content.indexOf("\r\n", nextCrlf + 2);
    return position + removed;
  };
  const places = [];
  for (let at = flat.indexOf(search); at >= 0; at = flat.indexOf(search, at + search.length)) {
    places.push({ start: inContent(at), end: inContent(at + search.length) });
  }
  return places;
}

import type { TextareaHTMLAttributes, VNode } from "preact";
import { useRef } from "preact/hooks";

interface Props extends TextareaHTMLAttributes {
  text: string;
  onEdit(text: string): void;
}

const ENDING = /\r\n?|\n/g;

/** One edit changes one run of lines. Those before and after it get their endings back. */
function keepingEndings(before: string, edited: string, forNewLines: string): string {
  const [old, lines] = [before.split(ENDING), edited.split("\n")];
  const endings = [...(before.match(ENDING) ?? []), ""];
  const added = lines.length - old.length;
  const last = Math.min(old.length, lines.length) - 1;
  const at = lines.findIndex((line, index) => line !== old[index] || index === last);
  const endingOf = (index: number): string | undefined =>
    index < at ? endings[index] : index < at + added ? forNewLines : endings[index - added];
  return lines.map((line, index) => line + endingOf(index)).join("");
}

/** A browser's own turns every line ending into \n. */
export function TextArea({ text, onEdit, ...attributes }: Props): VNode {
  const draft = useRef<string | undefined>(undefined);
  function edit(value: string): void {
    draft.current = keepingEndings(draft.current ?? text, value, /\r?\n/.exec(text)?.[0] ?? "\n");
    onEdit(draft.current);
  }
  return (
    <textarea
      {...attributes}
      spellcheck={false}
      defaultValue={text}
      onInput={(event) => edit(event.currentTarget.value)}
    />
  );
}

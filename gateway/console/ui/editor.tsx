import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Button, useAction } from "./button.js";
import { TextArea } from "./text-area.js";

interface Props {
  label: string;
  text: string;
  /** If it fails, the draft stays. */
  save(text: string): Promise<unknown>;
  onDone(): void;
}

/** Undefined unless it is UTF-8 with no NUL, since saving anything else as text would damage it. */
export function editableText(bytes: AllowSharedBufferSource): string | undefined {
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
    return text.includes("\0") ? undefined : text;
  } catch {
    return undefined;
  }
}

export function Editor({ label, text, save, onDone }: Props): VNode {
  const [draft, setDraft] = useState<string>();
  const [run, isBusy] = useAction();
  const finish = (): Promise<void> => run(() => save(draft ?? text).then(onDone));

  useEffect(() => {
    const warn = (event: Event): unknown => draft !== undefined && event.preventDefault();
    addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [draft === undefined]);

  function onKeyDown(event: KeyboardEvent): void {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    void finish();
  }

  return (
    <div class="card editor">
      <TextArea aria-label={label} text={text} onEdit={setDraft} onKeyDown={onKeyDown} />
      <footer>
        <Button label="Cancel" onClick={onDone} />
        <Button label="Save" look="primary" disabled={isBusy} onClick={() => void finish()} />
      </footer>
    </div>
  );
}

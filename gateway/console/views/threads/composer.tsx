import { ArrowUp, Square } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Button, submitting, useAction } from "../../ui/button.js";

interface Props {
  /** If it fails, the text stays. */
  send(text: string): Promise<unknown>;
  /** There while a run is going, which then takes the place of sending. */
  stop?: () => Promise<unknown>;
  /** It keeps its text meanwhile. */
  hidden?: boolean;
}

export function Composer({ send, stop, hidden }: Props): VNode {
  const [text, setText] = useState("");
  const [run, isBusy] = useAction();
  const canSend = text.trim() !== "" && !stop && !isBusy;
  const submit = (): unknown => canSend && run(() => send(text).then(() => setText("")));
  function onKeyDown(event: KeyboardEvent): void {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  }
  return (
    <form class="composer" hidden={hidden} onSubmit={submitting(submit)}>
      <textarea
        aria-label="Message"
        placeholder="Write to the agent"
        rows={1}
        value={text}
        readOnly={isBusy}
        onInput={({ currentTarget }) => setText(currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      {stop ? (
        <Button key="stop" label="Stop" icon={Square} onClick={stop} />
      ) : (
        <Button label="Send" icon={ArrowUp} look="primary" disabled={!canSend} />
      )}
    </form>
  );
}

import type { ComponentChildren, VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { FumehoodError } from "../../protocol/errors.js";
import { Store, useStore } from "../store.js";
import { Button, submitting } from "./button.js";
import { plain } from "./format.js";
import { refresh } from "./load.js";
import { Field, type FieldProps, Problem } from "./parts.js";

interface Question {
  title: string;
  text?: ComponentChildren;
  fields?: FieldProps[];
  /** The label of the button that does it. Without one, the dialog only tells. */
  action?: string;
  isDangerous?: boolean;
  /** If it fails, the dialog stays open and says why. */
  run?(values: Record<string, string | undefined>): Promise<unknown>;
}

const open = new Store<Question | null>(null);
let asked = 0;

export function ask(question: Question): void {
  asked++;
  open.set(question);
}

export function Dialogs(): VNode | null {
  const question = useStore(open);
  useEffect(() => () => open.set(null), []);
  return question && <Dialog key={asked} question={question} />;
}

function Dialog({ question }: { question: Question }): VNode {
  const { title, text, fields, action, isDangerous, run } = question;
  const dialog = useRef<HTMLDialogElement>(null);
  const [{ isBusy, error }, setState] = useState<{ isBusy?: boolean; error?: FumehoodError }>({});
  const close = (): void => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);

  async function submit(values: Record<string, string>): Promise<void> {
    setState({ isBusy: true });
    await run?.(values).then(close, (thrown) => setState({ error: FumehoodError.from(thrown) }));
    refresh();
  }

  return (
    <dialog ref={dialog} aria-labelledby="question" onClose={() => open.value === question && open.set(null)}>
      <form onSubmit={submitting(submit)} aria-busy={isBusy}>
        <h2 id="question">{plain(title)}</h2>
        {text && <div class="muted">{text}</div>}
        {fields?.map((field) => (
          <Field key={field.name} {...field} />
        ))}
        <Problem error={error} />
        <footer>
          <Button label={action ? "Cancel" : "Close"} onClick={close} />
          {action && <Button label={action} look={isDangerous ? "danger" : "primary"} disabled={isBusy} />}
        </footer>
      </form>
    </dialog>
  );
}

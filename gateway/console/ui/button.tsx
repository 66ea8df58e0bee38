import type { LucideIcon } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { FumehoodError } from "../../protocol/errors.js";
import { refresh } from "./load.js";
import { toast } from "./toasts.js";

interface Props {
  label: string;
  icon?: LucideIcon;
  /** An "icon" button shows its label only as a tip. */
  look?: "primary" | "danger" | "icon";
  disabled?: boolean;
  /** Without it, the button submits its form. */
  onClick?: () => unknown;
}

/** Runs one piece of work at a time, tells of its failure, and then has the page catch up with what it changed. */
export function useAction(): [run: (work: () => unknown) => Promise<void>, isBusy: boolean] {
  const [isBusy, setBusy] = useState(false);
  async function run(work: () => unknown): Promise<void> {
    const result = isBusy ? undefined : work();
    if (!(result instanceof Promise)) return;
    setBusy(true);
    await result.catch((error) => toast(FumehoodError.from(error).message, "bad"));
    setBusy(false);
    refresh();
  }
  return [run, isBusy];
}

export function Button({ label, icon: Icon, look, disabled, onClick }: Props): VNode {
  const [run, isBusy] = useAction();
  const tip = look === "icon" ? label : undefined;
  return (
    <button
      type={onClick ? "button" : "submit"}
      class={`button ${look ?? ""}`}
      disabled={disabled}
      aria-busy={isBusy}
      aria-label={tip}
      title={tip}
      onClick={onClick && (() => run(onClick))}
    >
      {Icon && <Icon />}
      {!tip && label}
    </button>
  );
}

/** For `onSubmit`: the page itself never submits anything. */
export const submitting =
  (handle: (values: Record<string, string>) => unknown) =>
  (event: Event): void => {
    event.preventDefault();
    handle(Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement)) as Record<string, string>);
  };

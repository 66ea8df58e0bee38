import { X } from "lucide-preact";
import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { Store, useStore } from "../store.js";
import { plain } from "./format.js";

const SHOWN_MS = { good: 4000, bad: 15_000 };
const latest = new Store<{ text: string; tone: "good" | "bad" } | null>(null);
const dismiss = (): void => latest.set(null);

export const toast = (text: string, tone: "good" | "bad" = "good"): void => latest.set({ text, tone });

export function Toasts(): VNode {
  const shown = useStore(latest);
  useEffect(() => dismiss, []);
  useEffect(() => {
    const timer = shown ? setTimeout(dismiss, SHOWN_MS[shown.tone]) : undefined;
    return () => clearTimeout(timer);
  }, [shown]);
  return (
    <div class="toasts" role="status">
      {shown && (
        <div class={`toast ${shown.tone}`}>
          <p>{plain(shown.text)}</p>
          <button type="button" class="button icon" aria-label="Dismiss" onClick={dismiss}>
            <X />
          </button>
        </div>
      )}
    </div>
  );
}

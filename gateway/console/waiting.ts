import { Store } from "./store.js";

export const isVisible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => isVisible.set(!document.hidden));

/** Rejects when the signal fires. */
export function sleep(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const onAbort = (): void => reject(signal.reason);
    signal.addEventListener("abort", onAbort);
    setTimeout(() => resolve(signal.removeEventListener("abort", onAbort)), ms);
  });
}

import { type Inputs, useEffect, useMemo, useState } from "preact/hooks";
import { FumehoodError } from "../../protocol/errors.js";
import { Store, useStore } from "../store.js";
import { isVisible, sleep } from "../waiting.js";

export interface Loaded<T> {
  /** It stays while a later try fails. */
  data?: T;
  error?: FumehoodError;
}

const changes = new Store(0);

/** Has everything that is shown load again. */
export const refresh = (): void => changes.set(changes.value + 1);

/** Runs `work` until the inputs change or the component goes, and then aborts it. */
export function useTask(work: (signal: AbortSignal) => Promise<unknown>, inputs: Inputs): FumehoodError | undefined {
  const [error, setError] = useState<FumehoodError>();
  useEffect(() => {
    const task = new AbortController();
    setError(undefined);
    work(task.signal).catch((thrown) => task.signal.aborted || setError(FumehoodError.from(thrown)));
    return () => task.abort();
  }, inputs);
  return error;
}

/** With `everyMs` it goes on loading, though not in a hidden tab. With `keep`, old data stays while new inputs load. */
export function useLoad<T>(
  load: (signal: AbortSignal) => Promise<T>,
  inputs: Inputs,
  { everyMs = 0, keep = false } = {},
): Loaded<T> {
  const question = useMemo(() => ({}), inputs);
  const [answer, setAnswer] = useState<Loaded<T> & { question?: object }>({});
  const isPolling = useStore(isVisible) && everyMs > 0;
  useTask(
    async (signal) => {
      do {
        const next: Loaded<T> = await load(signal).then(
          (data) => ({ data }),
          (error) => ({ error: FumehoodError.from(error) }),
        );
        signal.throwIfAborted();
        setAnswer((last) => ({ question, data: last.question === question ? last.data : undefined, ...next }));
        await sleep(everyMs, signal);
      } while (isPolling);
    },
    [question, isPolling, useStore(changes)],
  );
  return keep || answer.question === question ? answer : {};
}

import { useLayoutEffect, useState } from "preact/hooks";

/** A value that components share. */
export class Store<T> {
  readonly listeners = new Set<(value: T) => void>();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    for (const listener of this.listeners) listener(value);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, setSeen] = useState(store.value);
  useLayoutEffect(() => {
    store.listeners.add(setSeen);
    return () => void store.listeners.delete(setSeen);
  }, [store]);
  return store.value;
}

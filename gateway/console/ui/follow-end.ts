import type { RefObject } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

const NEAR_PX = 40;

/** For an element that scrolls: it stays at its end as it grows, unless the reader has scrolled away from there. */
export function useFollowEnd<E extends HTMLElement>(): RefObject<E | null> {
  const ref = useRef<E>(null);
  const element = ref.current;
  const wasAtEnd = !element || element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_PX;
  useLayoutEffect(() => {
    if (wasAtEnd) ref.current?.scrollTo({ top: ref.current.scrollHeight });
  });
  return ref;
}

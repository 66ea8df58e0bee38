import { ArrowDownToLine, ArrowUpToLine, ChevronDown, ChevronUp, Download } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { type ProcessAddress, pagesOf } from "../../api/logs.js";
import { Button, submitting } from "../../ui/button.js";
import { download } from "../../ui/download.js";
import { useFollowEnd } from "../../ui/follow-end.js";
import { bytes, output } from "../../ui/format.js";
import { useTask } from "../../ui/load.js";
import { Problem, SearchBox } from "../../ui/parts.js";
import { toast } from "../../ui/toasts.js";
import { find, type LogWindow, readWindow, tail, WINDOW_BYTES } from "./log-window.js";

interface Match {
  text: string;
  start: number;
  end: number;
}

/** Where the reader has gone in the log. Without one, the view follows its end. */
interface Position {
  from: number;
  match?: Match;
  showsEnd?: boolean;
}

function textOf({ bytes, offset }: LogWindow, match?: Match): ComponentChildren {
  const part = (start: number, end = Infinity): string =>
    output(new TextDecoder().decode(bytes.subarray(start - offset, end - offset)));
  if (!match) return part(offset);
  return [part(offset, match.start), <mark key="match">{part(match.start, match.end)}</mark>, part(match.end)];
}

async function save(process: ProcessAddress): Promise<void> {
  // As blobs, which the browser can keep on disk.
  download(`${process.id}.log`, await Array.fromAsync(pagesOf(process, 0), (page) => new Blob([page.bytes])));
}

export function Log(process: ProcessAddress): VNode {
  const [position, setPosition] = useState<Position>();
  const [shown, setShown] = useState<LogWindow & { position?: Position }>();
  const [search, setSearch] = useState<{ text: string; from: number }>();
  const frame = useFollowEnd<HTMLPreElement>();

  const readError = useTask(
    async (signal) => {
      if (position) return setShown({ ...(await readWindow(process, position.from, signal)), position });
      for await (const window of tail(process, signal)) setShown(window);
    },
    [position],
  );
  const searchError = useTask(
    async (signal) => {
      if (!search) return;
      const { text, from } = search;
      const wanted = new TextEncoder().encode(text);
      const start = await find(process, wanted, from, signal);
      setSearch(undefined);
      if (start === undefined) return toast(from > 0 ? "There is no later match." : "The log has no such text.", "bad");
      setPosition({ from: Math.max(0, start - WINDOW_BYTES / 2), match: { text, start, end: start + wanted.length } });
    },
    [search],
  );
  function findNext({ text }: { text?: string }): void {
    const last = position?.match;
    setSearch(text ? { text, from: last?.text === text ? last.end : 0 } : undefined);
  }

  useLayoutEffect(() => {
    const { showsEnd = false, match } = shown?.position ?? { showsEnd: true };
    if (match) frame.current?.querySelector("mark")?.scrollIntoView({ block: "center" });
    else frame.current?.scrollTo({ top: showsEnd ? frame.current.scrollHeight : 0 });
  }, [shown?.position]);

  const { offset = 0, size = 0 } = shown ?? {};
  const end = offset + (shown?.bytes.length ?? 0);
  const from = position?.from ?? offset;
  const isStartLost = shown?.position !== undefined && offset - shown.position.from > WINDOW_BYTES / 8;
  const earlier = (): void => setPosition({ from: Math.max(0, from - WINDOW_BYTES), showsEnd: true });
  return (
    <>
      <Problem error={readError ?? searchError} />
      <div class="card viewer">
        <header>
          <div class="actions">
            <Button label="Start" icon={ArrowUpToLine} look="icon" onClick={() => setPosition({ from: 0 })} />
            <Button
              label="Earlier"
              icon={ChevronUp}
              look="icon"
              disabled={offset === 0 || isStartLost}
              onClick={earlier}
            />
            <Button
              label="Later"
              icon={ChevronDown}
              look="icon"
              disabled={!position || end >= size}
              onClick={() => setPosition({ from: end })}
            />
            <Button
              label="Follow the end"
              icon={ArrowDownToLine}
              look="icon"
              disabled={!position}
              onClick={() => setPosition(undefined)}
            />
          </div>
          {size > WINDOW_BYTES && (
            <input
              type="range"
              class="gap"
              aria-label="Place in the log"
              max={size - WINDOW_BYTES}
              value={position ? from : size}
              onInput={({ currentTarget }) => setPosition({ from: currentTarget.valueAsNumber })}
            />
          )}
          <span class="muted">
            {size > WINDOW_BYTES ? `${bytes(position ? offset : end)} of ${bytes(size)}` : bytes(size)}
          </span>
          <form onSubmit={submitting(findNext)} aria-busy={search !== undefined && !searchError}>
            <SearchBox label="Find next" />
          </form>
          <Button label="Download the log" icon={Download} look="icon" onClick={() => save(process)} />
        </header>
        {isStartLost && <p class="notice">The first {bytes(offset)} are no longer kept.</p>}
        <pre
          ref={frame}
          class="log"
          role="log"
          aria-live="off"
          aria-label="Output"
          tabIndex={0}
          aria-busy={!shown || shown.position !== position}
        >
          {useMemo(() => shown && textOf(shown, shown.position?.match), [shown])}
        </pre>
      </div>
    </>
  );
}

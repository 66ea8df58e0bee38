import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { FileInfo } from "../../../protocol/schemas.js";
import { call } from "../../api/call.js";
import { go, here } from "../../route.js";
import { submitting } from "../../ui/button.js";
import { bytes, count, output, plural } from "../../ui/format.js";
import { useLoad } from "../../ui/load.js";
import { Problem } from "../../ui/parts.js";
import { sleep } from "../../waiting.js";

const LINE_PX = 20;
/** Browsers limit an element's height. Past this, a pixel of scrolling stands for more than one of text. */
const MAX_HEIGHT_PX = 8_000_000;
/** The block that is in view is loaded, with one on either side. */
const BLOCK_LINES = 150;
/** The box reads a file from its start for each range, so a drag of the scroll bar asks only where it rests. */
const SETTLE_MS = 40;

interface Props {
  sandbox: string;
  info: FileInfo;
  total: number;
  isAll: boolean;
  /** The line to show and mark, counted from 1. */
  marked?: number;
}

async function readLines(sandbox: string, path: string, first: number, signal: AbortSignal): Promise<string[]> {
  const lines: string[] = [];
  // An answer is cut short if its lines are long.
  for (let more = true; more && lines.length < 3 * BLOCK_LINES; ) {
    const range = { path, offset: first + lines.length, limit: 3 * BLOCK_LINES - lines.length };
    const page = await call("files.readLines", range, { sandbox, signal });
    lines.push(...page.text.split("\n").slice(0, page.lines));
    more = page.more && page.lines > 0;
  }
  return lines;
}

/** A text file of any length. Only the lines around those in view are fetched and drawn. */
export function Lines({ sandbox, info, total, isAll, marked }: Props): VNode {
  const frame = useRef<HTMLElement>(null);
  const [scrollPx, setScrollPx] = useState(0);
  const heightPx = Math.min(total * LINE_PX, MAX_HEIGHT_PX);
  function scale(): number {
    const viewPx = frame.current?.clientHeight ?? 0;
    return heightPx < MAX_HEIGHT_PX ? 1 : (total * LINE_PX - viewPx) / (heightPx - viewPx);
  }
  const topLine = (scrollPx * scale()) / LINE_PX;
  const wanted = Math.max(0, Math.floor(topLine / BLOCK_LINES) - 1) * BLOCK_LINES;

  async function load(signal: AbortSignal): Promise<{ first: number; lines: string[] }> {
    if (wanted > 0) await sleep(SETTLE_MS, signal);
    return { first: wanted, lines: await readLines(sandbox, info.path, wanted, signal) };
  }
  const { data, error } = useLoad(load, [wanted], { keep: true });

  useLayoutEffect(() => {
    if (marked) frame.current?.scrollTo({ top: ((marked - 6) * LINE_PX) / scale() });
  }, [marked]);

  const rows = useMemo(
    () =>
      data?.lines.slice(0, total - data.first).map((text, index) => {
        const number = data.first + index + 1;
        return (
          <div key={number} data-line={number} class={number === marked ? "marked" : undefined}>
            {output(text).replaceAll("\n", " ").trimEnd()}
          </div>
        );
      }),
    [data, marked],
  );

  return (
    <>
      <Problem error={error} />
      <div class="card viewer">
        <header>
          <span class="muted">
            {isAll ? plural(total, "line") : `The first ${count(total)} lines`} · {bytes(info.size)}
          </span>
          <form onSubmit={submitting(({ line }) => go(here({ line }), "replaceState"))}>
            <input type="number" name="line" min={1} max={total} aria-label="Go to line" placeholder="Go to line" />
          </form>
        </header>
        <section
          ref={frame}
          class="lines"
          aria-label="The file's text"
          tabIndex={0}
          aria-busy={data?.first !== wanted}
          onScroll={({ currentTarget }) => setScrollPx(currentTarget.scrollTop)}
        >
          <div style={{ height: `${heightPx}px`, "--digits": String(total).length }}>
            <div style={{ top: `${Math.round(scrollPx + ((data?.first ?? 0) - topLine) * LINE_PX)}px` }}>{rows}</div>
          </div>
        </section>
      </div>
    </>
  );
}

import { ArrowDown, ArrowUp, ChevronLeft, ChevronRight } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { Button } from "./button.js";
import { count } from "./format.js";

export interface Column<Row> {
  title: string;
  cell(row: Row): ComponentChildren;
  /** Text sorts upward at first, and numbers downward. */
  sortBy?(row: Row): string | number;
  /** "main" takes the room that is left, "extra" is left out on a narrow screen, and "tools" has buttons. */
  look?: "main" | "extra" | "tools";
}

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  keyOf(row: Row): string;
  pageSize?: number;
}

const collator = new Intl.Collator(undefined, { numeric: true });
const compare = (a: string | number, b: string | number): number =>
  typeof a === "number" ? a - Number(b) : collator.compare(a, String(b));

/** Only a page of the rows is in the document, however many there are. */
export function Table<Row>({ label, columns, rows, keyOf, pageSize = 50 }: Props<Row>): VNode {
  const [order, setOrder] = useState<{ title: string; sign: number }>();
  const [wantedStart, setStart] = useState(0);
  const sorted = useMemo(() => {
    const sortBy = columns.find(({ title }) => title === order?.title)?.sortBy;
    return order && sortBy ? rows.toSorted((a, b) => order.sign * compare(sortBy(a), sortBy(b))) : rows;
  }, [rows, order]);
  const start = wantedStart < rows.length ? wantedStart : 0;
  const end = Math.min(start + pageSize, rows.length);

  function header({ title, sortBy, look }: Column<Row>): VNode {
    const sign = order?.title === title ? order.sign : 0;
    function sort(): void {
      setOrder({ title, sign: -sign || (rows[0] && typeof sortBy?.(rows[0]) === "number" ? -1 : 1) });
      setStart(0);
    }
    return (
      <th key={title} class={look} aria-sort={sign ? (sign > 0 ? "ascending" : "descending") : undefined}>
        {sortBy ? (
          <button type="button" onClick={sort}>
            {title}
            {sign !== 0 && (sign > 0 ? <ArrowUp /> : <ArrowDown />)}
          </button>
        ) : (
          <span class={look === "tools" ? "unseen" : undefined}>{title}</span>
        )}
      </th>
    );
  }

  return (
    <div class="card table">
      <table aria-label={label}>
        <thead>
          <tr>{columns.map(header)}</tr>
        </thead>
        <tbody>
          {sorted.slice(start, end).map((row) => (
            <tr key={keyOf(row)}>
              {columns.map(({ title, cell, look }) => (
                <td key={title} class={look}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > pageSize && (
        <footer>
          {count(start + 1)}–{count(end)} of {count(rows.length)}
          <Button
            label="Previous page"
            icon={ChevronLeft}
            look="icon"
            disabled={start === 0}
            onClick={() => setStart(start - pageSize)}
          />
          <Button
            label="Next page"
            icon={ChevronRight}
            look="icon"
            disabled={end === rows.length}
            onClick={() => setStart(end)}
          />
        </footer>
      )}
    </div>
  );
}

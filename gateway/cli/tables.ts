import { printable } from "./output.js";

const MAX_CELL_CHARS = 70;

/** JSON leaves DEL and the C1 controls as they are, and terminals act on those too. */
export function printJson(value: unknown, indent = 2): void {
  const escaped = (control: string): string => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`;
  console.log(JSON.stringify(value, null, indent).replace(/[\x7f-\x9f]/g, escaped));
}

/** With --json, the items themselves. Otherwise a column for each of `columns`. */
export function printTable<Item>(
  items: Item[],
  { json }: { json?: boolean },
  columns: Record<string, (item: Item) => unknown>,
): void {
  if (json) {
    printJson(items);
    return;
  }
  const cell = (value: unknown): string => {
    const text = printable(String(value ?? "-"));
    return text.length > MAX_CELL_CHARS ? `${text.slice(0, MAX_CELL_CHARS - 3)}...` : text;
  };
  const rows = [Object.keys(columns), ...items.map((item) => Object.values(columns).map((read) => cell(read(item))))];
  const widths = Object.keys(columns).map((_, index) =>
    rows.reduce((most, row) => Math.max(most, row[index]?.length ?? 0), 0),
  );
  console.log(
    rows
      .map((row) =>
        row
          .map((text, index) => text.padEnd(widths[index] ?? 0))
          .join("  ")
          .trimEnd(),
      )
      .join("\n"),
  );
}

/** In the same units as the limits. */
export function size(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

export function counted(count: number, noun: "file" | "sandbox"): string {
  return `${count} ${count === 1 ? noun : { file: "files", sandbox: "sandboxes" }[noun]}`;
}

export const time = (ms: number): string => `${new Date(ms).toISOString().slice(0, 19)}Z`;

export function outcome(ending: string | null, exitCode: number | null): string {
  return ending === "exited" ? `exited ${exitCode}` : (ending ?? "running");
}

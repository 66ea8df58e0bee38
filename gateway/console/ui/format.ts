const UNITS = ["B", "KB", "MB", "GB", "TB"];
const SPANS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
] as const;
const relative = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const dateTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const dayTime = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});

export const count = (value: number): string => value.toLocaleString("en");
export const plural = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const moment = (ms: number): string => dateTime.format(ms);
export const stamp = (ms: number): string => dayTime.format(ms);
const short = (value: number): string => String(Number(value.toFixed(value < 10 ? 1 : 0)));

/** In steps of 1,024, as the limits are. */
export function bytes(value: number): string {
  const step = Math.min(UNITS.length - 1, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${short(value / 1024 ** step)} ${UNITS[step]}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${short(ms)} ms`;
  return ms < 120_000 ? `${short(ms / 1000)} s` : `${short(ms / 60_000)} min`;
}

export function ago(ms: number): string {
  const past = Date.now() - ms;
  const span = SPANS.find(([, length]) => past >= length);
  return span ? relative.format(-Math.floor(past / span[1]), span[0]) : "just now";
}

/** Spells out characters that are unseen or reorder others, so that no name or command can pose as another. */
export const plain = (text: string): string =>
  text.replace(
    /(?![\n\t])[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are a terminal's escape sequences
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])/g;

/** A program's output without its colours, and with a line for each state of a progress bar. */
export const output = (text: string): string => plain(text.replace(ESCAPES, "").replace(/\r+\n?/g, "\n"));

export const words = (text = ""): string[] => text.split(/[\s,]+/).filter(Boolean);
export const contains = (text: string, wanted: string): boolean =>
  text.toLowerCase().includes(wanted.trim().toLowerCase());

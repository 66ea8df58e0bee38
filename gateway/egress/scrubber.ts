import { Transform } from "node:stream";
import type { Substitution } from "./secret-headers.js";

/** Replaces echoes of secrets. All text here holds bytes, one to a character. */
export class Scrubber {
  private readonly shown: Map<string, string>;
  /** Longest first, so that one which contains another is replaced whole. */
  private readonly hidden: string[];

  constructor(substitutions: Substitution[]) {
    this.shown = new Map(substitutions);
    this.hidden = [...this.shown.keys()].sort((a, b) => b.length - a.length);
  }

  readonly text = (text: string): string => this.upTo(text.length, text).clean;

  /** A header's name comes in lower case. */
  isIn(name: string): boolean {
    return this.hidden.some((hidden) => name.includes(hidden.toLowerCase()));
  }

  /** Holds back only what could be the start of an echo, so that a slow stream of events is not delayed. */
  stream(): Transform {
    let held = "";
    return new Transform({
      transform: (piece: Buffer, _encoding, done) => {
        const text = held + piece.toString("latin1");
        const { clean, end } = this.upTo(this.undecidedFrom(text), text);
        held = text.slice(end);
        done(null, Buffer.from(clean, "latin1"));
      },
      flush: (done) => done(null, Buffer.from(this.text(held), "latin1")),
    });
  }

  /** Replaces the echoes that start before `limit`. The last may end after it. */
  private upTo(limit: number, text: string): { clean: string; end: number } {
    const next = this.hidden.map((hidden) => ({ hidden, at: text.indexOf(hidden) }));
    let [clean, end] = ["", 0];
    for (;;) {
      let first: (typeof next)[number] | undefined;
      for (const echo of next) {
        if (echo.at >= 0 && echo.at < end) echo.at = text.indexOf(echo.hidden, end);
        if (echo.at >= 0 && echo.at < (first?.at ?? limit)) first = echo;
      }
      if (!first) return { clean: clean + text.slice(end, limit), end: Math.max(end, limit) };
      clean += text.slice(end, first.at) + this.shown.get(first.hidden);
      end = first.at + first.hidden.length;
    }
  }

  private undecidedFrom(text: string): number {
    let from = text.length;
    for (const hidden of this.hidden) {
      const nextStart = (after: number): number => text.indexOf(hidden[0] as string, after + 1);
      let start = nextStart(text.length - hidden.length);
      while (start >= 0 && !hidden.startsWith(text.slice(start))) start = nextStart(start);
      if (start >= 0) from = Math.min(from, start);
    }
    return from;
  }
}

const QUIET_MS = 1000;
const EVERY_MS = { terminal: 100, log: 5000 };

/** Shows on stderr how far work that takes over a second has got: in place on a terminal, and else line by line. */
export class ProgressLine {
  private dueAt = Date.now() + QUIET_MS;
  private shown = false;

  show(text: () => string): void {
    if (Date.now() < this.dueAt) return;
    const { isTTY } = process.stderr;
    this.dueAt = Date.now() + (isTTY ? EVERY_MS.terminal : EVERY_MS.log);
    this.shown = true;
    process.stderr.write(isTTY ? `\r\x1b[K${text()}` : `fumehood: ${text()}\n`);
  }

  clear(): void {
    if (this.shown && process.stderr.isTTY) process.stderr.write("\r\x1b[K");
  }
}

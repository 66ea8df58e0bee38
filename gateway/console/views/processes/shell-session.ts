import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import { KIB } from "../../../protocol/bounds.js";
import { call, randomId } from "../../api/call.js";
import { type ProcessAddress, readLog } from "../../api/logs.js";
import { persistently } from "../../api/request.js";

export interface ShellState {
  status: "starting" | "connected" | "reconnecting" | "ended";
  id?: string;
}

/** How much of its earlier output a shell that is picked up again shows. */
const REPLAY_BYTES = 256 * KIB;
const FONT = { fontFamily: '"JetBrains Mono", ui-monospace, monospace', fontSize: 13, lineHeight: 1.2 };
const THEME = {
  ...{ background: "#0d1117", foreground: "#dde3ea", cursor: "#2dd4bf", selectionBackground: "#2dd4bf44" },
  ...{ red: "#f87171", green: "#4ade80", yellow: "#facc15", blue: "#60a5fa", magenta: "#c084fc", cyan: "#22d3ee" },
};

async function openScreen(element: HTMLElement, signal: AbortSignal): Promise<Terminal> {
  // The emulator measures its cells once.
  await document.fonts.load(`${FONT.fontSize}px ${FONT.fontFamily}`);
  signal.throwIfAborted();
  // A link that the box prints leads nowhere.
  const screen = new Terminal({ ...FONT, theme: THEME, scrollback: 5000, linkHandler: { activate() {} } });
  const fit = new FitAddon();
  screen.loadAddon(fit);
  screen.open(element);
  fit.fit();
  const resizing = new ResizeObserver(() => fit.fit());
  resizing.observe(element);
  signal.addEventListener("abort", () => {
    resizing.disconnect();
    screen.dispose();
  });
  return screen;
}

/** The shell that this tab last had in the sandbox, if that still runs, or else a new one. */
async function obtainShell(
  sandbox: string,
  { cols: columns, rows }: Terminal,
): Promise<{ id: string; isNew: boolean }> {
  const key = `fumehood.terminal.${sandbox}`;
  const { processes } = await call("process.list", {}, { sandbox });
  const known = processes.find(({ id, ending }) => id === sessionStorage.getItem(key) && !ending);
  const { id } = known ?? (await call("process.spawn", { command: "bash", terminal: { columns, rows } }, { sandbox }));
  sessionStorage.setItem(key, id);
  return { id, isNew: !known };
}

/** One call at a time, so that keys arrive in order. Those pressed meanwhile go together. */
function keyboard({ sandbox, id }: ProcessAddress, signal: AbortSignal): (keys: BlobPart) => void {
  const waiting: BlobPart[] = [];
  let sent: Promise<unknown> = Promise.resolve();
  function flush(): Promise<unknown> {
    const options = { sandbox, signal, body: new Blob(waiting.splice(0)), key: randomId() };
    // A shell that takes no more input has ended, which its output shows.
    return persistently(signal, () => call("process.write", { id }, options)).catch(() => {});
  }
  return (keys) => {
    if (waiting.push(keys) === 1) sent = sent.then(flush);
  };
}

/** Resolves when the shell ends. If the signal fires first, the shell is left running. */
export async function runShell(
  element: HTMLElement,
  sandbox: string,
  signal: AbortSignal,
  tell: (state: ShellState) => void,
): Promise<void> {
  const screen = await openScreen(element, signal);
  const { id, isNew } = await obtainShell(sandbox, screen);
  const process = { sandbox, id };
  const show = (bytes: Uint8Array): Promise<void> => new Promise((shown) => screen.write(bytes, shown));

  let offset = 0;
  if (!isNew) {
    // Before the keyboard is connected, or the emulator would answer old queries again.
    const first = await readLog(process, 0, { signal });
    const page = first.size > REPLAY_BYTES ? await readLog(process, first.size - REPLAY_BYTES, { signal }) : first;
    await show(page.bytes);
    offset = page.next;
  }

  const type = keyboard(process, signal);
  let resized: Promise<unknown> = Promise.resolve();
  function resize(): void {
    const send = (): Promise<unknown> =>
      call("process.resize", { id, columns: screen.cols, rows: screen.rows }, { sandbox, signal });
    resized = resized.then(() => persistently(signal, send)).catch(() => {});
  }
  signal.throwIfAborted();
  screen.onData(type);
  screen.onBinary((text) => type(Uint8Array.from(text, (character) => character.charCodeAt(0))));
  screen.onResize(resize);
  resize();
  screen.focus();

  for (let isLast = false, wait = false; !isLast; wait = true) {
    const page = await persistently(
      signal,
      () => readLog(process, offset, { signal, wait }),
      () => {
        wait = false;
        tell({ status: "reconnecting", id });
      },
    );
    tell({ status: "connected", id });
    // Waiting for the screen holds a flood back in the box, so that Ctrl-C shows at once.
    await show(page.bytes);
    ({ next: offset, isLast } = page);
  }
  screen.options.disableStdin = true;
  tell({ status: "ended" });
}

import type { TerminalSize } from "../../protocol/schemas.js";
import { type ClientFlags, connect, existingOrNew } from "../hoods.js";
import { interruptible } from "../interrupts.js";
import { commandLine, conclude, write } from "./exec.js";

const END_OF_INPUT = "\x04";
/** The terminal may have ended, which reading it shows. */
const ignore = (): void => {};

export async function shell(name: string, words: string[], flags: ClientFlags): Promise<number> {
  const { stdin, stdout } = process;
  const size = (): TerminalSize => ({ columns: stdout.columns || 80, rows: stdout.rows || 24 });
  await using hood = await connect(flags);
  const box = await existingOrNew(hood, name);
  await using terminal = await box.terminal({ ...size(), command: words.length > 0 ? commandLine(words) : undefined });

  const type = async (): Promise<void> => {
    for await (const keys of stdin) await terminal.write(keys);
    await terminal.write(END_OF_INPUT);
  };
  return await interruptible(async (signal) => {
    if (stdin.isTTY) stdin.setRawMode(true);
    stdout.on("resize", () => terminal.resize(size()).catch(ignore));
    type().catch(ignore);
    try {
      for await (const { bytes } of terminal.follow({ signal })) await write("stdout", bytes);
    } finally {
      if (stdin.isTTY) stdin.setRawMode(false);
      stdin.destroy();
    }
    return conclude(await terminal.wait({ signal }));
  });
}

/** The exit code when Fumehood itself fails, as with `docker run`. */
export const FAILED = 125;

/** Names come from the box, and a control character in one could rewrite the terminal. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

/** The same for text of many lines. */
export const printableLines = (text: string): string => text.replace(/\r(?=\n)/g, "").replace(/[^\n\t]+/g, printable);

/** The library's messages name its options. Here the user needs the flags. */
function withFlags(message: string): string {
  return message
    .replace(/\blimits\.(\w+)/g, (_, name: string) => `--${name.replace("Mb", "-mb")}`)
    .replace(/\btimeoutMs\b/, "--timeout")
    .replace("input for sandbox.open at ", "")
    .replace("options for Fumehood.connect at url", "FUMEHOOD_URL or --url")
    .replace("options for Fumehood.connect at token", "FUMEHOOD_TOKEN")
    .replace("; overwrite replaces it", "");
}

/** Our own messages go to stderr, so that stdout is the command's alone. */
export function say(message: string): void {
  // A config file's keys are the library's own.
  const text = message.startsWith("Invalid config") ? message : withFlags(message);
  process.stderr.write(`fumehood: ${text.split("\n").map(printable).join("\n  ")}\n`);
}

/** For when a command is done. LangChain retries a model's call that was cancelled, for up to two minutes. */
export function exitEvenIfBusy(): void {
  const exit = (): unknown => process.stdout.write("", () => process.stderr.write("", () => process.exit()));
  setTimeout(exit, 500).unref();
}

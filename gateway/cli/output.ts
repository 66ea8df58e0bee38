/** The exit code when Fumehood itself fails, as with `docker run`. */
export const FAILED = 125;

/** Names come from the box, and a control character in one could rewrite the terminal. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

/** The library's messages name its options. Here the user needs the flags. */
function withFlags(message: string): string {
  return message
    .replace(/\blimits\.(\w+)/g, (_, name: string) => `--${name.replace("Mb", "-mb")}`)
    .replace(/\btimeoutMs\b/, "--timeout")
    .replace("options for Fumehood.open at ", "")
    .replace("; overwrite replaces it", "");
}

/** Our own messages go to stderr, so that stdout is the command's alone. */
export function say(message: string): void {
  process.stderr.write(`fumehood: ${withFlags(message).split("\n").map(printable).join("\n  ")}\n`);
}

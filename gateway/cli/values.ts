import { InvalidArgumentError } from "commander";

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

export function positiveNumber(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Give a positive number.");
}

export function wholeNumber(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number.");
}

export function variable(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name && value !== undefined) return { ...earlier, [name]: value };
  throw new InvalidArgumentError("Write it as NAME=VALUE.");
}

/** A bare number is refused: to guess its unit could destroy everything. */
export function duration(text: string): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)([smhdw])$/.exec(text) ?? [];
  if (amount) return Number(amount) * (UNIT_MS[unit] as number);
  throw new InvalidArgumentError("Write it with a unit, like 90s, 45m, 12h, 30d or 2w.");
}

export function ports(text: string): { local: number; remote: number } {
  const [, local, remote] = /^(?:(\d+):)?(\d+)$/.exec(text) ?? [];
  if (remote) return { local: Number(local ?? remote), remote: Number(remote) };
  throw new InvalidArgumentError("Write it as PORT or LOCAL_PORT:PORT.");
}

/** For a flag that may be repeated, or given a list with commas. */
export const hosts = (text: string, earlier: string[] = []): string[] => [
  ...earlier,
  ...text.split(",").map((host) => host.trim()),
];

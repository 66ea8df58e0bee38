import type { OutgoingHttpHeaders } from "node:http";

export interface Secret {
  name: string;
  value: string;
}

/** A text that must not reach the box, and what the box gets instead. Both hold bytes, one to a character. */
export type Substitution = [hidden: string, shown: string];

const PLACEHOLDER = /fumehood-secret-(\w+)/g;
export const placeholderOf = (name: string): string => `fumehood-secret-${name}`;

const asBytes = (text: string): string => Buffer.from(text).toString("latin1");

/** Puts the values in place of their placeholders, in any header and inside basic credentials. */
export function withSecrets(
  given: OutgoingHttpHeaders,
  secrets: Secret[],
): { headers: OutgoingHttpHeaders; used: string[]; substitutions: Substitution[] } {
  const used = new Set<string>();
  const substitutions = secrets.flatMap(spellings);
  const fill = (text: string): string =>
    text.replace(PLACEHOLDER, (placeholder, name) => {
      const secret = secrets.find((one) => one.name === name);
      if (secret) used.add(name);
      return secret ? asBytes(secret.value) : placeholder;
    });
  const fillHeader = (text: string): string => {
    const [, scheme, shown] = /^(basic +)([\w+/]+=*)$/i.exec(text) ?? [];
    if (!shown) return fill(text);
    const plain = Buffer.from(shown, "base64").toString("latin1");
    const filled = fill(plain);
    if (filled === plain) return text;
    substitutions.push([btoa(filled), shown]);
    return scheme + btoa(filled);
  };
  return { headers: mapHeaders(given, fillHeader), used: [...used], substitutions };
}

export function mapHeaders(headers: OutgoingHttpHeaders, change: (text: string) => string): OutgoingHttpHeaders {
  return Object.fromEntries(
    Object.entries(headers).map(([name, value]) => [
      name,
      Array.isArray(value) ? value.map(change) : change(`${value}`),
    ]),
  );
}

/** The value as it is, in JSON, in a URL, and at each of the three places that it can have within base64. */
function spellings({ name, value }: Secret): Substitution[] {
  const bytes = asBytes(value);
  const inJson = asBytes(JSON.stringify(value).slice(1, -1));
  const inBase64 = [0, 1, 2].map((before) =>
    btoa("-".repeat(before) + bytes).slice(Math.ceil((before * 4) / 3), Math.floor(((before + bytes.length) * 4) / 3)),
  );
  const all = [bytes, inJson, inJson.replaceAll("/", "\\/"), encodeURIComponent(value), ...inBase64];
  return [...new Set(all)].map((hidden) => [hidden, placeholderOf(name)]);
}

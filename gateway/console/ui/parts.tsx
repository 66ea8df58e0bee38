// The small pieces that many views share.
import { CircleAlert, type LucideIcon, Search } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useId } from "preact/hooks";
import type { FumehoodError } from "../../protocol/errors.js";
import { ago, moment, plain } from "./format.js";
import type { Loaded } from "./load.js";

export type Tone = "good" | "bad" | "warn" | "live" | "quiet";
type Children = { children?: ComponentChildren };

export function Heading({ title, note, children }: { title: string; note?: ComponentChildren } & Children): VNode {
  useEffect(() => {
    document.title = `${plain(title)} · Fumehood`;
    return () => {
      document.title = "Fumehood";
    };
  }, [title]);
  return (
    <header class="heading">
      <div>
        <h1>{plain(title)}</h1>
        {note && <div class="note">{note}</div>}
      </div>
      <div class="actions">{children}</div>
    </header>
  );
}

export function Badge({ tone, children }: { tone: Tone } & Children): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** How a call or a process ended, or null if it has not. */
export function Outcome({ outcome, exitCode }: { outcome: string | null; exitCode: number | null }): VNode {
  if (outcome === null) return <Badge tone="live">running</Badge>;
  if (outcome === "exited") return <Badge tone={exitCode ? "warn" : "good"}>exit {exitCode}</Badge>;
  const tones: Record<string, Tone> = { ok: "good", success: "good", cancelled: "quiet", interrupted: "quiet" };
  return <Badge tone={tones[outcome] ?? "bad"}>{outcome.replaceAll("_", " ")}</Badge>;
}

export function Time({ ms }: { ms: number }): VNode {
  return <time title={moment(ms)}>{ago(ms)}</time>;
}

/** The hints of these codes name a function of the library. */
const PROGRAMMERS_HINTS = /^(sandbox_not_found|thread_not_found)$/;

export function Problem({ error }: { error?: FumehoodError }): VNode | null {
  if (!error) return null;
  return (
    <p class="problem" role="alert">
      <CircleAlert />
      <span>{plain(PROGRAMMERS_HINTS.test(error.code) ? error.reason : error.message)}</span>
    </p>
  );
}

export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children(data: T): ComponentChildren }): VNode {
  const { data, error } = loaded;
  return (
    <>
      <Problem error={error} />
      {data === undefined ? !error && <p class="loading">Loading…</p> : children(data)}
    </>
  );
}

export function Empty({ icon: Icon, title, children }: { icon: LucideIcon; title: string } & Children): VNode {
  return (
    <div class="empty">
      <Icon />
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

export function Meter({ share, label }: { share: number; label: string }): VNode {
  return (
    <span
      class={`meter ${share > 0.9 ? "bad" : share > 0.75 ? "warn" : ""}`}
      role="img"
      aria-label={`${label}: ${Math.round(share * 100)}% of the limit`}
    >
      <span style={{ width: `${Math.min(100, share * 100)}%` }} />
    </span>
  );
}

export function Tile({ label, value, of, children }: { label: string; value: string; of?: string } & Children): VNode {
  return (
    <section class="card tile" aria-label={label}>
      <h2>{label}</h2>
      <p>
        <strong>{value}</strong> {of && <span class="muted">{of}</span>}
      </p>
      {children}
    </section>
  );
}

export interface FieldProps {
  name: string;
  label: string;
  hint?: string;
  type?: "text" | "password" | "number";
  defaultValue?: string;
  placeholder?: string;
  required?: boolean;
  /** Makes it a choice: each value with its label. */
  options?: Record<string, string>;
}

export function Field({ label, hint, options, type = "text", ...input }: FieldProps): VNode {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {options ? (
        <select id={id} name={input.name}>
          {Object.entries(options).map(([value, text]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
        </select>
      ) : (
        <input id={id} type={type as "text"} step="any" autocomplete="off" spellcheck={false} {...input} />
      )}
      {hint && <small>{hint}</small>}
    </div>
  );
}

export function SearchBox({
  label,
  value,
  onInput,
}: {
  label: string;
  value?: string;
  onInput?(text: string): void;
}): VNode {
  return (
    <span class="search">
      <Search />
      <input
        type="search"
        name="text"
        aria-label={label}
        placeholder={label}
        {...(onInput ? { value } : { defaultValue: value })}
        onInput={({ currentTarget }) => onInput?.(currentTarget.value)}
      />
    </span>
  );
}

/** Links of which one is the current one. */
export function Choices({
  look,
  label,
  links,
}: {
  look: "tabs" | "segments";
  label: string;
  links: Array<{ to: string; text: string; isCurrent: boolean }>;
}): VNode {
  return (
    <nav class={look} aria-label={label}>
      {links.map(({ to, text, isCurrent }) => (
        <a key={text} href={to} aria-current={isCurrent ? "page" : undefined}>
          {text}
        </a>
      ))}
    </nav>
  );
}

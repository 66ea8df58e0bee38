import { ChevronLeft, ChevronRight, Info, ScrollText, ShieldCheck } from "lucide-preact";
import type { VNode } from "preact";
import type { AuditEntry } from "../../protocol/operations/upkeep.js";
import { call } from "../api/call.js";
import { session } from "../api/session.js";
import { go, here, href, type Route } from "../route.js";
import { Button, submitting } from "../ui/button.js";
import { ask } from "../ui/dialog.js";
import { count, duration, moment, plain, stamp } from "../ui/format.js";
import { useLoad } from "../ui/load.js";
import { Await, Choices, Empty, Heading, Outcome, SearchBox } from "../ui/parts.js";
import { type Column, Table } from "../ui/table.js";
import { Arguments, asText } from "./threads/messages.js";

const PAGE = 100;
const TOP_HOSTS = 12;

const whose = ({ tenant, user }: AuditEntry): string => plain(user ? `${tenant}/${user}` : tenant);
const hostOf = ({ detail }: AuditEntry): string => `${detail.host}:${detail.port}`;

function summaryOf(entry: AuditEntry): string {
  const { command, host, path, name, label, thread, allow, files, write, ...rest } = entry.detail;
  if (host) return hostOf(entry);
  const paths = Object(files ?? write).paths;
  const told = command ?? path ?? name ?? label ?? thread ?? allow ?? paths ?? Object.values(rest);
  return [told].flat().map(asText).join(" ").replace(/\s+/g, " ").slice(0, 300);
}

function showEntry(entry: AuditEntry): void {
  const { startedAt, endedAt, token, detail } = entry;
  const facts = {
    ...{ started: moment(startedAt), took: endedAt && duration(endedAt - startedAt), by: whose(entry), token },
    ...{ sandbox: entry.sandboxName ?? entry.sandboxId, outcome: entry.outcome, "exit code": entry.exitCode },
  };
  const known = Object.entries(facts).filter(([, value]) => value !== null);
  ask({ title: entry.operation, text: <Arguments args={{ ...detail, ...Object.fromEntries(known) }} /> });
}

/** An admin or a service sees entries of sandboxes that it cannot open. */
function SandboxLink({ sandboxId, sandboxName, tenant, user }: AuditEntry): VNode {
  const name = plain(sandboxName ?? sandboxId ?? "");
  const isOwn = sandboxId && tenant === session.value?.tenant && user === session.value.user;
  return isOwn ? (
    <a class="clipped" href={href(["sandboxes", sandboxId])}>
      {name}
    </a>
  ) : (
    <span class="clipped">{name}</span>
  );
}

const COLUMNS: Column<AuditEntry>[] = [
  { title: "When", look: "extra", cell: ({ startedAt }) => <time title={moment(startedAt)}>{stamp(startedAt)}</time> },
  { title: "Who", look: "extra", cell: (entry) => <span class="clipped">{whose(entry)}</span> },
  { title: "Sandbox", look: "extra", cell: (entry) => <SandboxLink {...entry} /> },
  {
    ...{ title: "What", look: "main" },
    cell: (entry) => (
      <>
        <span class="operation">{entry.operation}</span> <code>{plain(summaryOf(entry))}</code>
      </>
    ),
  },
  { title: "Outcome", cell: (entry) => <Outcome {...entry} /> },
  {
    title: "Details",
    look: "tools",
    cell: (entry) => <Button label="Details" icon={Info} look="icon" onClick={() => showEntry(entry)} />,
  },
];

function RefusedHosts({ entries }: { entries: AuditEntry[] }): VNode {
  const hosts = [...Map.groupBy(entries, hostOf)].sort(([, a], [, b]) => b.length - a.length).slice(0, TOP_HOSTS);
  return (
    <ul class="hosts" aria-label="The hosts most often refused on this page">
      {hosts.map(([host, { length }]) => (
        <li key={host} class="chip">
          <code class="clipped">{plain(host)}</code> <b>{count(length)}</b>
        </li>
      ))}
    </ul>
  );
}

/** With `sandbox`, only that one's entries. */
export function Trail({ sandbox, query }: { sandbox?: string; query: Route["query"] }): VNode {
  const { before, refused } = query;
  const input = { sandbox: sandbox ?? query.sandbox, before, refused: Boolean(refused), limit: PAGE };
  const loaded = useLoad((signal) => call("audit.list", input, { signal }), Object.values(input), { everyMs: 5000 });
  const hidden = [sandbox && "Sandbox", session.value?.user && "Who"];
  const columns = COLUMNS.filter(({ title }) => !hidden.includes(title));
  const kinds = [
    { text: "everything", to: here({ refused: "", before: "" }), isCurrent: !refused },
    { text: "refused hosts", to: here({ refused: "1", before: "" }), isCurrent: Boolean(refused) },
  ];
  const last = loaded.data?.entries[PAGE - 1];

  function content({ entries }: { entries: AuditEntry[] }): VNode {
    if (entries.length === 0) {
      return refused ? (
        <Empty icon={ShieldCheck} title="No connection was refused" />
      ) : (
        <Empty icon={ScrollText} title="Nothing is recorded" />
      );
    }
    return (
      <>
        {refused && <RefusedHosts entries={entries} />}
        <Table label="Audit trail" columns={columns} rows={entries} keyOf={({ id }) => id} pageSize={PAGE} />
      </>
    );
  }
  return (
    <>
      <div class="toolbar">
        {!sandbox && (
          <form onSubmit={submitting(({ text }) => go(here({ sandbox: text?.trim(), before: "" })))}>
            <SearchBox key={query.sandbox} label="A sandbox's name" value={query.sandbox} />
          </form>
        )}
        <Choices look="segments" label="Kind" links={kinds} />
        <span class="gap" />
        <div class="actions">
          <Button label="Newest" icon={ChevronLeft} disabled={!before} onClick={() => go(here({ before: "" }))} />
          <Button label="Older" icon={ChevronRight} disabled={!last} onClick={() => go(here({ before: last?.id }))} />
        </div>
      </div>
      <Await loaded={loaded}>{content}</Await>
    </>
  );
}

export function Audit({ query }: Route): VNode {
  return (
    <>
      <Heading title="Audit" note="Who ran, changed or connected to what, and how it ended." />
      <Trail query={query} />
    </>
  );
}

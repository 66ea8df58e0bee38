import { Ban, Plus } from "lucide-preact";
import type { VNode } from "preact";
import type { TokenInfo } from "../../protocol/operations/upkeep.js";
import { call } from "../api/call.js";
import { session } from "../api/session.js";
import { Button } from "../ui/button.js";
import { ask } from "../ui/dialog.js";
import { plain } from "../ui/format.js";
import { useLoad } from "../ui/load.js";
import { Await, Badge, Heading, Time } from "../ui/parts.js";
import { type Column, Table } from "../ui/table.js";

const ROLES = { "": "A tenant, or one of its users", admin: "An admin", metrics: "Reading /metrics" };

const holderOf = ({ role, tenant, user }: TokenInfo): string =>
  role === "user" ? `${tenant}/${user}` : role === "service" ? tenant : role;

function askToCreate(): void {
  ask({
    title: "New token",
    fields: [
      { name: "role", label: "For", options: ROLES },
      { name: "tenant", label: "Tenant" },
      {
        name: "user",
        label: "User",
        hint: "With none it is a service token, which may act for any of the tenant's users.",
      },
    ],
    action: "Create",
    async run(values) {
      const { token } = await call(
        "token.create",
        Object.fromEntries(Object.entries(values).filter(([, value]) => value)),
      );
      const text = (
        <>
          <p>Copy it now. The gateway keeps only its hash.</p>
          <code class="token">{token}</code>
        </>
      );
      ask({ title: "The new token", text });
    },
  });
}

function askToRevoke(token: TokenInfo): void {
  const isOwn = session.value?.token.startsWith(`fh_${token.id}_`);
  ask({
    title: `Revoke the token of ${holderOf(token)}?`,
    text: `Its connections and runs end at once.${isOwn ? " It is the token that you are signed in with." : ""}`,
    action: "Revoke",
    isDangerous: true,
    run: () => call("token.revoke", { id: token.id }),
  });
}

const COLUMNS: Column<TokenInfo>[] = [
  { title: "Holder", look: "main", sortBy: holderOf, cell: (token) => plain(holderOf(token)) },
  { title: "Role", look: "extra", sortBy: ({ role }) => role, cell: ({ role }) => <span class="muted">{role}</span> },
  { title: "Id", look: "extra", cell: ({ id }) => <code>{id}</code> },
  {
    title: "State",
    cell: ({ revokedAt }) => (revokedAt ? <Badge tone="quiet">revoked</Badge> : <Badge tone="good">active</Badge>),
  },
  {
    title: "Created",
    look: "extra",
    sortBy: ({ createdAt }) => createdAt,
    cell: ({ createdAt }) => <Time ms={createdAt} />,
  },
  {
    ...{ title: "Actions", look: "tools" },
    cell: (token) =>
      !token.revokedAt && (
        <Button label={`Revoke ${token.id}`} icon={Ban} look="icon" onClick={() => askToRevoke(token)} />
      ),
  },
];

export function Tokens(): VNode {
  return (
    <>
      <Heading title="Tokens" note="Each one reaches only its own sandboxes, threads and memories.">
        <Button label="New token" icon={Plus} look="primary" onClick={askToCreate} />
      </Heading>
      <Await loaded={useLoad((signal) => call("token.list", {}, { signal }), [])}>
        {({ tokens }) => <Table label="Tokens" columns={COLUMNS} rows={tokens.toReversed()} keyOf={({ id }) => id} />}
      </Await>
    </>
  );
}

import { Lock, Plus, Trash2 } from "lucide-preact";
import type { VNode } from "preact";
import type { SecretInfo } from "../../protocol/operations/secrets.js";
import { call } from "../api/call.js";
import { session } from "../api/session.js";
import { Button } from "../ui/button.js";
import { ask } from "../ui/dialog.js";
import { words } from "../ui/format.js";
import { useLoad } from "../ui/load.js";
import { Await, Empty, Heading, Time } from "../ui/parts.js";
import { type Column, Table } from "../ui/table.js";

function askToSet(): void {
  ask({
    title: "Set a secret",
    fields: [
      {
        name: "name",
        label: "Name",
        placeholder: "GITHUB_TOKEN",
        required: true,
        hint: "It replaces a secret of the same name.",
      },
      { name: "value", label: "Value", type: "password", required: true, hint: "It cannot be read back." },
      {
        name: "hosts",
        label: "Hosts",
        placeholder: "git.example.com",
        required: true,
        hint: "Only HTTPS requests to these get it.",
      },
    ],
    action: "Save",
    run: ({ name = "", value = "", hosts }) => call("secret.set", { name, value, hosts: words(hosts) }),
  });
}

function askToRemove(name: string): void {
  ask({
    title: `Remove ${name}?`,
    text: "Requests from sandboxes will no longer carry it.",
    action: "Remove",
    isDangerous: true,
    run: () => call("secret.remove", { name }),
  });
}

const COLUMNS: Column<SecretInfo>[] = [
  { title: "Name", cell: ({ name }) => <code class="clipped">{name}</code> },
  { title: "Hosts", look: "main", cell: ({ hosts }) => hosts.join(", ") },
  { title: "Owner", look: "extra", cell: ({ user }) => <span class="muted">{user ? "you" : "the tenant"}</span> },
  { title: "Updated", look: "extra", cell: ({ updatedAt }) => <Time ms={updatedAt} /> },
  {
    ...{ title: "Actions", look: "tools" },
    cell: ({ name, user }) =>
      user === session.value?.user && (
        <Button label={`Remove ${name}`} icon={Trash2} look="icon" onClick={() => askToRemove(name)} />
      ),
  },
];

export function Secrets(): VNode {
  return (
    <>
      <Heading
        title="Secrets"
        note="A sandbox gets a placeholder. The gateway puts the value into requests as they leave."
      >
        <Button label="Set a secret" icon={Plus} look="primary" onClick={askToSet} />
      </Heading>
      <Await loaded={useLoad((signal) => call("secret.list", {}, { signal }), [])}>
        {({ secrets }) =>
          secrets.length > 0 ? (
            <Table label="Secrets" columns={COLUMNS} rows={secrets} keyOf={({ name, user }) => `${name} ${user}`} />
          ) : (
            <Empty icon={Lock} title="No secrets yet" />
          )
        }
      </Await>
    </>
  );
}

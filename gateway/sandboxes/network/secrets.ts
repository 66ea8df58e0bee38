import { KEY_FILE, type MasterKey } from "../../egress/master-key.js";
import { placeholderOf, type Secret } from "../../egress/secret-headers.js";
import { BOUNDS } from "../../protocol/bounds.js";
import { FumehoodError } from "../../protocol/errors.js";
import { nameOf, type Target } from "../../protocol/hosts.js";
import type { SecretInfo } from "../../protocol/operations/secrets.js";
import type { Parsed } from "../../protocol/operations.js";
import type { SecretRow, SecretTable } from "../../storage/secret-table.js";

type Owner = Pick<SecretRow, "tenant" | "owner">;

const contextOf = ({ tenant, owner, name, hosts }: Omit<SecretRow, "sealed">): string =>
  JSON.stringify([tenant, owner, name, hosts]);

function infoOf({ name, hosts, owner, updatedAt }: Omit<SecretRow, "sealed">): SecretInfo {
  return { name, hosts: hosts.split(" "), user: owner || null, placeholder: placeholderOf(name), updatedAt };
}

/** A value leaves here only for a request to one of its hosts. */
export class Secrets {
  constructor(
    private readonly table: SecretTable,
    private readonly key: MasterKey,
  ) {}

  async set({ tenant, owner }: Owner, { name, value, hosts }: Parsed<"secret.set">): Promise<SecretInfo> {
    const others = (await this.table.usableBy(tenant, owner)).filter((row) => row.owner === owner && row.name !== name);
    if (others.length >= BOUNDS.secrets) {
      throw new FumehoodError("quota_exceeded", `A user or a tenant may have ${BOUNDS.secrets} secrets.`, {
        hint: "Remove those that are no longer needed.",
      });
    }
    const row = { tenant, owner, name, hosts: [...new Set(hosts)].join(" "), updatedAt: Date.now() };
    await this.table.set({ ...row, sealed: this.key.seal(value, contextOf(row)) });
    return infoOf(row);
  }

  async list({ tenant, owner }: Owner): Promise<SecretInfo[]> {
    return (await this.table.usableBy(tenant, owner)).map(infoOf);
  }

  async remove({ tenant, owner }: Owner, name: string): Promise<void> {
    if (await this.table.delete(tenant, owner, name)) return;
    throw new FumehoodError("secret_not_found", `You have no secret '${name}' of your own.`);
  }

  async openFor({ tenant, owner }: Owner, target: Target): Promise<Secret[]> {
    const rows = await this.table.usableBy(tenant, owner);
    return rows
      .filter(({ hosts }) => hosts.split(" ").includes(nameOf(target)))
      .map((row) => {
        const value = this.key.open(row.sealed, contextOf(row));
        if (value !== undefined) return { name: row.name, value };
        throw new FumehoodError("storage_failed", `The secret ${row.name} was stored under another key.`, {
          hint: `Set it again, or have the operator put back the ${KEY_FILE} or FUMEHOOD_SECRETS_KEY of that time.`,
        });
      });
  }
}

import { FumehoodError } from "../../protocol/errors.js";
import { type HostPattern, isCovered, parsePattern, WEB_PORTS } from "../../protocol/hosts.js";
import type { Settings } from "../settings.js";

const parsed = (entries: string[]): HostPattern[] => entries.flatMap((entry) => parsePattern(entry, WEB_PORTS) ?? []);

/** What the operator permits, and the names that it has given to groups of hosts. */
export class AllowLists {
  private readonly groups: Map<string, HostPattern[]>;
  private readonly permitted: HostPattern[];
  private readonly described: string[];

  constructor({ egress: { groups, hosts }, policy }: Settings) {
    this.groups = new Map(Object.entries(groups).map(([name, entries]) => [name, parsed(entries)]));
    // Whoever embeds Fumehood is its operator.
    const listed = hosts ?? (policy ? [] : ["*:*"]);
    this.permitted = [...parsed(listed), ...[...this.groups.values()].flat()];
    this.described = [...this.groups.keys(), ...listed];
  }

  /** What a sandbox's list opens now. The operator may permit less than when it was made. */
  patternsOf(allow: string[]): HostPattern[] {
    return allow.flatMap((entry) => this.groups.get(entry) ?? parsed([entry])).filter((one) => this.permits(one));
  }

  permits(pattern: HostPattern): boolean {
    return isCovered(pattern, this.permitted);
  }

  refuseUnpermitted(allow: string[] = []): void {
    for (const entry of allow.filter((name) => !this.groups.has(name))) {
      if (/^[\w-]+$/.test(entry)) {
        throw new FumehoodError("invalid_input", `There is no group of hosts named '${entry}'.`, {
          hint: `The groups are: ${[...this.groups.keys()].join(", ") || "none"}. For a host of that name, add its port.`,
        });
      }
      if (parsed([entry]).every((one) => this.permits(one))) continue;
      throw new FumehoodError("forbidden", `The gateway does not permit sandboxes to reach ${entry}.`, {
        hint: `It permits ${this.described.slice(0, 20).join(", ") || "no host"}. Ask the operator to add it to egress.hosts.`,
      });
    }
  }
}

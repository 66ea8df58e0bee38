import { setMaxListeners } from "node:events";
import type { AuditEntry, OwnedSandbox, TokenInfo } from "../protocol/operations/upkeep.js";
import type { Dispatch, Input, Output } from "../protocol/operations.js";
import type { SandboxInfo, SandboxOptions } from "../protocol/schemas.js";
import type { Database } from "../storage/database.js";
import { Memory } from "./memory.js";
import type { ConnectOptions } from "./remote/session.js";
import { Sandbox } from "./sandbox.js";

/** Whom a hood acts as. The user is null for a tenant's service, and for an embedded hood. */
export type Identity = Output<"identity">;

/** What an agent gets from a hood whose gateway is in the same process. */
export interface Home {
  database: Database;
  /** From the gateway's config file. */
  settings?: object;
  onOutput?(text: string, config: object): unknown;
}

/** A way to a gateway, wherever it runs. */
export interface Link {
  dispatch: Dispatch;
  identity: Identity;
  home?: Home;
  close(): Promise<void>;
}

export class Fumehood implements AsyncDisposable {
  /** For an admin's token. */
  readonly tokens = {
    create: (owner: Input<"token.create">): Promise<Output<"token.create">> =>
      this.link.dispatch("token.create", owner),
    list: async (): Promise<TokenInfo[]> => (await this.link.dispatch("token.list", {})).tokens,
    revoke: (id: string): Promise<TokenInfo> => this.link.dispatch("token.revoke", { id }),
  };
  private closing?: Promise<void>;

  constructor(
    private readonly link: Link,
    private readonly lifetime = new AbortController(),
  ) {
    setMaxListeners(0, lifetime.signal);
  }

  /** Connects to `fumehood serve`. The connection is made again by itself whenever it is cut. */
  static async connect<Hood extends Fumehood>(this: new (link: Link) => Hood, options: ConnectOptions): Promise<Hood> {
    const { connect } = await import("./remote/link.js");
    return new this(await connect(options));
  }

  get identity(): Identity {
    return this.link.identity;
  }

  get home(): Home | undefined {
    return this.link.home;
  }

  /** Through a gateway. */
  get memory(): Memory {
    return new Memory(this.link.dispatch);
  }

  get closed(): boolean {
    return this.lifetime.signal.aborted;
  }

  /**
   * Gets the sandbox of this name, or creates it. With no name it is new, and lasts only until `close()`.
   * Options given for an existing sandbox replace its own; `fresh` destroys it first.
   */
  sandbox(options?: SandboxOptions): Promise<Sandbox>;
  sandbox(name: string | undefined, options?: SandboxOptions): Promise<Sandbox>;
  async sandbox(first?: string | SandboxOptions, second?: SandboxOptions): Promise<Sandbox> {
    const input = typeof first === "object" ? first : { ...second, name: first };
    return this.handleFor(await this.link.dispatch("sandbox.open", input));
  }

  /** Gets a sandbox that exists, and never creates one. */
  async find(nameOrId: string): Promise<Sandbox> {
    return this.handleFor(await this.link.dispatch("sandbox.info", {}, { sandbox: nameOrId }));
  }

  async list(): Promise<SandboxInfo[]> {
    return (await this.link.dispatch("sandbox.list", {})).sandboxes;
  }

  /** The same connection, acting for one of the tenant's users. It is closed with this one. */
  forUser(user: string): Fumehood {
    // An absent user must not quietly become the tenant itself.
    const dispatch: Dispatch = (operation, input, options) =>
      this.link.dispatch(operation, input, { ...options, user: user ?? "" });
    return new Fumehood(
      { dispatch, identity: { ...this.identity, user: user ?? "" }, home: this.home, close: () => this.close() },
      this.lifetime,
    );
  }

  /** Who ran or changed what, and how it ended. Newest first. */
  async audit(page: Input<"audit.list"> = {}): Promise<AuditEntry[]> {
    return (await this.link.dispatch("audit.list", page)).entries;
  }

  usage(): Promise<Output<"usage">> {
    return this.link.dispatch("usage", {});
  }

  /** Destroys the sandboxes that have been unused for this long, and returns them. */
  async prune(options: Input<"prune">): Promise<OwnedSandbox[]> {
    return (await this.link.dispatch("prune", options)).sandboxes;
  }

  /** Ends the calls in flight and destroys the unnamed sandboxes. Named ones keep their files. */
  close(): Promise<void> {
    this.lifetime.abort();
    this.closing ??= this.link.close();
    return this.closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private handleFor({ id, name }: SandboxInfo): Sandbox {
    return new Sandbox(id, name, this.link.dispatch, this.lifetime.signal);
  }
}

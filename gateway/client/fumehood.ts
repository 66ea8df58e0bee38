import { setMaxListeners } from "node:events";
import type { SecretInfo } from "../protocol/operations/secrets.js";
import type { AuditEntry, OwnedSandbox, TokenInfo } from "../protocol/operations/upkeep.js";
import type { Dispatch, Input, Output } from "../protocol/operations.js";
import type { SandboxInfo, SandboxOptions as Spec } from "../protocol/schemas.js";
import type { Database } from "../storage/database.js";
import { Memory } from "./memory.js";
import type { ConnectOptions } from "./remote/session.js";
import { Sandbox } from "./sandbox.js";

/** Whom a hood acts as. The user is null for a tenant's service, and for an embedded hood. */
export type Identity = Output<"identity">;

export interface SandboxOptions extends Spec {
  /** Told how the pull of a missing image goes. */
  onProgress?: (line: string) => void;
}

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
  /** The user's, or with no user the tenant's. Sandboxes see a placeholder, in the variable of that name. */
  readonly secrets = {
    set: (name: string, value: string, options: { hosts: string[] }): Promise<SecretInfo> =>
      this.link.dispatch("secret.set", { ...options, name, value }),
    list: async (): Promise<SecretInfo[]> => (await this.link.dispatch("secret.list", {})).secrets,
    remove: async (name: string): Promise<void> => void (await this.link.dispatch("secret.remove", { name })),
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

  /** Calls any operation of the table by its name. */
  get dispatch(): Dispatch {
    return this.link.dispatch;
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
    const { onProgress, ...input } = { ...(typeof first === "object" ? first : { ...second, name: first }) };
    let unfinished = "";
    const sink = (bytes: Buffer): void => {
      const lines = (unfinished + bytes).split("\n");
      unfinished = lines.pop() as string;
      for (const line of lines) onProgress?.(line);
    };
    return this.handleFor(await this.link.dispatch("sandbox.open", input, { sink: onProgress && sink }));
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

  private handleFor({ id, name, workdir }: SandboxInfo): Sandbox {
    return new Sandbox(id, name, workdir, this.link.dispatch, this.lifetime.signal);
  }
}

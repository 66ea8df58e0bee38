import type { Dispatch } from "../protocol/operations.js";
import type { SandboxOptions } from "../protocol/schemas.js";
import { Sandbox } from "./sandbox.js";

/** A way to a gateway, wherever it runs. */
export interface Link {
  dispatch: Dispatch;
  close(): Promise<void>;
}

export class Fumehood implements AsyncDisposable {
  private closing?: Promise<void>;

  constructor(private readonly link: Link) {}

  get closed(): boolean {
    return this.closing !== undefined;
  }

  /**
   * Gets the sandbox of this name, or creates it. With no name it is new, and lasts only until `close()`.
   * Options given for an existing sandbox replace its own; `fresh` destroys it first.
   */
  sandbox(options?: SandboxOptions): Promise<Sandbox>;
  sandbox(name: string | undefined, options?: SandboxOptions): Promise<Sandbox>;
  async sandbox(first?: string | SandboxOptions, second?: SandboxOptions): Promise<Sandbox> {
    const input = typeof first === "object" ? first : { ...second, name: first };
    const { id, name } = await this.link.dispatch("sandbox.open", input);
    return new Sandbox(id, name, this.link.dispatch);
  }

  /** Destroys the unnamed sandboxes. Named ones lose their containers and keep their files. */
  close(): Promise<void> {
    this.closing ??= this.link.close();
    return this.closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

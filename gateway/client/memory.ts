import type { Dispatch, Output } from "../protocol/operations.js";
import { toBytes } from "./content.js";

/** The files that the hosted agent keeps across threads. A relative path is under /memories/. */
export class Memory {
  constructor(private readonly dispatch: Dispatch) {}

  async list(path?: string): Promise<Output<"memory.list">["files"]> {
    return (await this.dispatch("memory.list", { path })).files;
  }

  async read(path: string): Promise<{ bytes: Buffer; version: string }> {
    const { content, version } = await this.dispatch("memory.read", { path });
    return { bytes: Buffer.from(content, "base64"), version };
  }

  /** With `ifVersion` it fails as `file_changed` unless the file is still as it was read, or for null still absent. */
  async write(
    path: string,
    content: string | Uint8Array,
    { ifVersion }: { ifVersion?: string | null } = {},
  ): Promise<void> {
    await this.dispatch("memory.write", { path, content: Buffer.from(toBytes(content)).toString("base64"), ifVersion });
  }

  async remove(path: string): Promise<void> {
    await this.dispatch("memory.remove", { path });
  }
}

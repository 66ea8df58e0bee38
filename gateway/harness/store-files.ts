import { isUtf8 } from "node:buffer";
import type { BaseStore, Item } from "@langchain/langgraph-checkpoint";
import {
  type EditResult,
  type FileDownloadResponse,
  type FileUploadResponse,
  StoreBackend,
  type WriteResult,
} from "deepagents";
import { binaryTypeOf } from "../backend/file-types.js";
import { currentConfig, idempotencyKey } from "../backend/run-config.js";
import type { SqlStore } from "../persistence/store.js";
import { BOUNDS, MIB } from "../protocol/bounds.js";
import { FumehoodError } from "../protocol/errors.js";
import { Turns } from "../protocol/waiting.js";

type Value = Item["value"];
/** Enough for every call that a crash could have caught between its change and its checkpoint. */
const REMEMBERED_CALLS = 32;
const turns = new Turns();

/** A StoreBackend in which no concurrent edit is lost, no resumed one lands twice, and every byte survives. */
export class StoreFiles extends StoreBackend {
  constructor(
    private readonly items: BaseStore | SqlStore,
    private readonly namespaceNow: () => string[],
  ) {
    super({ store: items, namespace: namespaceNow });
  }

  override write(path: string, content: string): Promise<WriteResult> {
    return this.once(path, ["write", content], (files) => files.write(path, content));
  }

  override edit(path: string, oldText: string, newText: string, replaceAll = false): Promise<EditResult> {
    return this.once(path, ["edit", oldText, newText, replaceAll], (files, content) => {
      const isCrlf = typeof content === "string" && content.includes("\r\n") && !/(?<!\r)\n/.test(content);
      const spelled = (text: string): string => (isCrlf ? text.replace(/\r?\n/g, "\r\n") : text);
      return files.edit(path, spelled(oldText), spelled(newText), replaceAll);
    });
  }

  /** Unlike StoreBackend's, a failure of the store is thrown, and does not pass for a missing file. */
  override downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const download = async (path: string): Promise<FileDownloadResponse> => {
      const content = bytesOf(await this.items.get(this.namespaceNow(), path));
      return { path, content, error: content ? null : "file_not_found" };
    };
    return Promise.all(paths.map(download));
  }

  override async uploadFiles(files: Array<[string, Uint8Array]>): Promise<FileUploadResponse[]> {
    for (const [path, bytes] of files) await this.replace(path, bytes);
    return files.map(([path]) => ({ path, error: null }));
  }

  /** `check` may throw to refuse, having seen what would be replaced. */
  replace(path: string, bytes: Uint8Array, check?: (current: Uint8Array | null) => void): Promise<void> {
    const mimeType = binaryTypeOf(path) ?? (isUtf8(bytes) ? "text/plain" : "application/octet-stream");
    const content = mimeType === "text/plain" ? Buffer.from(bytes).toString() : bytes;
    return this.update(path, async (item) => {
      check?.(bytesOf(item));
      const now = new Date().toISOString();
      return { ...item?.value, content, mimeType, created_at: item?.value.created_at ?? now, modified_at: now };
    });
  }

  /** Lets a stock StoreBackend make the change on the one item, and stores the call's key in the same step. */
  private async once<Result extends WriteResult>(
    path: string,
    input: unknown[],
    change: (files: StoreBackend, content: unknown) => Promise<Result>,
  ): Promise<Result> {
    const key = idempotencyKey(currentConfig(), "store", [path, ...input]);
    let result!: Result;
    await this.update(path, async (item) => {
      const calls: Array<[string, Result]> = item?.value.calls ?? [];
      const earlier = calls.find(([known]) => known === key)?.[1];
      let changed: Value | undefined;
      const put = async (_namespace: string[], _key: string, value: Value): Promise<void> => {
        changed = value;
      };
      const store = { get: async () => item, put } as unknown as BaseStore;
      result = earlier ?? (await change(new StoreBackend({ store, namespace: ["one"] }), item?.value.content));
      return changed && { ...changed, calls: key ? [...calls, [key, result]].slice(-REMEMBERED_CALLS) : calls };
    });
    return result;
  }

  /** Any store is safe within this process, and ours across processes too. */
  private update(path: string, given: (item: Item | null) => Promise<Value | undefined>): Promise<void> {
    const { items } = this;
    const namespace = this.namespaceNow();
    const change: typeof given = async (item) => {
      const value = await given(item);
      if (!value || Buffer.byteLength(value.content) <= BOUNDS.storedFileBytes) return value;
      const reason = `A file outside the sandbox is limited to ${BOUNDS.storedFileBytes / MIB} MiB.`;
      throw new FumehoodError("too_large", reason, { hint: "Keep large files in the workspace." });
    };
    return turns.take(JSON.stringify([namespace, path]), async () => {
      if ("update" in items) return items.update(namespace, path, change);
      const value = await change(await items.get(namespace, path));
      if (value) await items.put(namespace, path, value);
    });
  }
}

function bytesOf(item: Item | null): Uint8Array | null {
  if (!item) return null;
  const { content } = item.value;
  return content instanceof Uint8Array ? content : Buffer.from([content].flat().join("\n"));
}

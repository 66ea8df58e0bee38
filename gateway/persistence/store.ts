import { isDeepStrictEqual } from "node:util";
import {
  BaseStore,
  type Item,
  type ListNamespacesOperation,
  type Operation,
  type OperationResults,
  type SearchOperation,
  validateNamespace,
} from "@langchain/langgraph-checkpoint";
import type { Database } from "../storage/database.js";
import { type StoreRow, StoreTable } from "../storage/store-table.js";
import { type DatabaseOptions, lazyDatabase } from "./database.js";

type Value = Item["value"];
const PAGE = 500;

/** LangGraph's long-term memory, in SQLite or PostgreSQL. Values are JSON and bytes. It has no semantic search. */
export class SqlStore extends BaseStore {
  private readonly database: Database;
  private readonly table: StoreTable;

  constructor(options: DatabaseOptions | Database = {}) {
    super();
    this.database = lazyDatabase(options);
    this.table = new StoreTable(this.database);
  }

  async batch<Operations extends Operation[]>(operations: Operations): Promise<OperationResults<Operations>> {
    const results: unknown[] = [];
    for (const operation of operations) results.push(await this.run(operation));
    return results as OperationResults<Operations>;
  }

  /** Stores what `change` makes of the item, if anything. If another process gets in between, it is called again. */
  async update(
    namespace: string[],
    key: string,
    change: (item: Item | null) => Promise<Value | undefined>,
  ): Promise<void> {
    validateNamespace(namespace);
    for (;;) {
      const row = await this.table.get(namespace, key);
      const value = await change(row ? toItem(row) : null);
      if (!value || (await this.table.put(namespace, key, encode(value), row?.value ?? null))) return;
    }
  }

  close(): Promise<void> {
    return this.database.close();
  }

  private async run(operation: Operation): Promise<unknown> {
    if ("namespacePrefix" in operation) return this.find(operation);
    if (!("key" in operation)) return this.findNamespaces(operation);
    const { namespace, key } = operation;
    if (!("value" in operation)) return this.table.get(namespace, key).then((row) => (row ? toItem(row) : null));
    if (operation.value === null) await this.table.delete(namespace, key);
    else await this.table.put(namespace, key, encode(operation.value));
  }

  private async find({ namespacePrefix, filter, limit = 10, offset = 0 }: SearchOperation): Promise<Item[]> {
    if (!filter) return (await this.table.list(namespacePrefix, limit, offset)).map(toItem);
    const isWanted = ({ value }: Item): boolean =>
      Object.entries(filter).every(([field, test]) => passes(value[field], test));
    const found: Item[] = [];
    for (let read = 0; found.length < offset + limit; read += PAGE) {
      const rows = await this.table.list(namespacePrefix, PAGE, read);
      found.push(...rows.map(toItem).filter(isWanted));
      if (rows.length < PAGE) break;
    }
    return found.slice(offset, offset + limit);
  }

  private async findNamespaces({
    matchConditions = [],
    maxDepth,
    limit,
    offset,
  }: ListNamespacesOperation): Promise<string[][]> {
    const matches = (namespace: string[]): boolean =>
      matchConditions.every(({ matchType, path }) => {
        const start = matchType === "prefix" ? 0 : namespace.length - path.length;
        return (
          path.length <= namespace.length && path.every((label, at) => [namespace[start + at], "*"].includes(label))
        );
      });
    const cut = (await this.table.namespaces()).filter(matches).map((namespace) => namespace.slice(0, maxDepth));
    return cut.filter((namespace, at) => !isDeepStrictEqual(namespace, cut[at - 1])).slice(offset, offset + limit);
  }
}

const OPERATORS: Record<string, (value: unknown, operand: never) => boolean> = {
  $eq: (value, operand) => isDeepStrictEqual(value, operand),
  $ne: (value, operand) => !isDeepStrictEqual(value, operand),
  $gt: (value, operand) => Number(value) > Number(operand),
  $gte: (value, operand) => Number(value) >= Number(operand),
  $lt: (value, operand) => Number(value) < Number(operand),
  $lte: (value, operand) => Number(value) <= Number(operand),
  $in: (value, operand: unknown[]) => operand.includes(value),
  $nin: (value, operand: unknown[]) => !operand.includes(value),
};

function passes(value: unknown, test: unknown): boolean {
  const entries = typeof test === "object" && test ? Object.entries(test) : [];
  if (entries.length === 0 || !entries.every(([name]) => Object.hasOwn(OPERATORS, name)))
    return isDeepStrictEqual(value, test);
  return entries.every(([name, operand]) => OPERATORS[name]?.(value, operand as never));
}

// Bytes become text that starts with a mark. Text that starts with the mark itself gets a second one.
const MARK = "\u0001";

function encode(value: Value): string {
  return JSON.stringify(value, function (this: Value, field, given) {
    const raw = this[field];
    if (raw instanceof Uint8Array) return MARK + Buffer.from(raw.buffer, raw.byteOffset, raw.length).toString("base64");
    return typeof given === "string" && given.startsWith(MARK) ? MARK + given : given;
  });
}

function toItem({ value, createdAt, updatedAt, ...place }: StoreRow): Item {
  const revive = (_: string, given: unknown): unknown => {
    if (typeof given !== "string" || !given.startsWith(MARK)) return given;
    return given[1] === MARK ? given.slice(1) : new Uint8Array(Buffer.from(given.slice(1), "base64"));
  };
  return { ...place, value: JSON.parse(value, revive), createdAt: new Date(createdAt), updatedAt: new Date(updatedAt) };
}

import { closeSync, mkdirSync, openSync, readdirSync, readSync, rmSync, statSync, writeFileSync } from "node:fs";
import { BOUNDS, MIB } from "../../gateway/protocol/bounds.js";
import { HOME } from "../../gateway/protocol/paths.js";
import type { Limits } from "../../gateway/protocol/schemas.js";
import { openRegular } from "../../gateway/protocol/tree/contents.js";

/** In the home folder, so that a log outlives its container. Each is a few files named `id.offset`. */
const FOLDER = `${HOME}/.fumehood/logs`;
const SEGMENTS = 5;
const MAX_ENDED_FILES = 200;

const segmentBytes = ({ diskMb }: Limits): number => Math.min(32, diskMb / 64) * MIB;

interface Segment {
  id: string;
  path: string;
  start: number;
  size: number;
  modifiedAt: number;
}

/** The box's own commands may have changed or removed any of them. */
function segmentsOf(id = ""): Segment[] {
  try {
    return readdirSync(FOLDER)
      .filter((name) => name.startsWith(id) && /^\w+\.\d+$/.test(name))
      .map((name) => {
        const [path, [id = "", start]] = [`${FOLDER}/${name}`, name.split(".")];
        const { size, mtimeMs } = statSync(path);
        return { id, path, start: Number(start), size, modifiedAt: mtimeMs };
      })
      .sort((a, b) => a.start - b.start);
  } catch {
    return [];
  }
}

/** Writes one process's log, and drops its oldest part as it grows. */
export class LogWriter {
  size = 0;
  private segment?: { descriptor: number; start: number };

  constructor(
    private readonly id: string,
    private readonly limits: Limits,
  ) {}

  append(bytes: Buffer): void {
    try {
      if (this.segment && this.size - this.segment.start >= segmentBytes(this.limits)) this.close();
      this.segment ??= this.open();
      writeFileSync(this.segment.descriptor, bytes);
    } catch {
      // A disk that is full must not end the executor. Readers see the gap in the offsets.
      this.close();
    }
    this.size += bytes.length;
  }

  close(): void {
    if (this.segment) closeSync(this.segment.descriptor);
    this.segment = undefined;
  }

  private open(): { descriptor: number; start: number } {
    mkdirSync(FOLDER, { recursive: true });
    for (const { path } of segmentsOf(this.id).slice(0, 1 - SEGMENTS)) rmSync(path);
    return { descriptor: openSync(`${FOLDER}/${this.id}.${this.size}`, "wx"), start: this.size };
  }
}

/** One page, from `offset` or from the next byte that is kept. `written` is the log's size, if its writer is there. */
export function readLog(id: string, offset: number, written?: number): { bytes: Buffer; offset: number; size: number } {
  const segments = segmentsOf(id);
  const size = written ?? Math.max(0, ...segments.map(({ start, size }) => start + size));
  const segment = segments.find(({ start, size }) => start + size > offset);
  if (!segment) return { bytes: Buffer.alloc(0), offset: Math.max(offset, size), size };

  const position = Math.max(0, offset - segment.start);
  const bytes = Buffer.allocUnsafe(Math.min(BOUNDS.logPageBytes, segment.size - position));
  const { descriptor } = openRegular(segment.path);
  try {
    const length = readSync(descriptor, bytes, { position });
    return { bytes: bytes.subarray(0, length), offset: segment.start + position, size };
  } finally {
    closeSync(descriptor);
  }
}

/** The logs of all ended processes together get as much room as one running process. The newest stay. */
export function pruneLogs(isRunning: (id: string) => boolean, limits: Limits): void {
  const ended = segmentsOf().filter(({ id }) => !isRunning(id));
  let room = (SEGMENTS + 1) * segmentBytes(limits);
  for (const [index, { path, size }] of ended.sort((a, b) => b.modifiedAt - a.modifiedAt).entries()) {
    room -= size;
    if (room < 0 || index >= MAX_ENDED_FILES) rmSync(path, { force: true, recursive: true });
  }
}

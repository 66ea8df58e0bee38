import { createHistogram, type RecordableHistogram } from "node:perf_hooks";
import type { Latency, Period } from "../protocol/operations/stats.js";
import type { OperationName } from "../protocol/operations.js";

export const PERIOD_MS = 5000;
const KEPT_PERIODS = 3_600_000 / PERIOD_MS;
const SAMPLE_MS = 500;

type Levels = Pick<Period, "containers" | "pooled" | "queued">;

function latencyOf(micros: RecordableHistogram): Latency {
  const at = (percentile: number): number | null => (micros.count > 0 ? micros.percentile(percentile) / 1000 : null);
  return { count: micros.count, p50Ms: at(50), p95Ms: at(95) };
}

/** The last hour, for the console's charts. It is kept in memory, and starts over with the gateway. */
export class History {
  private readonly ended: Period[] = [];
  private readonly commands = createHistogram();
  private readonly fileCalls = createHistogram();
  private peaks: Levels = { containers: 0, pooled: 0, queued: 0 };
  private faults = 0;
  private startedAt = Date.now();

  constructor(private readonly levels: () => Levels) {
    setInterval(() => this.sample(), SAMPLE_MS).unref();
  }

  /** Other calls are not timed, since many of them wait on purpose. */
  noteCall(name: OperationName, durationMs: number, isFault: boolean): void {
    const micros = Math.max(1, Math.round(durationMs * 1000));
    if (name === "exec") this.commands.record(micros);
    else if (name.startsWith("files.")) this.fileCalls.record(micros);
    if (isFault) this.faults++;
  }

  /** The last one is still under way. */
  periods(): Period[] {
    this.sample();
    return [...this.ended, this.current()];
  }

  private current(): Period {
    const { startedAt, peaks, faults } = this;
    return { startedAt, ...peaks, faults, commands: latencyOf(this.commands), fileCalls: latencyOf(this.fileCalls) };
  }

  private sample(): void {
    const levels = this.levels();
    if (Date.now() - this.startedAt >= PERIOD_MS) this.startPeriod(levels);
    for (const name of ["containers", "pooled", "queued"] as const) {
      this.peaks[name] = Math.max(this.peaks[name], levels[name]);
    }
  }

  private startPeriod(levels: Levels): void {
    if (this.ended.push(this.current()) > KEPT_PERIODS) this.ended.shift();
    this.commands.reset();
    this.fileCalls.reset();
    this.peaks = levels;
    this.faults = 0;
    this.startedAt += Math.floor((Date.now() - this.startedAt) / PERIOD_MS) * PERIOD_MS;
  }
}

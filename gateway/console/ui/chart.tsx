import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import UPlot from "uplot";

/** A canvas cannot follow the theme's variables, so these are chosen to show on light and on dark. */
export const COLOURS = { teal: "#14a394", violet: "#8b6cf0", amber: "#d9860b", red: "#e5484d" };
const AXIS = { stroke: "#7d8793", font: "11px Inter, sans-serif", ticks: { show: false } };
const HEIGHT_PX = 170;
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

export interface Series {
  label: string;
  colour: string;
  /** Null where there is nothing to measure. */
  values: Array<number | null>;
}

interface Props {
  title: string;
  times: number[];
  /** How far back from the last time it reaches, once it has that much. */
  spanMs: number;
  series: Series[];
  format(value: number): string;
  /** The smallest step of its axis. */
  unit?: number;
  /** For counts, which hold until they change. */
  isStepped?: boolean;
}

function optionsOf({ series, format, unit = 1, isStepped }: Props, onPoint: (index?: number) => void): UPlot.Options {
  const incrs = Array.from({ length: 9 }, (_, power) => [1, 2, 5].map((step) => step * unit * 10 ** power)).flat();
  const asClock = (_: UPlot, times: number[]): string[] => times.map((time) => clock.format(time));
  return {
    ...{ width: 0, height: HEIGHT_PX, ms: 1, padding: [10, 24, 0, 0], legend: { show: false } },
    cursor: { y: false, drag: { x: false } },
    scales: { y: { range: (_, __, max) => [0, Math.max(max * 1.15, 2 * unit)] } },
    axes: [
      { ...AXIS, size: 26, space: 64, grid: { show: false }, values: asClock },
      { ...AXIS, size: 56, incrs, grid: { stroke: "#7d879326", width: 1 }, values: (_, ticks) => ticks.map(format) },
    ],
    series: [
      {},
      ...series.map(({ colour }) => ({
        ...{ stroke: colour, fill: `${colour}1a`, width: 1.75 },
        paths: isStepped ? UPlot.paths.stepped?.({ align: 1 }) : undefined,
        // A value between two gaps has no line to show it.
        points: { show: false, size: 5, fill: colour, filter: loneValues },
      })),
    ],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
  };
}

function loneValues({ data }: UPlot, series: number): number[] {
  const has = (index: number): boolean => typeof data[series]?.[index] === "number";
  return Array.from(data[0], (_, index) => index).filter((index) => has(index) && !has(index - 1) && !has(index + 1));
}

/** Its legend has the values under the pointer, or else the latest. */
export function Chart(props: Props): VNode {
  const { title, times, spanMs, series, format } = props;
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<UPlot>(null);
  const [pointed, setPointed] = useState<number>();

  useLayoutEffect(() => {
    const element = frame.current as HTMLElement;
    const made = new UPlot({ ...optionsOf(props, setPointed), width: element.clientWidth }, undefined, element);
    const resizing = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT_PX }));
    resizing.observe(element);
    plot.current = made;
    return () => {
      resizing.disconnect();
      made.destroy();
    };
  }, []);
  useLayoutEffect(() => {
    const max = times.at(-1) ?? Date.now();
    plot.current?.setData([times, ...series.map(({ values }) => values)], false);
    plot.current?.setScale("x", { min: Math.max(max - spanMs, Math.min(times[0] ?? max, max - spanMs / 4)), max });
  }, [times, spanMs]);

  return (
    <figure class="card chart" aria-label={title}>
      <figcaption>
        <h2>{title}</h2>
        {series.map(({ label, colour, values }) => {
          const value = pointed === undefined ? values.findLast((one) => one !== null) : values[pointed];
          return (
            <span key={label} class="legend">
              <i style={{ background: colour }} />
              {label} <b>{typeof value === "number" ? format(value) : "–"}</b>
            </span>
          );
        })}
      </figcaption>
      <div ref={frame} />
    </figure>
  );
}

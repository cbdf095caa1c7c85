// The four charts.

import { Chart, linear, logarithmic } from "./chart.js";
import { find } from "./dom.js";
import { compact, latency, percent, rate } from "./format.js";
import { SOURCES } from "./parts.js";

/** @import { History } from "./types.js" */

const NAMED = SOURCES.filter(([source]) => ["memory", "disk", "redis", "bloom", "origin"].includes(source));
const OTHERS = SOURCES.filter((source) => !NAMED.includes(source));

const charts = [
  new Chart({
    title: "Requests by source",
    lines: ({ sources }) => [
      ...NAMED.filter(([hue]) => hue !== "disk" || sources.disk.some(Boolean)).map(([hue, name]) => ({ hue, name, values: sources[hue] })),
      {
        hue: "other",
        name: "Other",
        values: sources.memory.map((_, slot) => OTHERS.reduce((sum, [source]) => sum + sources[source][slot], 0)),
      },
    ],
    scale: linear,
    fill: "stack",
    value: rate,
    mark: compact,
  }),
  new Chart({
    title: "Hit ratio",
    lines: (history) => [{ hue: "hit_ratio", name: "Answered in the origin’s place", values: history.hit_ratio }],
    scale: () => linear([1]),
    fill: "shade",
    value: percent,
    mark: (share) => `${Number(share) * 100}%`,
  }),
  new Chart({
    title: "Latency",
    lines: (history) => [
      { hue: "p50", name: "Median", values: history.p50 },
      { hue: "p99", name: "99th percentile", values: history.p99 },
    ],
    scale: logarithmic,
    value: latency,
    mark: latency,
  }),
  new Chart({
    title: "Errors and limits",
    lines: (history) => [
      { hue: "error", name: "5xx errors", values: history.server_errors },
      { hue: "limited", name: "Limited", values: history.sources.limited },
    ],
    scale: linear,
    fill: "shade",
    value: rate,
    mark: compact,
  }),
];
find("#charts").append(...charts.map((chart) => chart.element));

/** @param {History} history */
export function showCharts(history) {
  for (const chart of charts) chart.show(history);
}

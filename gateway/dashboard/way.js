// A flow (Sankey) diagram of which level serves the requests: memory, disk, Redis, a guard, the origin and what is behind it.

import { find, html, show, svg } from "./dom.js";
import { bytes, count, latency, percent, rate } from "./format.js";
import { SOURCES, bar, numbers, share } from "./parts.js";

/** @import { Counter, Source, Stats } from "./types.js" */

/**
 * @typedef {object} Level
 * @property {string} hue
 * @property {string} name
 * @property {Counter} counter
 * @property {number} [share] of all requests. An upstream's lookups have none, since a request may make any number
 * @property {string} [absent] why it has no figures
 */

const HEIGHT = 150;
const TOP = 24;
const DEPTH = 84;
const MIN_WIDTH = 2;
const GAP = 2;
const BEND = 16;

/** @param {Stats} stats */
export function showWay(stats) {
  const { traffic } = stats;
  const levels = levelsOf(stats);
  const isIdle = traffic.requests.rate === 0;
  const last = `the last ${stats.window_seconds} seconds`;
  const [claim, period] = traffic.requests.total
    ? ["of requests never reached the origin", isIdle ? `Since the start, as none came in ${last}` : `Over ${last}`]
    : ["Waiting for the first request", "Its way through the levels will show below"];
  const spared = html(
    "div",
    { class: "spared" },
    traffic.requests.total > 0 && html("strong", { id: "spared" }, percent(1 - share(traffic, "origin", "error"))),
    html("div", {}, html("h2", {}, claim), hint(period)),
  );
  show(
    "#headline",
    spared,
    numbers([
      ["Requests", rate(traffic.requests.rate)],
      ["Sent", `${bytes(traffic.bytes.rate)}/s`],
      ["Median", latency(traffic.p50)],
      ["99th percentile", latency(traffic.p99)],
      ["5xx errors", rate(traffic.server_errors.rate)],
    ]),
  );
  show("#levels", ...levels.map(card));

  const others = SOURCES.filter(([source]) => source !== "disk" && !levels.some(({ hue }) => hue === source));
  show(
    "#others",
    ...others.map(([source, name]) =>
      html(
        "p",
        { class: `swatch ${source}` },
        `${name} `,
        html("b", {}, percent(share(traffic, source))),
        html("span", { class: "hint" }, " ", total(traffic.sources[source])),
      ),
    ),
  );

  const river = find("#river", SVGSVGElement);
  river.classList.toggle("idle", isIdle);
  show(river, ...streams(levels, river.clientWidth / levels.length));
}

/** @type {(stats: Stats) => Level[]} */
function levelsOf({ traffic, offers, memory, disk, guards, nodes }) {
  /** @type {(source: Source, name: string, absent?: string | false) => Level} */
  const level = (source, name, absent) => {
    const counter = traffic.sources[source];
    return { hue: source, name, counter, share: share(traffic, source), absent: (!counter.total && absent) || undefined };
  };
  const caches = offers.flatMap(({ cache }) => cache ?? []);
  /** @type {(hue: string, name: string, kind: "hits" | "misses") => Level} */
  const behind = (hue, name, kind) => {
    const sum = (/** @type {keyof Counter} */ measure) => caches.reduce((all, cache) => all + cache[kind][measure], 0);
    const absent = caches.length ? (caches.some((cache) => cache.lacks_rates) ? "measuring" : undefined) : "not reported";
    return { hue, name, counter: { total: sum("total"), rate: sum("rate") }, absent };
  };
  return [
    level("memory", "Memory", memory.capacity === 0 && "turned off"),
    ...(disk ? [level("disk", "Disk")] : []),
    level("redis", "Redis", nodes.every((node) => node.state === "alone") && "not configured"),
    level("bloom", "Guard", Object.keys(guards).length === 0 && "not configured"),
    level("origin", "Origin"),
    behind("backend", "Backend cache", "hits"),
    behind("database", "Database", "misses"),
  ];
}

/** @type {(...children: (Node | string)[]) => Element} */
const hint = (...children) => html("p", { class: "hint" }, ...children);

/** @type {(counter: Counter) => Element} */
const total = (counter) => html("span", {}, html("span", { class: "total" }, count(counter.total)), " in all");

/** @type {(level: Level) => Element} */
function card({ hue, name, counter, share, absent }) {
  if (absent) {
    return html("li", { class: `${hue} absent` }, html("h3", {}, name), html("p", { class: "share" }, "–"), hint(absent));
  }
  if (share === undefined) {
    const figure = html("p", { class: "share" }, rate(counter.rate));
    return html("li", { class: hue }, html("h3", {}, name), figure, html("p", {}, "lookups"), hint(total(counter)));
  }
  return html(
    "li",
    { class: hue },
    html("h3", {}, name),
    html("p", { class: "share" }, percent(share)),
    html("p", {}, rate(counter.rate)),
    hint(total(counter)),
    bar(percent(share), [[hue, share]]),
  );
}

/**
 * Draws one band for each level, with a width in proportion to its share. The bands are stacked, and the lowest bends
 * down to its level first.
 * @type {(levels: Level[], columnWidth: number) => Element[]}
 */
function streams(levels, columnWidth) {
  const middle = (/** @type {number} */ index) => (index + 0.5) * columnWidth;
  const depth = (/** @type {Level} */ { share = 0 }) => (share > 0 ? Math.max(share * DEPTH, MIN_WIDTH) : 0);
  /** @type {(hue: string, from: number, top: number, width: number, to: number) => Element} */
  const stream = (hue, from, top, width, to) => {
    const [y, radius] = [top + width / 2, Math.min(width / 2 + BEND, columnWidth / 2)];
    const d = `M${from} ${y}H${to - radius}A${radius} ${radius} 0 0 1 ${to} ${y + radius}V${HEIGHT}`;
    return svg("path", { class: hue, d, "stroke-width": width });
  };

  const origin = levels.findIndex(({ hue }) => hue === "origin");
  const wall = origin * columnWidth;
  const beds = levels.map((_, index) => stream("bed", 6, TOP, MIN_WIDTH, middle(index)));
  const flowing = [];
  let top = TOP;
  for (let index = origin; index >= 0; index--) {
    const width = depth(levels[index]);
    flowing.push(stream(`stream ${levels[index].hue}`, 6, top, width, middle(index)));
    top += width && width + GAP;
  }
  return [
    ...beds.map((bed, index) => (depth(levels[index]) > 0 ? svg("g") : bed)),
    svg("line", { class: "wall", x1: wall, x2: wall, y1: 2, y2: HEIGHT }),
    svg("text", { x: wall - 10, y: 13, "text-anchor": "end" }, "Gateway"),
    svg("text", { x: wall + 10, y: 13 }, "Upstream"),
    ...flowing,
  ];
}

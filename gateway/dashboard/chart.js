// A chart of the history. The pointer or the arrow keys select a time slot, and the legend shows its values.

import { html, show, svg } from "./dom.js";
import { clock } from "./format.js";

/** @import { Format } from "./format.js" */
/** @import { Column, History } from "./types.js" */

/** @typedef {{hue: string, name: string, values: Column}} Line */
/** @typedef {{marks: number[], place: (value: number) => number}} Scale `place` maps a value to 0 (bottom) to 1 (top). */

/**
 * @typedef {object} Kind
 * @property {string} title
 * @property {(history: History) => Line[]} lines
 * @property {(values: number[]) => Scale} scale
 * @property {Format} value
 * @property {Format} mark
 * @property {"stack" | "shade"} [fill]
 */

const [LEFT, TOP, BOTTOM, HEIGHT] = [48, 10, 128, 150];
const TIME_MARK_MS = 180_000;

/** From zero to a round number. @type {Kind["scale"]} */
export function linear(values) {
  const half = Math.max(...values, 1) / 2;
  const unit = 10 ** Math.floor(Math.log10(half));
  const step = unit * ([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8].find((factor) => factor * unit >= half) ?? 10);
  return { marks: [0, step, 2 * step], place: (value) => value / (2 * step) };
}

/** Whole powers of ten, for latencies, which run from microseconds to seconds. @type {Kind["scale"]} */
export function logarithmic(values) {
  const powers = (values.length ? values : [1e-5, 1e-2]).map((value) => Math.log10(Math.max(value, 1e-6)));
  const low = Math.floor(Math.min(...powers));
  const high = Math.max(Math.ceil(Math.max(...powers)), low + 2);
  const all = Array.from({ length: high - low + 1 }, (_, index) => 10 ** (high - index));
  const marks = all.filter((_, index) => all.length <= 5 || index % 2 === 0);
  return { marks, place: (value) => Math.max(Math.log10(value) - low, 0) / (high - low) };
}

export class Chart {
  #kind;
  #heading = html("h2");
  #legend = html("div", { class: "legend" });
  #plot;
  /** @type {History | undefined} */
  #history;
  /** The selected time slot. @type {number | null} */
  #cursor = null;

  /** @param {Kind} kind */
  constructor(kind) {
    this.#kind = kind;
    const label = `${kind.title} over the last 15 minutes. The arrow keys pick a moment.`;
    const plot = /** @type {SVGSVGElement} */ (svg("svg", { class: "plot", tabindex: 0, role: "img", "aria-label": label }));
    this.#plot = plot;
    this.element = html("section", { class: "card chart" }, this.#heading, this.#legend, plot);

    plot.addEventListener("pointermove", ({ clientX }) => {
      const { left, width } = plot.getBoundingClientRect();
      this.#pick(Math.round(((clientX - left - LEFT) / (width - LEFT)) * this.#lastSlot));
    });
    plot.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      this.#pick((this.#cursor ?? this.#lastSlot) + step * (event.shiftKey ? 12 : 1));
    });
    for (const name of ["pointerleave", "blur"]) plot.addEventListener(name, () => this.#pick(null));
  }

  get #lastSlot() {
    return (this.#history?.p50.length ?? 1) - 1;
  }

  /** @param {number | null} slot */
  #pick(slot) {
    this.#cursor = slot === null ? null : Math.min(Math.max(slot, 0), this.#lastSlot);
    if (this.#history) this.show(this.#history);
  }

  /** @param {History} history */
  show(history) {
    this.#history = history;
    const { title, fill, value, mark } = this.#kind;
    const [lines, last, width] = [this.#kind.lines(history), this.#lastSlot, this.#plot.clientWidth];
    const heights = fill === "stack" ? stacked(lines) : lines;
    const scale = this.#kind.scale(heights.flatMap(({ values }) => values.filter((height) => height !== null)));
    const x = (/** @type {number} */ slot) => +(LEFT + (slot / last) * (width - LEFT - 1)).toFixed(1);
    const y = (/** @type {number} */ height) => +(BOTTOM - scale.place(height) * (BOTTOM - TOP)).toFixed(1);

    const shapes = scale.marks.flatMap((height) => [
      svg("line", { class: "grid", x1: LEFT, x2: width, y1: y(height), y2: y(height) }),
      svg("text", { x: LEFT - 8, y: y(height) + 4, "text-anchor": "end" }, mark(height)),
    ]);
    const every = width < 420 ? TIME_MARK_MS * (5 / 3) : TIME_MARK_MS;
    for (let time = history.end_ms - (history.end_ms % every); ; time -= every) {
      const at = x(last - (history.end_ms - time) / history.step_ms);
      if (!(at >= LEFT && width > LEFT + 1)) break;
      if (at < width - 16) shapes.push(svg("text", { x: at, y: HEIGHT - 4, "text-anchor": "middle" }, clock(time).slice(0, 5)));
    }
    // The top of a stack is drawn first, and each lower layer covers its share of it.
    for (const { hue, values } of heights.toReversed()) {
      const runs = segments(values).map((run) => run.map(([slot, height]) => [x(slot), y(height)]));
      const areas = runs.map((run) => `M${run[0][0]},${BOTTOM}L${run.join("L")}V${BOTTOM}Z`).join("");
      const strokes = runs.map((run) => `M${run[0]}L${run.join("L")}`).join("");
      if (fill) shapes.push(svg("path", { class: `area ${hue} ${fill === "shade" ? "faint" : ""}`, d: areas }));
      if (fill !== "stack") shapes.push(svg("path", { class: `line ${hue}`, d: strokes }));
    }

    const slot = this.#cursor ?? last;
    if (this.#cursor !== null) shapes.push(svg("line", { class: "cursor", x1: x(slot), x2: x(slot), y1: TOP, y2: BOTTOM }));
    const when = this.#cursor === null ? "last 15 minutes" : `at ${clock(history.end_ms - (last - slot) * history.step_ms)}`;
    show(this.#plot, ...shapes);
    show(this.#heading, `${title} `, html("small", {}, when));
    show(
      this.#legend,
      ...lines.map(({ hue, name, values }) => html("span", { class: `swatch ${hue}` }, name, html("b", {}, value(values[slot])))),
    );
  }
}

/** Stacks the lines: adds to each the values of those before it. @type {(lines: Line[]) => Line[]} */
function stacked(lines) {
  /** @type {number[]} */
  let below = [];
  return lines.map((line) => {
    below = line.values.map((value, slot) => (value ?? 0) + (below[slot] ?? 0));
    return { ...line, values: below };
  });
}

/** Splits a series at its missing values. @type {(values: Column) => [slot: number, value: number][][]} */
function segments(values) {
  /** @type {[number, number][][]} */
  const runs = [];
  values.forEach((value, slot) => {
    if (value === null) return;
    if (slot === 0 || values[slot - 1] === null) runs.push([]);
    runs[runs.length - 1].push([slot, value]);
  });
  return runs;
}

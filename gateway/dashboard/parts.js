// Components that several sections of the page share.

import { html, svg } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Source, Traffic } from "./types.js" */

/** Every source with its name on the page, in the order in which charts stack them. @type {[Source, string][]} */
export const SOURCES = [
  ["memory", "Memory"],
  ["disk", "Disk"],
  ["redis", "Redis"],
  ["bloom", "Guard"],
  ["collapsed", "Shared a fetch"],
  ["origin", "Origin"],
  ["file", "Static file"],
  ["fixed", "Fixed response"],
  ["limited", "Limited"],
  ["refused", "Refused"],
  ["error", "Upstream failed"],
];

/**
 * The share of recent requests that these sources served, or of all requests if there are no recent ones.
 * NaN if there have been no requests at all.
 * @type {(traffic: Traffic, ...sources: Source[]) => number}
 */
export function share(traffic, ...sources) {
  const measure = traffic.requests.rate > 0 ? "rate" : "total";
  return sources.reduce((sum, source) => sum + traffic.sources[source][measure], 0) / traffic.requests[measure];
}

/** @type {(columns: string[], rows: Child[][], ifEmpty: string) => Element} */
export function table(columns, rows, ifEmpty) {
  if (rows.length === 0) return html("p", { class: "empty" }, ifEmpty);
  const head = html("tr", {}, ...columns.map((name) => html("th", { scope: "col" }, name)));
  const body = rows.map((cells) => html("tr", {}, ...cells.map((cell, index) => html("td", { "data-label": columns[index] ?? "" }, cell))));
  // On a phone, each row of a wide table becomes a block of labelled figures.
  return html("table", { class: columns.length > 3 ? "wide" : "" }, html("thead", {}, head), html("tbody", {}, ...body));
}

/** A stacked bar. @type {(label: string, parts: [hue: string, share: number][]) => Element} */
export function bar(label, parts) {
  let left = 0;
  const pieces = parts.map(([hue, part]) => {
    const width = (part || 0) * 100;
    left += width;
    return svg("rect", { class: hue, x: `${left - width}%`, width: `${width}%`, height: "100%" });
  });
  return svg("svg", { class: "bar", role: "img", "aria-label": label }, svg("title", {}, label), ...pieces);
}

/** @type {(figures: [label: string, value: Child][]) => Element} */
export const numbers = (figures) =>
  html(
    "dl",
    { class: "numbers" },
    ...figures.map(([label, value]) => html("div", {}, html("dt", {}, label), html("dd", {}, value))),
  );

/** @type {(tone: "good" | "warning" | "critical" | "", text: string) => Element} */
export const state = (tone, text) => html("span", { class: `state ${tone}` }, text);

/** @type {(title: Child, hint: string) => Element} */
export const withHint = (title, hint) => html("div", {}, title, hint && html("p", { class: "hint" }, hint));

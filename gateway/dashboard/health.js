// Warnings, and the state of nodes, upstreams, memory, disk, guards, certificates and databases.

import { find, html, show } from "./dom.js";
import { bytes, count, latency, percent, pluralize, rate, span } from "./format.js";
import { bar, numbers, state, table, withHint } from "./parts.js";

/** @import { Child } from "./dom.js" */
/** @import { FleetNode, Stats, UpstreamStats } from "./types.js" */

/** @type {Record<FleetNode["state"], Parameters<typeof state>>} */
const LEASES = {
  leased: ["good", "Held"],
  unleased: ["critical", "Lost"],
  silent: ["critical", "Not reporting"],
  alone: ["", "None needed"],
};
const SEVERITIES = { critical: "Critical", warning: "Warning", advice: "Advice" };
/** In seconds. The gateway warns from the same lag on. */
const MAX_LAG = 5;

/** @param {Stats} stats */
export function showHealth(stats) {
  const { memory, purges } = stats;
  const nodes = stats.scope ? 1 : stats.nodes.filter((node) => node.state !== "silent").length;
  /** @type {(failing: number, well: string, ill: string) => Element} */
  const verdict = (failing, well, ill) => {
    if (failing === 0) return state("good", well);
    return failing < nodes ? state("warning", `${ill} on ${failing} of ${nodes}`) : state("critical", ill);
  };

  /** @type {(warning: Stats["warnings"][number]) => Element} */
  const notice = ({ severity, text, nodes: names }) => {
    const isOfSome = names.length > 0 && names.length < stats.nodes.length;
    const where = isOfSome && html("span", { class: "hint" }, ` (${names.join(", ")})`);
    const words = text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));
    return html("p", { class: `notice ${severity}` }, html("b", {}, `${SEVERITIES[severity]} `), ...words, where);
  };
  // Advice can stay for months, so it is not shown at the top, where it would train people to ignore warnings.
  show("#warnings", ...stats.warnings.filter(({ severity }) => severity !== "advice").map(notice));
  show("#advice", ...stats.warnings.filter(({ severity }) => severity === "advice").map(notice));

  show(
    "#nodes",
    table(
      ["Node", "Lease", "Lag", "Rate", "Up for"],
      stats.nodes.map((node) => [
        withHint(node.name, `${node.version}${node.id === stats.node ? ", serves this page" : ""}`),
        state(...LEASES[node.state]),
        ...[pluralize(node.behind, "record"), rate(node.requests.rate), span(node.uptime_seconds)].map((figure) =>
          node.state === "silent" ? "–" : figure,
        ),
      ]),
      "",
    ),
  );

  show(
    "#upstreams",
    table(
      ["Upstream", "Server", "State", "Failures"],
      Object.entries(stats.upstreams).flatMap(([name, { servers, in_flight, max_in_flight, queued, refused }]) => {
        const load = `${count(in_flight)} of ${count(max_in_flight)} in flight, ${count(queued)} queued, ${count(refused)} turned away`;
        return Object.entries(servers).map(([address, { down_on, found, backup, failures }], index) => [
          index === 0 && withHint(name, load),
          withHint(html("code", {}, address), backup ? "backup" : ""),
          found ? state("critical", found === "down" ? "Down" : "Stalled") : verdict(down_on, "Up", "Down"),
          count(failures),
        ]);
      }),
      "There is no upstream.",
    ),
  );

  const used = memory.bytes / memory.capacity;
  show(
    "#memory",
    numbers([
      ["Used", `${bytes(memory.bytes)} of ${bytes(memory.capacity)}`],
      ["Entries", count(memory.entries)],
      ["Evictions", count(memory.evictions.total)],
      ["Evicting", rate(memory.evictions.rate)],
    ]),
    bar(`${percent(used)} used`, [["memory", used]]),
  );

  const { disk } = stats;
  showCard(
    "#disk",
    disk !== null,
    disk &&
      numbers([
        ["Used", disk.loading_on ? "unknown while it loads" : `${bytes(disk.bytes)} of ${bytes(disk.capacity)}`],
        ["Files", disk.loading_on ? "unknown" : count(disk.files)],
        ["Evictions", count(disk.evictions)],
        ["State", verdict(disk.failing_on, "Working", "Failing")],
      ]),
    disk && bar(`${percent(disk.bytes / disk.capacity)} used`, [["disk", disk.bytes / disk.capacity]]),
  );

  const certificates = Object.entries(stats.certificates).map(([name, expiry]) => {
    const left = expiry - Date.now() / 1000;
    return [name, new Date(expiry * 1000).toISOString().slice(0, 10), left > 0 ? span(Math.round(left)) : state("critical", "Expired")];
  });
  showCard("#certificates", certificates.length > 0, table(["Certificate", "Expires (UTC)", "Left"], certificates, ""));

  showCard(
    "#guards",
    Object.keys(stats.guards).length > 0,
    table(
      ["Guard", "State", "Ids", "Size", "Age", "Refusals"],
      Object.entries(stats.guards).map(([name, guard]) => [
        name,
        verdict(guard.open_on, "In force", "Open"),
        count(guard.ids),
        bytes(guard.bytes),
        span(guard.age_seconds),
        count(guard.refusals),
      ]),
      "",
    ),
  );

  const databases = Object.entries(stats.databases);
  showCard(
    "#databases",
    databases.length > 0,
    table(
      ["Database", "State", "Lag", "Rows", "Whole tables", "Syncs", "Failed syncs"],
      databases.map(([name, { leader, failing_on, lag_seconds, ...counted }]) => [
        withHint(name, leader ? `read by ${leader}` : ""),
        failing_on === 0 && lag_seconds > MAX_LAG ? state("warning", "Behind") : verdict(failing_on, "Following", "Failing"),
        span(Math.round(lag_seconds)),
        ...[counted.rows, counted.table_purges, counted.syncs, counted.failed_syncs].map(count),
      ]),
      "",
    ),
  );

  const median = purges.p50 === null ? "" : ` (median ${latency(purges.p50)})`;
  show("#purges", `${pluralize(purges.acknowledged, "purge")} acknowledged${median}, ${count(purges.failed)} failed`);
  show("#offers", ...stats.offers.map(upstreamStatsCard));
}

/** A part that is not configured has no card. @type {(selector: string, isConfigured: boolean, ...children: Child[]) => void} */
function showCard(selector, isConfigured, ...children) {
  find(selector).parentElement?.toggleAttribute("hidden", !isConfigured);
  show(selector, ...children);
}

/** @type {(stats: UpstreamStats) => Element} */
function upstreamStatsCard({ upstream, cache, figures, tables }) {
  const text = (/** @type {unknown} */ value) => (typeof value === "number" ? value.toLocaleString("en") : String(value ?? "unknown"));
  /** @type {[string, string][]} */
  const ofCache = cache
    ? [
        ["Local cache hits", count(cache.hits.total)],
        ["Hit ratio", percent(cache.hits.total / (cache.hits.total + cache.misses.total))],
        ["Entries", count(cache.entries)],
      ]
    : [];
  return html(
    "section",
    { class: "card" },
    html("h2", {}, `Upstream ${upstream} `, html("small", {}, "its own figures")),
    numbers(ofCache.concat(figures.map(({ label, value }) => [label, text(value)]))),
    !cache && figures.length + tables.length === 0 && html("p", { class: "empty" }, "They are unknown."),
    ...tables.map(({ title, columns, rows }) =>
      html(
        "div",
        { class: "scrolls", tabindex: 0, role: "group", "aria-label": title },
        html("h3", {}, title),
        table(columns, rows.map((cells) => cells.map(text)), "None."),
      ),
    ),
  );
}

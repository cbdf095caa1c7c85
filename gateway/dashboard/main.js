// Polls /stats once a second, and shows a notice when the data on the page is no longer live.

import { ApiError, call, cause, hasToken, useToken } from "./api.js";
import { showCharts } from "./charts.js";
import { find, html, show } from "./dom.js";
import { clock, pluralize } from "./format.js";
import { showHealth } from "./health.js";
import { initRooms, showRooms } from "./rooms.js";
import { initThemeToggle } from "./theme.js";
import { initTools, onSubmit } from "./tools.js";
import { showTraffic } from "./traffic.js";
import { showWay } from "./way.js";

/** @import { Stats } from "./types.js" */

const POLL_MS = 1_000;
/** Data older than this is shown as stale. This covers a frozen gateway, whose requests hang without failing. */
const LIVE_MS = 4_000;

const [main, lost, signIn] = [find("main"), find("#lost"), find("#sign-in")];
const [scope, token] = [find("#scope", HTMLSelectElement), find("#token", HTMLInputElement)];

/** @type {{stats: Stats, at: number} | undefined} */
let latest;
let polls = 0;
let nextPoll = 0;
let staleTimer = 0;

/** Polls now. A scheduled poll is cancelled, and the result of a running one is ignored. */
async function poll() {
  const thisPoll = ++polls;
  clearTimeout(nextPoll);
  if (document.hidden) return;
  const path = scope.value ? `stats?${new URLSearchParams({ node: scope.value })}` : "stats";
  const outcome = /** @type {Stats | Error} */ (await call(path).catch((error) => error));
  if (thisPoll !== polls) return;
  if (outcome instanceof ApiError && outcome.status === 401) return askForToken();

  nextPoll = setTimeout(poll, POLL_MS);
  if (outcome instanceof ApiError && outcome.status === 404 && scope.value) {
    scope.value = "";
  } else if (outcome instanceof Error) {
    showLost(cause(outcome));
  } else {
    latest = { stats: outcome, at: Date.now() };
    showLive(outcome);
  }
}

/** @param {Stats} stats */
function showLive(stats) {
  clearTimeout(staleTimer);
  staleTimer = setTimeout(() => showLost(document.hidden ? "updates pause in a hidden tab" : cause(null)), LIVE_MS);
  main.hidden = false;
  main.classList.remove("stale");
  lost.hidden = signIn.hidden = true;

  const problems = stats.warnings.filter(({ severity }) => severity !== "advice");
  if (problems.length) showConnection(problems[0].severity, `Live, ${pluralize(problems.length, "problem")}`);
  else if (stats.is_checking) showConnection("", "Live, checking the upstreams");
  else showConnection("good", "Live, all is well");
  show("#first-warning", problems[0]?.text);
  showFirstWarning();
  const isUnknown = stats.nodes.some(({ id, state }) => id === stats.scope && state === "silent");
  main.classList.toggle("unknown", isUnknown);
  find("#unknown").hidden = !isUnknown;
  scope.hidden = stats.nodes.length < 2 && !stats.scope;
  show(
    scope,
    html("option", { value: "" }, `Fleet of ${pluralize(stats.nodes.length, "node")}`),
    ...stats.nodes.map(({ id, name }) => html("option", { value: id }, name)),
  );
  if (scope.value !== (stats.scope ?? "")) scope.value = stats.scope ?? "";
  draw(stats);
}

/** The header stays in view, and repeats the worst warning once the list has scrolled away. */
function showFirstWarning() {
  const link = find("#first-warning");
  link.hidden = !link.textContent || scrollY < find("#warnings").offsetHeight;
}

/** @param {Stats} stats */
function draw(stats) {
  showWay(stats);
  showRooms(stats.rooms);
  showCharts(stats.history);
  showTraffic(stats);
  showHealth(stats);
}

/** @param {string} why */
function showLost(why) {
  clearTimeout(staleTimer);
  main.classList.add("stale");
  lost.hidden = false;
  show(lost, `Not live: ${why}.`, latest ? ` The figures below are from ${clock(latest.at)}.` : "", " Trying again.");
  showConnection("critical", "Not live");
}

function askForToken() {
  clearTimeout(staleTimer);
  show("#token-result", hasToken() && "The gateway did not accept that token.");
  useToken(null);
  latest = undefined;
  main.hidden = lost.hidden = scope.hidden = true;
  signIn.hidden = false;
  showConnection("", "Locked");
  token.focus();
}

/** @type {(tone: string, text: string) => void} */
function showConnection(tone, text) {
  find("#connection").className = `state ${tone}`;
  show("#connection", text);
  document.title = tone === "good" ? "Levee" : `${text} · Levee`;
}

onSubmit("#sign-in", () => {
  useToken(token.value.trim());
  token.value = "";
  poll();
});
scope.addEventListener("change", poll);
document.addEventListener("visibilitychange", poll);
addEventListener("resize", () => latest && draw(latest.stats));
addEventListener("scroll", showFirstWarning);
initThemeToggle();
initTools();
initRooms();
poll();

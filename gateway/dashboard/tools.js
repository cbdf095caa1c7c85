// The forms for explaining a URL and for purging.

import { ApiError, call, cause } from "./api.js";
import { find, html, show } from "./dom.js";
import { bytes, clock, span } from "./format.js";
import { state, withHint } from "./parts.js";

/** @import { Child } from "./dom.js" */
/** @import { Explanation, StoredEntry, Variant } from "./types.js" */

const VERDICTS = {
  refused: "does not exist, so it is refused",
  passes: "may exist, so it passes",
  open: "passes, as everything does while the guard is open",
};

/** @type {Record<string, string>} */
const PURGE_EXAMPLES = {
  urls: "http://shop.example/api/shop/1",
  prefixes: "http://shop.example/img/",
  hosts: "shop.example",
  groups: "shop-1",
};

/** @type {(text: string) => Element} */
const code = (text) => html("code", {}, text);

/** @type {(what: string, error: unknown) => Element} */
const failure = (what, error) => html("span", { class: "failed" }, `${what}: ${cause(error)}.`);

/** @type {(selector: string, action: () => void) => void} */
export function onSubmit(selector, action) {
  find(selector).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

export function initTools() {
  const url = find("#explain-url", HTMLInputElement);
  onSubmit("#explain", () => explain(url.value.trim()));
  find("main").addEventListener("click", ({ target }) => {
    const key = target instanceof Element && target.closest("button.link")?.getAttribute("value");
    if (!key) return;
    url.value = key;
    url.focus();
    explain(key);
  });

  const [kind, what] = [find("#purge-kind", HTMLSelectElement), find("#purge-what", HTMLInputElement)];
  kind.addEventListener("change", () => (what.placeholder = PURGE_EXAMPLES[kind.value]));
  onSubmit("#purge", () => purge({ [kind.value]: [what.value.trim()] }, what.value.trim()));

  const dialog = find("#confirm", HTMLDialogElement);
  find("#purge-all").addEventListener("click", () => dialog.showModal());
  find("#confirm-no").addEventListener("click", () => dialog.close());
  find("#confirm-yes").addEventListener("click", () => {
    dialog.close();
    purge({ all: true }, "everything");
  });
}

/** A purge succeeds whether or not anything is stored, so a mistyped URL would go unnoticed. @param {string} url */
async function isAbsent(url) {
  const found = /** @type {Explanation | null} */ (await call(`explain?${new URLSearchParams({ url })}`).catch(() => null));
  return found !== null && [...found.entries, ...found.variants].every(({ state }) => state === "purged");
}

/** @type {(request: object, what: string) => Promise<void>} */
async function purge(request, what) {
  show("#purge-result", `Purging ${what}…`);
  try {
    const wasAbsent = "urls" in request && (await isAbsent(what));
    const { purged } = /** @type {{purged: {folders?: string[]}}} */ (await call("purge", request));
    // A prefix may stand for a wider folder than was typed.
    const extent = purged.folders ? `everything under ${purged.folders.join(", ")}` : what;
    if (wasAbsent) {
      const advice = "The purge reached every node all the same. Check the host, the port and the query.";
      return show("#purge-result", state("warning", "Nothing was stored"), ` for ${what} on this node or in Redis. ${advice}`);
    }
    const limit = "groups" in request && " It ends whichever entries are in that group, which may be none.";
    show("#purge-result", state("good", "Purged"), ` ${extent} at ${clock(Date.now())}.`, limit);
  } catch (error) {
    const isRefused = error instanceof ApiError && error.status < 500;
    show("#purge-result", failure(isRefused ? "The purge was refused" : "The purge was not acknowledged", error));
  }
}

/** @param {string} url */
async function explain(url) {
  try {
    const explanation = /** @type {Explanation} */ (await call(`explain?${new URLSearchParams({ url })}`));
    const rows = facts(explanation).flatMap(([name, fact]) => (fact ? [html("dt", {}, name), html("dd", {}, fact)] : []));
    show("#explanation", html("dl", { class: "facts" }, ...rows));
  } catch (error) {
    show("#explanation", failure("It cannot be explained", error));
  }
}

/** @type {(explanation: Explanation) => [string, Child][]} */
function facts({ route, upstream, key, tiers, entries, variants, guard, reason, advice }) {
  const entryOf = (/** @type {string} */ name) => entries.find(({ tier }) => tier === name);
  const inTier = (/** @type {string} */ name) =>
    key &&
    tiers.includes(name) &&
    (name === "memory" && !entryOf(name) && variants.length > 0 ? "Only other variants" : describeEntry(entryOf(name)));
  return [
    ["Route", html("span", {}, code(route), upstream && ` to upstream ${upstream}`)],
    ["Key", key ? code(key) : "None: this route does not cache"],
    ["Memory", inTier("memory")],
    ["Disk", inTier("disk")],
    ["Redis", inTier("redis")],
    ["Groups", entries[0]?.groups.join(", ")],
    ["Varies by", entries[0]?.vary.join(", ")],
    ["Variants", variants.length > 0 && html("ul", {}, ...variants.map(describeVariant))],
    ["Guard", guard && `${guard.name}: id ${guard.id} ${VERDICTS[guard.verdict]}`],
    [reason ? "Not cached" : "Summary", html("span", {}, reason && code(reason), reason && " ", advice)],
  ];
}

/** @type {(variant: Variant) => Element} */
const describeVariant = (variant) =>
  html("li", {}, code(variant.selected_by.join(", ") || "no key cookie"), " ", describeEntry(variant));

/** @type {(entry: StoredEntry | undefined) => Child} */
function describeEntry(entry) {
  if (!entry) return "No entry";
  if (entry.state === "purged") return withHint(state("warning", "purged"), "The next request goes to the origin");
  const left = entry.ttl < 0 ? `expired ${span(-entry.ttl)} ago` : `${span(entry.ttl)} left`;
  const details = `${span(entry.age)} old, ${left}, status ${entry.status}, ${bytes(entry.bytes)}`;
  return withHint(state(entry.state === "fresh" ? "good" : "warning", entry.state), details);
}

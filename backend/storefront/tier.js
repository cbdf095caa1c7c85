// The badge that says which tier answered.

import { element, fill } from "./dom.js";
import { words } from "./words.js";

/** @param {import("./api.js").Trip} trip */
export function showTier({ tier, milliseconds }) {
  const badge = /** @type {HTMLElement} */ (document.getElementById("tier"));
  badge.hidden = false;
  badge.dataset.tier = tier;
  const name = element("b", {}, words.tiers[tier] ?? tier);
  fill(badge, `${words.answeredBy} `, name, ` · ${Math.max(1, Math.round(milliseconds))} ms`);
}

// The user's orders.

import { failureOf, get } from "../api.js";
import { element, fill } from "../dom.js";
import { session } from "../session.js";
import { words } from "../words.js";

/** @typedef {import("../api.js").Order} Order */

const REFRESH = 2000;

/** @param {AbortSignal} left */
export async function ordersView(left) {
  const list = element("ul", "orders");

  /** Shows the orders, and keeps refreshing while any is queued. */
  async function refresh() {
    /** @type {Order[]} */
    const orders = await get("/voucher-order/of/me");
    fill(list, ...orders.map(row), orders.length === 0 && element("li", "empty", words.noOrders));
    if (orders.some(({ state }) => state === "queued")) refreshLater();
  }

  /** Retries a failed refresh too. Otherwise the page would show an order as "queued" forever. */
  function refreshLater() {
    /** @param {unknown} error */
    const retry = (error) => {
      session.notice(failureOf(error));
      if (session.user) refreshLater();
    };
    setTimeout(() => left.aborted || refresh().catch(retry), REFRESH);
  }

  if (session.user) await refresh();
  else fill(list, element("li", "empty", words.loginNeeded));
  return [element("a", { className: "back", href: "#/" }, words.back), element("h1", "heading", words.orders), list];
}

/** @param {Order} order */
function row({ id, voucherId, title, state }) {
  const name = element("h2", {}, title ?? `${words.voucher} ${voucherId}`);
  const text = element("div", {}, name, element("p", "muted", `${words.order} ${id}`));
  return element("li", "order", text, element("span", `state ${state}`, words.states[state]));
}

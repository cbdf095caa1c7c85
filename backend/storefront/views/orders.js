// The user's orders, with the buttons to pay and to cancel.

import { failureOf, get, post } from "../api.js";
import { countdown, knowClock, now } from "../clock.js";
import { element, fill, setText, whileDisabled } from "../dom.js";
import { money } from "../money.js";
import { session } from "../session.js";
import { language, words } from "../words.js";
import { passwordForm } from "./password.js";

/** @typedef {import("../api.js").Order} Order */

/** How often the list is read again, in milliseconds: while an order is about to change, and while one may. */
const [SOON, SELDOM] = [2000, 10_000];
const TICK = 250;

/** @param {AbortSignal} left */
export async function ordersView(left) {
  const list = element("ul", "orders");
  const top = [element("a", { className: "back", href: "#/" }, words.back), element("h1", "heading", words.orders), list];
  if (!session.user) {
    fill(list, element("li", "empty", words.loginNeeded));
    return top;
  }
  /** @type {Order[] | undefined} */
  let shown;
  let readAt = 0;

  async function refresh() {
    readAt = performance.now();
    /** @type {Order[]} */
    const orders = await get("/voucher-order/of/me");
    // Drawing the same again would take the focus from a button.
    if (JSON.stringify(orders) === JSON.stringify(shown)) return;
    shown = orders;
    fill(list, ...orders.map((order) => row(order, refresh)), orders.length === 0 && element("li", "empty", words.noOrders));
  }

  function tick() {
    for (const timer of list.querySelectorAll("time")) setText(timer, countdown(Date.parse(timer.dateTime)));
    const waits = (shown ?? []).map(({ state, status, payByMillis = Infinity }) => {
      if (state === "queued" || (status === "unpaid" && payByMillis < now())) return SOON;
      return status === "unpaid" || status === "paid" ? SELDOM : Infinity;
    });
    if (document.hidden || performance.now() < readAt + Math.min(...waits)) return;
    refresh().catch((error) => session.notice(failureOf(error)));
  }

  await knowClock();
  await refresh();
  const timer = setInterval(() => (left.aborted ? clearInterval(timer) : tick()), TICK);
  return [...top, passwordForm()];
}

/**
 * @param {Order} order
 * @param {() => Promise<void>} refresh
 */
function row(order, refresh) {
  const { id, voucherId, title, state, status = state, shopId, shopName, price, currency } = order;
  const shop = shopName !== undefined && element("a", { className: "shop-name", href: `#/shop/${shopId}` }, shopName);
  const cost = price !== undefined && currency !== undefined && element("b", "cost", money(price, currency, language));
  const text = element(
    "div",
    "",
    element("h2", {}, title ?? `${words.voucher} ${voucherId}`),
    element("p", "facts", shop, cost),
    element("p", "muted number", `${words.order} ${id}`),
  );
  return element("li", "order", text, element("span", `state ${status}`, words.states[status]), nextStep(order, refresh));
}

/**
 * What the buyer can do with the order now.
 * @param {Order} order
 * @param {() => Promise<void>} refresh
 */
function nextStep({ id, status, code, cancelledBy, payByMillis, payUrl }, refresh) {
  if (code) return element("p", "next", words.showCode, element("code", {}, code));
  if (cancelledBy === "deadline") return element("p", "next muted", words.tooLate);
  if (status !== "unpaid") return undefined;

  const problem = element("p", { className: "problem", role: "alert" });
  const cancel = element("button", "quiet cancel", words.cancelOrder);
  const cancelOrder = () => post(`/voucher-order/${id}/cancel`).finally(refresh);
  const complain = (/** @type {unknown} */ error) => setText(problem, session.notice(failureOf(error)).message);
  cancel.onclick = () => confirm(words.confirmCancel) && whileDisabled(cancel, cancelOrder).catch(complain);
  const deadline = payByMillis !== undefined && element("time", { dateTime: new Date(payByMillis).toISOString() }, countdown(payByMillis));
  const hint = element("p", "deadline", !payUrl && `${words.payInShop} `, deadline && `${words.payWithin} `, deadline);
  return element("div", "next", hint, problem, cancel, payUrl !== undefined && element("a", { className: "pay", href: payUrl }, words.pay));
}

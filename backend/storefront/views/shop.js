// One shop and its vouchers.

import { failureOf, get } from "../api.js";
import { setClock } from "../clock.js";
import { element, fill } from "../dom.js";
import { money } from "../money.js";
import { showTier } from "../tier.js";
import { language, words } from "../words.js";
import { BuyPanel } from "./buy.js";
import { picture, rating } from "./shops.js";

/** @typedef {import("../api.js").Voucher} Voucher */

const TICK = 200;
const STOCK_REFRESH = 2000;

/**
 * @param {string} id
 * @param {AbortSignal} left
 */
export async function shopView(id, left) {
  /** @type {import("../api.js").Shop} */
  const shop = await get(`/shop/${id}`, showTier);
  const about = element(
    "div",
    "",
    element("h1", {}, shop.name),
    rating(shop),
    element("p", "muted", [shop.address, shop.area].filter(Boolean).join(" · ")),
    shop.openHours !== undefined && element("p", "muted", words.open(shop.openHours)),
  );
  const vouchers = element("div", "");
  await showVouchers(vouchers, id, left);
  return [
    element("a", { className: "back", href: "#/" }, words.back),
    element("section", "shop", picture(shop), about),
    element("h2", "heading", words.vouchers),
    vouchers,
  ];
}

/**
 * If the list cannot be read, says so and tries again.
 * @param {HTMLElement} place
 * @param {string} shopId
 * @param {AbortSignal} left
 */
async function showVouchers(place, shopId, left) {
  try {
    fill(place, await voucherList(shopId, left));
  } catch (error) {
    fill(place, element("p", { className: "empty", role: "alert" }, `${failureOf(error).message} ${words.retrying}`));
    setTimeout(() => left.aborted || showVouchers(place, shopId, left), STOCK_REFRESH);
  }
}

/**
 * @param {string} shopId
 * @param {AbortSignal} left
 */
async function voucherList(shopId, left) {
  /** @type {() => Promise<Voucher[]>} */
  const read = () => get(`/voucher/list/${shopId}`);
  // If the server's clock cannot be read, show the page anyway and use the device's.
  const [vouchers] = await Promise.all([read(), setClock().catch(failureOf)]);
  if (vouchers.length === 0) return element("p", "empty", words.noVouchers);

  if (left.aborted) return undefined;
  const panels = new Map(vouchers.map((voucher) => [voucher.id, new BuyPanel(voucher, left)]));
  async function refreshStock() {
    for (const voucher of await read()) panels.get(voucher.id)?.update(voucher);
  }
  if (vouchers.some((voucher) => voucher.type === 1)) {
    const timers = [
      setInterval(() => panels.forEach((panel) => panel.show()), TICK),
      setInterval(() => document.hidden || refreshStock().catch(failureOf), STOCK_REFRESH),
    ];
    left.addEventListener("abort", () => timers.forEach(clearInterval));
  }
  const salesFirst = vouchers.toSorted((a, b) => b.type - a.type);
  return element("ul", "vouchers", ...salesFirst.map((voucher) => ticket(voucher, panels.get(voucher.id))));
}

/**
 * @param {Voucher} voucher
 * @param {BuyPanel} [panel]
 */
function ticket(voucher, panel) {
  const [price, worth] = [voucher.payValue, voucher.actualValue].map((amount) => money(amount, voucher.currency, language));
  return element(
    "li",
    { id: `voucher-${voucher.id}`, className: voucher.type === 1 ? "ticket sale" : "ticket" },
    element("div", "price", element("b", {}, price), element("span", {}, words.worth(worth))),
    element(
      "div",
      "terms",
      element("span", "kind", voucher.type === 1 ? words.flashSale : words.voucher),
      element("h3", {}, voucher.title),
      element("p", "muted", [voucher.subTitle, voucher.rules].filter(Boolean).join(" · ")),
    ),
    panel?.counter,
    panel?.outcome,
  );
}

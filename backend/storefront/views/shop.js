// One shop and its vouchers.

import { failureOf, get } from "../api.js";
import { setClock } from "../clock.js";
import { element } from "../dom.js";
import { showTier } from "../tier.js";
import { money, words } from "../words.js";
import { SalePanel } from "./sale.js";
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
  const vouchers = await voucherList(id, left).catch((error) => element("p", "empty", failureOf(error).message));
  return [
    element("a", { className: "back", href: "#/" }, words.back),
    element("section", "shop", picture(shop), about),
    element("h2", "heading", words.vouchers),
    vouchers,
  ];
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

  const sales = vouchers.filter((voucher) => voucher.type === 1);
  const panels = new Map(sales.map((sale) => [sale.id, new SalePanel(sale, left)]));
  async function refreshStock() {
    for (const voucher of await read()) {
      if (voucher.type === 1) panels.get(voucher.id)?.update(voucher);
    }
  }
  if (panels.size > 0 && !left.aborted) {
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
 * @param {SalePanel} [panel]
 */
function ticket(voucher, panel) {
  const price = element("b", {}, money(voucher.payValue));
  return element(
    "li",
    { id: `voucher-${voucher.id}`, className: panel ? "ticket sale" : "ticket" },
    element("div", "price", price, element("span", {}, words.worth(money(voucher.actualValue)))),
    element(
      "div",
      "terms",
      element("span", "kind", panel ? words.flashSale : words.inShop),
      element("h3", {}, voucher.title),
      element("p", "muted", [voucher.subTitle, voucher.rules].filter(Boolean).join(" · ")),
    ),
    panel?.counter,
    panel?.outcome,
  );
}

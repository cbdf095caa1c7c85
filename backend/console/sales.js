// The page of sales and vouchers.

import { get, write } from "./api.js";
import { element } from "./dom.js";
import { money } from "./money.js";
import { actions, ask, badge, button, card, choice, done, input, lines, searchBar, shortTime, table, tell } from "./parts.js";
import { editVoucher } from "./voucher-form.js";

/** @typedef {import("./voucher-form.js").Voucher} Voucher */

/** @param {URLSearchParams} query */
export async function salesPage(query) {
  const [shopId, now] = [query.get("shopId") ?? "", await get("/time").catch(() => Date.now())];
  const load = (/** @type {Voucher | undefined} */ last) => get("/internal/vouchers", { shopId, before: `${last?.id ?? ""}` });
  const list = await table(["Voucher", "Price", "State", "Stock", "Time", ""], load, (voucher) => cells(voucher, now));
  const tools = [button("New voucher", () => editVoucher({ type: 0 })), button("New sale", () => editVoucher({ type: 1 }), "primary")];
  return [card("Sales and vouchers", tools, searchBar("sales", input("Shop id", "shopId", { value: shopId, pattern: "\\d*" })), list)];
}

/** @type {(voucher: Voucher, now: number) => [string, string]} */
function stateOf({ type, status, paused, stock, beginMillis = 0, endMillis = 0 }, now) {
  if (status !== 1 && !paused) return ["Delisted", ""];
  if (type === 1 && now > endMillis) return ["Ended", ""];
  if (paused) return ["Paused", "warning"];
  if (type === 1 && now < beginMillis) return ["Not started", ""];
  return stock === 0 ? ["Sold out", "warning"] : ["On sale", "good"];
}

/** @type {(voucher: Voucher, now: number) => import("./dom.js").Child[]} */
function cells(voucher, now) {
  const { id, title, type, payWithin } = voucher;
  const [[state, tone], url] = [stateOf(voucher, now), `/voucher/seckill/${id}`];
  const isRunning = type === 1 && state !== "Ended" && state !== "Delisted";
  const pause = () => write("POST", `${url}/pause`).then(() => done(`“${title}” is paused. No more orders are accepted.`));
  const resume = () => write("POST", `${url}/resume`).then(() => done(`“${title}” is no longer paused.`));
  const end = () =>
    ask({ title: `End “${title}”?`, note: "No more orders are accepted. Those that were can still be paid.", verb: "End it" }, async () => {
      await write("POST", `${url}/end`);
      return `“${title}” has ended.`;
    });
  return [
    lines(element("a", { href: `#orders?voucherId=${id}`, title: "Its orders" }, title), `#${id}, shop ${voucher.shopId}`),
    lines(money(voucher.payValue, voucher.currency, "en"), payWithin !== undefined && `to pay in ${payWithin} s`),
    lines(badge(state, tone), voucher.queue && "with a queue", voucher.captcha && "with a captcha"),
    voucher.stock?.toLocaleString("en") ?? "unlimited",
    type === 1 ? lines(shortTime(voucher.beginTime), `to ${shortTime(voucher.endTime)}`) : "always",
    actions(
      button("Edit", () => editVoucher(voucher)),
      type === 1 && button("Stock", () => changeStock(voucher)),
      type === 1 && button("Audit", () => audit(voucher)),
      isRunning && (voucher.paused ? button("Resume", resume) : button("Pause", pause)),
      isRunning && button("End", end, "danger"),
    ),
  ];
}

/** @param {Voucher} sale */
function changeStock({ id, title }) {
  const inputs = [
    choice("Change", "change", { add: "Add units", remove: "Take unsold units away" }),
    input("Units", "units", { type: "number", min: "1", required: true }),
  ];
  ask({ title: `The stock of “${title}”`, verb: "Change it", inputs }, async ({ change, units }) => {
    await write("POST", `/voucher/seckill/${id}/stock`, { [change]: Number(units) });
    return `${change === "add" ? "Added" : "Took away"} ${units} of “${title}”.`;
  });
}

/** @param {Voucher} sale */
async function audit({ id, title }) {
  const { units, redis, database, agree } = await get(`/voucher/seckill/${id}/audit`);
  const counts = ["unpaid", "paid", "used", "cancelled", "refunded"].map((status) => `${units[status]} ${status}`);
  const verdicts = [
    `“${title}”: ${units.inStock} in stock, ${counts.join(", ")}, ${database.failed} failed.`,
    units.balanced === true && `All ${units.total} units are accounted for.`,
    units.balanced === false && `That does not add up to its ${units.total} units. Has the stock been changed in SQL?`,
    agree ? "Redis and the database agree." : `Redis and the database differ, with ${redis?.queued ?? 0} orders queued.`,
  ];
  tell(verdicts.filter(Boolean).join("\n"), units.balanced === false ? "critical" : "good");
}

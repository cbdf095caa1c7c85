// The page of orders.

import { dataOf, get, queryOf, request, write } from "./api.js";
import { element } from "./dom.js";
import { money } from "./money.js";
import { actions, ask, badge, button, card, choice, input, lines, messageOf, searchBar, shortTime, table } from "./parts.js";

/**
 * @typedef {object} Order
 * @property {string} id
 * @property {keyof typeof TONES} [status]
 * @property {string} [title]
 * @property {string} [shopName]
 * @property {number} [price]
 * @property {string} currency
 * @property {string} [createTime]
 * @property {string} [payBy]
 * @property {string} [reference]
 * @property {string} [cancelledBy]
 * @property {import("./users.js").User} buyer
 */

const TONES = { unpaid: "warning", paid: "good", used: "", cancelled: "", refunded: "" };
const KEYS = { phone: "Phone", id: "Order id", userId: "User id", externalId: "External id" };

/** @param {URLSearchParams} query */
export async function ordersPage(query) {
  const [key, text] = [query.get("by") ?? "phone", query.get("text") ?? ""];
  const search = { [key]: text, voucherId: query.get("voucherId") ?? "", status: query.get("status") ?? "" };
  const bar = searchBar(
    "orders",
    choice("Find by", "by", KEYS, key),
    input("Value", "text", { value: text }),
    input("Voucher id", "voucherId", { value: search.voucherId, pattern: "\\d*" }),
    choice("Status", "status", { "": "any", ...Object.fromEntries(Object.keys(TONES).map((name) => [name, name])) }, search.status),
  );
  const load = (/** @type {Order | undefined} */ last) => get("/internal/orders", { ...search, before: last?.id ?? "" });
  const list = await table(["Order", "Voucher", "Buyer", "Price", "Status", ""], load, cells).catch((error) => element("p", "empty failed", messageOf(error)));
  return [card("Orders", [button("Download as CSV", () => download(search)), button("Redeem a code", redeemCode, "primary")], bar, list)];
}

/** @param {Order} order */
function priceOf({ price, currency }) {
  return price === undefined ? "unknown" : money(price, currency, "en");
}

/** @param {Order} order */
function cells(order) {
  const { id, status, buyer, title = "" } = order;
  /** @type {(label: string, action: string, note: string, outcome: string, inputs?: HTMLElement[]) => HTMLElement} */
  const step = (label, action, note, outcome, inputs) =>
    button(label, () =>
      ask({ title: `${label}: “${title}”, ${priceOf(order)}`, note, verb: label, inputs }, async (values) => {
        await write("POST", `/voucher-order/${id}/${action}`, action === "payment" ? { ...values, amount: order.price } : {});
        return `Order ${id} ${outcome}.`;
      }),
    );
  const reference = input("Reference, such as a receipt’s number", "reference", { required: true, maxLength: 128 });
  return [
    lines(id, shortTime(order.createTime)),
    lines(title, order.shopName),
    lines(element("a", { href: `#users?by=userId&text=${buyer.userId}` }, buyer.nickName || `#${buyer.userId}`), buyer.phone, buyer.externalId),
    lines(priceOf(order), order.reference),
    lines(
      badge(status ?? "unknown", status ? TONES[status] : ""),
      status === "unpaid" && order.payBy && `until ${shortTime(order.payBy)}`,
      order.cancelledBy && `by the ${order.cancelledBy}`,
    ),
    actions(
      status === "unpaid" && step("Mark as paid", "payment", "For money that the shop has taken itself.", "is paid", [reference]),
      status === "unpaid" && step("Cancel the order", "cancel", "Its unit goes back on sale.", "is cancelled"),
      status === "paid" && step("Redeem", "redeem", "The buyer’s code stops working.", "is redeemed"),
      status === "paid" && step("Refund", "refund", "Its unit goes back on sale. Levee moves no money: pay it back in your payment service.", "is marked as refunded"),
    ),
  ];
}

function redeemCode() {
  ask({ title: "Redeem a code", verb: "Redeem", inputs: [input("The buyer’s code", "code", { required: true })] }, async (values) => {
    /** @type {Order} */
    const order = await write("POST", "/voucher-order/redeem", values);
    return `Redeemed “${order.title}” of ${order.shopName}, paid ${priceOf(order)}.`;
  });
}

/** A link cannot carry the token, so the file is fetched first. @param {Record<string, string>} search */
async function download(search) {
  const response = await request(`/internal/orders.csv?${queryOf(search)}`);
  if (!response.headers.get("content-type")?.startsWith("text/csv")) return dataOf(response);
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: "orders.csv" }).click();
  URL.revokeObjectURL(href);
}

// The dialog that creates or changes a voucher or a sale.

import { Failure, write } from "./api.js";
import { decimals } from "./money.js";
import { ask, choice, input } from "./parts.js";

/**
 * @typedef {object} Voucher
 * @property {number} id
 * @property {0 | 1} type
 * @property {number} shopId
 * @property {number} status
 * @property {string} title
 * @property {string} [subTitle]
 * @property {string} [rules]
 * @property {number} payValue
 * @property {number} actualValue
 * @property {string} currency
 * @property {number} [payWithin]
 * @property {string} [payUrl]
 * @property {number} [stock]
 * @property {string} [beginTime]
 * @property {string} [endTime]
 * @property {number} [beginMillis]
 * @property {number} [endMillis]
 * @property {boolean} [captcha]
 * @property {boolean} [queue]
 * @property {boolean} [paused]
 */

const LAST_CURRENCY = "levee-console-currency";

/** @param {Partial<Voucher>} old Only `type`, for a new one. */
export function editVoucher(old) {
  const [isNew, isSale] = [old.id === undefined, old.type === 1];
  const currency = old.currency ?? localStorage.getItem(LAST_CURRENCY) ?? "CNY";
  /** @type {(label: string, name: "payValue" | "actualValue") => HTMLElement} */
  const amount = (label, name) => {
    const value = old[name] === undefined ? "" : `${old[name] / 10 ** decimals(currency)}`;
    return input(label, name, { type: "number", min: "0", step: "any", required: true, value });
  };
  /** @type {(label: string, name: "beginTime" | "endTime") => HTMLElement} */
  const time = (label, name) => input(`${label}, in the shop’s time zone`, name, { type: "datetime-local", step: "1", required: true, value: old[name] ?? "" });
  const inputs = [
    input("Title", "title", { required: true, maxLength: 255, value: old.title ?? "" }),
    input("Shop id", "shopId", { type: "number", min: "0", required: true, value: `${old.shopId ?? ""}` }),
    input("Subtitle", "subTitle", { maxLength: 255, value: old.subTitle ?? "" }),
    input("Rules", "rules", { maxLength: 1024, value: old.rules ?? "" }),
    amount("Price", "payValue"),
    amount("Worth", "actualValue"),
    input("Currency, such as EUR", "currency", { required: true, pattern: "[A-Za-z]{3}", value: currency }),
    input("Seconds to pay, or none for no deadline", "payWithin", { type: "number", min: "0", value: `${old.payWithin ?? ""}` }),
    input("Where buyers pay: a URL with {orderId}", "payUrl", { value: old.payUrl ?? "" }),
    choice("Listed", "status", { 1: "Yes", 2: "No" }, isListed(old) ? "1" : "2"),
    isSale && time("Begins", "beginTime"),
    isSale && time("Ends", "endTime"),
    isSale && isNew && input("Stock", "stock", { type: "number", min: "0", required: true }),
    isSale && input("A fair queue", "queue", { type: "checkbox", checked: Boolean(old.queue) }),
    isSale && input("A captcha", "captcha", { type: "checkbox", checked: Boolean(old.captcha) }),
  ];
  const title = isNew ? `A new ${isSale ? "sale" : "voucher"}` : `Edit “${old.title}”`;
  const note = isNew ? "" : "Orders that were accepted keep their price and their deadline.";
  ask({ title, note, verb: "Save", inputs }, async (values) => {
    const fields = fieldsOf(values, isSale);
    localStorage.setItem(LAST_CURRENCY, fields.currency);
    if (isNew) return `“${fields.title}” is created, as #${await write("POST", isSale ? "/voucher/seckill" : "/voucher", fields)}.`;
    // Only what was changed is sent, so that a pause, a queue's rate and another operator's edit stay as they are.
    /** @type {Record<string, unknown>} */
    const before = { ...old, status: isListed(old) ? 1 : 2 };
    const oneLine = (/** @type {unknown} */ value) => (typeof value === "string" ? value.replace(/[\r\n]/g, "").trim() : value) || "";
    const changes = Object.entries(fields).filter(([name, value]) => oneLine(value) !== oneLine(before[name]));
    if (changes.length === 0) return "Nothing was changed.";
    await write("PUT", `/voucher/${old.id}`, Object.fromEntries(changes));
    return `“${fields.title}” is saved.`;
  });
}

/** @param {Partial<Voucher>} voucher */
function isListed({ status = 1, paused }) {
  return status === 1 || paused;
}

/**
 * @param {import("./parts.js").Values} values
 * @param {boolean} isSale
 */
function fieldsOf(values, isSale) {
  const { title, subTitle, rules, payUrl } = values;
  const currency = values.currency.toUpperCase();
  const [payValue, actualValue] = [values.payValue, values.actualValue].map((text) => {
    const units = Number(`${text}e${decimals(currency)}`);
    if (!Number.isInteger(units)) throw new Failure(`${text} has more than the ${decimals(currency)} decimals of ${currency}.`, 400);
    return units;
  });
  const [shopId, payWithin, status] = [values.shopId, values.payWithin, values.status].map(Number);
  const common = { title, subTitle, rules, payUrl, currency, payValue, actualValue, shopId, payWithin, status };
  if (!isSale) return common;
  // The input leaves out seconds that are zero.
  const [beginTime, endTime] = [values.beginTime, values.endTime].map((time) => time.padEnd(19, ":00"));
  const stock = "stock" in values && { stock: Number(values.stock) };
  return { ...common, ...stock, beginTime, endTime, queue: "queue" in values, captcha: "captcha" in values };
}

// The pretend checkout of `--demo-data`. Without that flag no order leads here, and the backend has no route for it.

import { failureOf, get, post } from "../api.js";
import { element, setText, whileDisabled } from "../dom.js";
import { money } from "../money.js";
import { language, words } from "../words.js";

/** @param {string} id */
export async function checkoutView(id) {
  /** @type {import("../api.js").Order} */
  const { title, price = 0, currency = "CNY", payUrl } = await get(`/voucher-order/${id}`);
  const leave = () => location.replace("#/orders");
  if (payUrl !== `/#/checkout/${id}`) {
    leave();
    return [];
  }
  const problem = element("p", { className: "problem", role: "alert" });
  const button = element("button", { id: "pretend" }, words.pretendToPay);
  const pay = () => post(`/voucher-order/${id}/pretend-payment`).then(leave);
  button.onclick = () => whileDisabled(button, pay).catch((error) => setText(problem, failureOf(error).message));
  const bill = element("p", "", `${title ?? ""} · `, element("b", {}, money(price, currency, language)));
  return [
    element("a", { className: "back", href: "#/orders" }, `← ${words.orders}`),
    element("section", "checkout", element("h1", {}, words.pretendCheckout), element("p", "notice", words.pretendNote), bill, button, problem),
  ];
}

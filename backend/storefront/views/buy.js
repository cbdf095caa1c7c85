// A voucher's button, a sale's countdown, and the steps of buying: login, the line, captcha, request, polling.

import { Failure, failureOf, get, post } from "../api.js";
import { countdown, now } from "../clock.js";
import { element, fill, pause, setText } from "../dom.js";
import { inLine } from "../line.js";
import { session } from "../session.js";
import { words } from "../words.js";
import { solveCaptcha } from "./captcha.js";
import { askToLogIn } from "./login.js";

/** @typedef {import("../api.js").Voucher} Voucher */
/** @typedef {import("../api.js").Order} Order */
/** @typedef {"idle" | "inLine" | "buying" | "bought" | "ordered"} Step */

/** How long to wait before each poll of a queued order, in milliseconds. */
const POLLS = [150, 300, 600, 1000, 1000, 2000, 2000, 4000, 4000, 8000];

/** The voucher whose button has opened the login. A login shows the view anew, and its new panel goes on buying. */
let wanted = 0;

export class BuyPanel {
  /** @type {Step} */
  #step = "idle";
  #voucher;
  #left;
  #clock = element("p", { className: "clock", role: "timer" });
  #stock = element("p", "stock");
  /** It changes every second, which a screen reader should not announce. */
  #place = element("p", { className: "place", ariaLive: "off" });
  #lineNote = element("p", "muted");
  /** Why the last try failed, while that is shown. */
  #refusal = "";
  #button = element("button", { className: "buy", onclick: () => this.#buy() });
  counter = element("div", "counter", this.#clock, this.#button, this.#stock);
  outcome = element("div", { className: "outcome", role: "status" });

  /**
   * @param {Voucher} voucher
   * @param {AbortSignal} left
   */
  constructor(voucher, left) {
    this.#voucher = voucher;
    this.#left = left;
    this.show();
    if (!session.user) return;
    if (wanted === voucher.id || localStorage.getItem(this.#lineKey) === String(session.user.id)) this.#buy();
    else this.#ownOrder().then((order) => order && this.#step === "idle" && this.#showOrder(order));
  }

  /** A localStorage key that holds the user's id while they are in this sale's line. */
  get #lineKey() {
    return `levee-line-${this.#voucher.id}`;
  }

  /** @param {Voucher} voucher */
  update(voucher) {
    this.#voucher = voucher;
    const isOnSale = voucher.type === 1 && voucher.stock > 0 && !voucher.paused && now() >= voucher.beginMillis;
    if (isOnSale && ["sold_out", "paused", "not_started"].includes(this.#refusal)) this.#go("idle");
    this.show();
  }

  show() {
    const sale = this.#voucher.type === 1 ? this.#voucher : undefined;
    const [early, late] = sale ? [now() < sale.beginMillis, now() >= sale.endMillis] : [];
    const obstacle =
      (this.#step !== "idle" && words[this.#step]) ||
      (late && words.ended) ||
      (sale?.paused && words.paused) ||
      (early && !sale?.queue && words.soon) ||
      (sale && sale.stock <= 0 && words.soldOut);
    this.#button.disabled = Boolean(obstacle);
    setText(this.#button, obstacle || (early ? words.joinLine : words.buy));
    if (!sale) return;
    const clock = early ? `${words.startsIn} ${countdown(sale.beginMillis)}` : `${words.endsIn} ${countdown(sale.endMillis)}`;
    setText(this.#clock, late ? "" : clock);
    setText(this.#stock, late ? "" : words.left(sale.stock));
  }

  async #buy() {
    wanted = session.user ? 0 : this.#voucher.id;
    if (!session.user) return void ((await askToLogIn()) || (wanted = 0));
    this.#go("buying");
    try {
      const orderId = await this.#order();
      this.#go("buying", words.waiting);
      const order = await settled(orderId);
      if (order?.state === "failed" || order?.state === "unknown") this.#go("idle", element("p", "problem", words.lost));
      else this.#showOrder(order);
    } catch (error) {
      const { code, message } = session.notice(failureOf(error));
      if (this.#left.aborted) return;
      // A winner is told "sold out" too, and a reply can be lost after the order was accepted.
      const order = await this.#ownOrder();
      if (order) return this.#showOrder(order);
      if (code === "sold_out" && this.#voucher.type === 1) this.#voucher.stock = 0;
      this.#go(code === "already_bought" ? "ordered" : "idle", element("p", "problem", message), code);
    }
    this.outcome.scrollIntoView({ block: "nearest" });
  }

  /** @returns {Promise<string>} The order's id. */
  async #order() {
    const voucher = this.#voucher;
    const url = `/voucher-order/seckill/${voucher.id}`;
    const waiter = { saleId: voucher.id, left: this.#left, onNotice: this.#showPlace.bind(this) };
    try {
      if (voucher.type === 0 || !voucher.captcha) return await inLine(waiter, () => post(url));
      // The wait comes first, because the answer to a captcha is good for only a minute.
      if (voucher.queue) await inLine(waiter, () => get(url));
      this.#go("buying");
      const path = await solveCaptcha(voucher.id, this.outcome);
      return await inLine(waiter, () => post(`${url}/${path}`));
    } finally {
      if (!this.#left.aborted) localStorage.removeItem(this.#lineKey);
    }
  }

  /** @returns {Promise<Order | undefined>} The user's order, if it keeps them from buying. */
  async #ownOrder() {
    /** @type {Order | Failure | undefined} */
    const order = await get(`/voucher-order/of/me/${this.#voucher.id}`).catch(failureOf);
    if (order instanceof Failure || !(order?.state === "queued" || order?.state === "created")) return undefined;
    return this.#voucher.type === 1 || order.status === "unpaid" ? order : undefined;
  }

  /** @param {Order} [order] Nothing if it is accepted, and no more is known. */
  #showOrder(order) {
    const isOver = order?.status === "cancelled" || order?.status === "refunded";
    const news = order?.status === "unpaid" && order.payByMillis ? words.toPay : words.won;
    const text = isOver ? words.orderOver : order?.state === "created" ? news : words.stillQueued;
    this.#go(isOver ? "ordered" : "bought", element("a", { href: "#/orders" }, text));
  }

  /** @param {import("../api.js").Notice} notice */
  #showPlace({ state, position, wait_seconds }) {
    localStorage.setItem(this.#lineKey, String(session.user?.id));
    if (this.#step !== "inLine") this.#go("inLine", element("div", "line", this.#place, this.#lineNote));
    const wait = state === "waiting" && wait_seconds ? words.turnIn(Math.round(wait_seconds / 60)) : "";
    setText(this.#place, position ? words.place(position) : "");
    setText(this.#lineNote, wait || (words.lineStates[state] ?? ""));
  }

  /**
   * @param {Step} step
   * @param {import("../dom.js").Child} [outcome]
   */
  #go(step, outcome, refusal = "") {
    [this.#step, this.#refusal] = [step, refusal];
    fill(this.outcome, outcome);
    this.show();
  }
}

/**
 * Polls until the order is no longer queued. A failed poll counts as "queued", since the order was accepted.
 * @param {string} orderId
 * @returns {Promise<Order | undefined>} Nothing if it is queued still.
 */
async function settled(orderId) {
  for (const wait of POLLS) {
    await pause(wait);
    const order = await get(`/voucher-order/${orderId}`).catch(failureOf);
    if ((order.state ?? "queued") !== "queued") return order;
  }
}

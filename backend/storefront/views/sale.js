// A flash sale's countdown and button, and the steps of buying: login, the line, captcha, request, polling.

import { failureOf, get, post } from "../api.js";
import { countdown, now } from "../clock.js";
import { element, field, fill, pause } from "../dom.js";
import { inLine } from "../line.js";
import { session } from "../session.js";
import { words } from "../words.js";
import { askToLogIn } from "./login.js";

/** @typedef {import("../api.js").Sale} Sale */

/** How long to wait before each poll of a queued order, in milliseconds. */
const POLLS = [150, 300, 600, 1000, 1000, 2000, 2000, 4000, 4000, 8000];

export class SalePanel {
  /** @type {"idle" | "inLine" | "buying" | "bought"} */
  #step = "idle";
  #sale;
  #left;
  #clock = element("p", { className: "clock", role: "timer" });
  #stock = element("p", "stock");
  /** It changes every second, which a screen reader should not announce. */
  #place = element("p", { className: "place", ariaLive: "off" });
  #lineNote = element("p", "muted");
  #button = element("button", { className: "buy", onclick: () => this.#buy() });
  counter = element("div", "counter", this.#clock, this.#button, this.#stock);
  outcome = element("div", { className: "outcome", role: "status" });

  /**
   * @param {Sale} sale
   * @param {AbortSignal} left
   */
  constructor(sale, left) {
    this.#sale = sale;
    this.#left = left;
    this.show();
    if (session.user && localStorage.getItem(this.#lineKey) === String(session.user.id)) this.#buy();
  }

  /** A localStorage key that holds the user's id while they are in this sale's line. */
  get #lineKey() {
    return `levee-line-${this.#sale.id}`;
  }

  /** @param {Sale} sale */
  update(sale) {
    this.#sale = sale;
    this.show();
  }

  show() {
    const { beginMillis, endMillis, stock, queue } = this.#sale;
    const [early, late] = [now() < beginMillis, now() >= endMillis];
    const clock = early ? `${words.startsIn} ${countdown(beginMillis)}` : `${words.endsIn} ${countdown(endMillis)}`;
    const obstacle =
      (this.#step !== "idle" && words[this.#step]) ||
      (early && !queue && words.soon) ||
      (late && words.ended) ||
      (stock <= 0 && words.soldOut);
    this.#button.disabled = Boolean(obstacle);
    setText(this.#button, obstacle || (early ? words.joinLine : words.buy));
    setText(this.#clock, late ? "" : clock);
    setText(this.#stock, late ? "" : words.left(stock));
  }

  async #buy() {
    if (!session.user && !(await askToLogIn())) return;
    this.#go("buying");
    try {
      const orderId = await this.#order();
      this.#go("buying", words.waiting);
      const state = await settled(orderId);
      if (state === "failed" || state === "unknown") return this.#go("idle", element("p", "problem", words.lost));
      this.#go("bought", element("a", { href: "#/orders" }, state === "created" ? words.won : words.stillQueued));
    } catch (error) {
      const { code, message } = session.notice(failureOf(error));
      if (code === "sold_out") this.#sale.stock = 0;
      this.#go(code === "already_bought" ? "bought" : "idle", element("p", "problem", message));
    }
  }

  /** @returns {Promise<string>} The order's id. */
  async #order() {
    const url = `/voucher-order/seckill/${this.#sale.id}`;
    const waiter = { saleId: this.#sale.id, left: this.#left, onNotice: this.#showPlace.bind(this) };
    try {
      if (!this.#sale.captcha) return await inLine(waiter, () => post(url));
      // The wait comes first, because the answer to a captcha is good for only a minute.
      if (this.#sale.queue) await inLine(waiter, () => get(url));
      this.#go("buying");
      const path = await this.#solveCaptcha();
      return await inLine(waiter, () => post(`${url}/${path}`));
    } finally {
      if (!this.#left.aborted) localStorage.removeItem(this.#lineKey);
    }
  }

  /** @param {import("../api.js").Notice} notice */
  #showPlace({ state, position, wait_seconds }) {
    localStorage.setItem(this.#lineKey, String(session.user?.id));
    if (this.#step !== "inLine") this.#go("inLine", element("div", "line", this.#place, this.#lineNote));
    const wait = state === "waiting" && wait_seconds ? words.turnIn(Math.round(wait_seconds / 60)) : "";
    setText(this.#place, position ? words.place(position) : "");
    setText(this.#lineNote, wait || (words.lineStates[state] ?? ""));
  }

  /** @returns {Promise<string>} The private path that the answer unlocks. */
  async #solveCaptcha() {
    const { id } = this.#sale;
    const picture = element("img", { src: await get(`/voucher-order/captcha/${id}`), alt: words.captcha });
    const input = element("input", { id: `captcha-${id}`, inputMode: "numeric", autocomplete: "off", required: true });
    const form = element("form", "captcha", picture, field(words.captcha, input, element("button", {}, words.confirm)));
    fill(this.outcome, form);
    input.focus();
    await new Promise((submitted) => {
      form.onsubmit = (event) => submitted(event.preventDefault());
    });
    fill(this.outcome);
    return post(`/voucher-order/path/${id}`, { answer: input.value.trim() });
  }

  /**
   * @param {"idle" | "inLine" | "buying" | "bought"} step
   * @param {import("../dom.js").Child} [outcome]
   */
  #go(step, outcome) {
    this.#step = step;
    fill(this.outcome, outcome);
    this.outcome.scrollIntoView({ block: "nearest" });
    this.show();
  }
}

/**
 * Polls until the order is no longer queued. A failed poll counts as "queued", since the order was accepted.
 * @param {string} orderId
 * @returns {Promise<import("../api.js").Order["state"]>}
 */
async function settled(orderId) {
  for (const wait of POLLS) {
    await pause(wait);
    const { state = "queued" } = await get(`/voucher-order/${orderId}`).catch(failureOf);
    if (state !== "queued") return state;
  }
  return "queued";
}

/**
 * Sets the text only if it changed. Replacing a text node between mousedown and mouseup can lose the click.
 * @param {HTMLElement} node
 * @param {string} text
 */
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

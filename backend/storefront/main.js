// Renders the header, and routes to a view by the URL's fragment.

import { failureOf } from "./api.js";
import { element, fill } from "./dom.js";
import { session } from "./session.js";
import { checkoutView } from "./views/checkout.js";
import { askToLogIn } from "./views/login.js";
import { ordersView } from "./views/orders.js";
import { shopView } from "./views/shop.js";
import { shopsView } from "./views/shops.js";
import { language, words } from "./words.js";

const header = /** @type {HTMLElement} */ (document.querySelector("header"));
const trouble = /** @type {HTMLElement} */ (document.getElementById("trouble"));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const RETRY = 2000;

/** Aborted when the user leaves the current view, which stops that view's timers. */
let visit = new AbortController();
/** The id of the user for whom the view was made. */
let viewer = session.user?.id;

function showHeader() {
  const { user } = session;
  const mark = element("img", { src: "/assets/art/mark.svg", alt: "" });
  const links = user
    ? [
        element("span", { id: "user" }, user.nickName ?? ""),
        element("a", { id: "my-orders", href: "#/orders" }, words.orders),
        element("button", { id: "log-out", className: "quiet", onclick: () => session.logOut() }, words.logOut),
      ]
    : [element("button", { id: "log-in", onclick: () => askToLogIn() }, words.logIn)];
  fill(header, element("a", { className: "brand", href: "#/" }, mark, words.brand), element("nav", {}, ...links));
  trouble.hidden = !session.trouble;
  trouble.textContent = session.trouble ? words[session.trouble] : "";
}

/** @param {AbortSignal} left */
function chooseView(left) {
  const [path, query] = location.hash.slice(1).split("?");
  const [, kind, id] = /^\/(shop|checkout)\/(\d+)$/.exec(path) ?? [];
  if (kind) return kind === "shop" ? shopView(id, left) : checkoutView(id);
  return path === "/orders" ? ordersView(left) : shopsView(new URLSearchParams(query));
}

/** @param {string} [focused] The id of the element that is to have the focus. */
async function showView(focused = document.activeElement?.id) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  main.ariaBusy = "true";
  try {
    const view = await chooseView(signal);
    if (signal.aborted) return;
    fill(main, ...view);
    (document.getElementById(focused ?? "") ?? main).focus({ preventScroll: true });
  } catch (error) {
    if (!signal.aborted) showFailure(error, signal);
  } finally {
    if (!signal.aborted) main.ariaBusy = "false";
  }
}

/**
 * @param {unknown} error
 * @param {AbortSignal} left
 */
function showFailure(error, left) {
  const { code, message, isPassing } = session.notice(failureOf(error));
  const wayOut = code.endsWith("_not_found")
    ? element("a", { href: "#/" }, words.back)
    : element("button", { onclick: () => showView() }, words.retry);
  fill(main, element("div", "empty", element("p", { role: "alert" }, message, isPassing && ` ${words.retrying}`), wayOut));
  if (isPassing) setTimeout(() => left.aborted || showView(), RETRY);
}

/** Stores the position and the focus in the history's entry, for Back and for a reload. @param {Event} event */
function rememberPlace({ target }) {
  const link = target instanceof Element ? target.closest("a") : null;
  history.replaceState({ ...history.state, top: scrollY, focused: link?.id || document.activeElement?.id }, "");
}

/** @param {boolean} isNewPage Whether it starts at the top, if the history has no place for it. */
async function arrive(isNewPage) {
  const { top, focused } = history.state ?? {};
  await showView(focused);
  if (top !== undefined || isNewPage) scrollTo(0, top ?? 0);
}

document.documentElement.lang = language;
document.title = words.brand;
history.scrollRestoration = "manual";
session.addEventListener("change", () => {
  showHeader();
  if (viewer !== session.user?.id) showView();
  viewer = session.user?.id;
});
addEventListener("click", rememberPlace);
addEventListener("beforeunload", rememberPlace);
addEventListener("hashchange", ({ oldURL, newURL }) => {
  const pathOf = (/** @type {string} */ url) => new URL(url).hash.split("?")[0] || "#/";
  arrive(pathOf(oldURL) !== pathOf(newURL));
});
showHeader();
await Promise.all([session.resume(), arrive(false)]);

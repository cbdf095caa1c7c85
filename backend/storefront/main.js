// Renders the header, and routes to a view by the URL's fragment.

import { failureOf } from "./api.js";
import { element, fill } from "./dom.js";
import { session } from "./session.js";
import { askToLogIn } from "./views/login.js";
import { ordersView } from "./views/orders.js";
import { shopView } from "./views/shop.js";
import { shopsView } from "./views/shops.js";
import { language, words } from "./words.js";

const header = /** @type {HTMLElement} */ (document.querySelector("header"));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** Aborted when the user leaves the current view, which stops that view's timers. */
let visit = new AbortController();

function showHeader() {
  const { user } = session;
  const logIn = async () => (await askToLogIn()) && showView();
  const logOut = () => session.logOut().then(showView, showFailure);
  const mark = element("img", { src: "/assets/art/mark.svg", alt: "" });
  const links = user
    ? [
        element("span", { id: "user" }, user.nickName ?? ""),
        element("a", { id: "my-orders", href: "#/orders" }, words.orders),
        element("button", { id: "log-out", className: "quiet", onclick: logOut }, words.logOut),
      ]
    : [element("button", { id: "log-in", onclick: logIn }, words.logIn)];
  fill(header, element("a", { className: "brand", href: "#/" }, mark, words.brand), element("nav", {}, ...links));
}

/** @param {AbortSignal} left */
function chooseView(left) {
  const [path, query] = location.hash.slice(1).split("?");
  const shopId = /^\/shop\/(\d+)$/.exec(path)?.[1];
  if (shopId) return shopView(shopId, left);
  return path === "/orders" ? ordersView(left) : shopsView(new URLSearchParams(query));
}

async function showView() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  main.ariaBusy = "true";
  try {
    const view = await chooseView(signal);
    if (signal.aborted) return;
    const focused = document.activeElement?.id;
    fill(main, ...view);
    (document.getElementById(focused ?? "") ?? main).focus({ preventScroll: true });
  } catch (error) {
    if (!signal.aborted) showFailure(error);
  } finally {
    if (!signal.aborted) main.ariaBusy = "false";
  }
}

/** @param {unknown} error */
function showFailure(error) {
  const { code, message } = session.notice(failureOf(error));
  const wayOut =
    code === "shop_not_found"
      ? element("a", { href: "#/" }, words.back)
      : element("button", { onclick: showView }, words.retry);
  fill(main, element("div", "empty", element("p", { role: "alert" }, message), wayOut));
}

document.documentElement.lang = language;
document.title = words.brand;
session.addEventListener("change", showHeader);
addEventListener("hashchange", async ({ oldURL, newURL }) => {
  await showView();
  const pathOf = (/** @type {string} */ url) => new URL(url).hash.split("?")[0] || "#/";
  if (pathOf(oldURL) !== pathOf(newURL)) scrollTo(0, 0);
});
await session.resume();
showHeader();
await showView();

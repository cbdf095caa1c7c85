// Signs in, and shows the page that the URL's fragment names.

import { Failure, get, token } from "./api.js";
import { fill } from "./dom.js";
import { ordersPage } from "./orders.js";
import { messageOf, tell } from "./parts.js";
import { salesPage } from "./sales.js";
import { shopsPage } from "./shops.js";
import { usersPage } from "./users.js";

const PAGES = new Map([
  ["sales", salesPage],
  ["orders", ordersPage],
  ["users", usersPage],
  ["shops", shopsPage],
]);

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const nav = /** @type {HTMLElement} */ (document.querySelector("nav"));
const signIn = /** @type {HTMLFormElement} */ (document.getElementById("sign-in"));
const tokenInput = /** @type {HTMLInputElement} */ (document.getElementById("token"));
let latest = 0;

async function show() {
  const [hash, query] = location.hash.slice(1).split("?");
  const [name, turn] = [PAGES.has(hash) ? hash : "sales", ++latest];
  [nav.hidden, signIn.hidden] = [!token.isSet(), token.isSet()];
  for (const link of nav.querySelectorAll("a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  if (!token.isSet()) return fill(main);
  try {
    const cards = await PAGES.get(name)?.(new URLSearchParams(query));
    if (turn === latest) fill(main, ...(cards ?? []));
  } catch (error) {
    if (turn !== latest) return;
    tell(messageOf(error), "critical");
    fill(main);
    if (error instanceof Failure && error.status === 401) signOut();
  }
}

function signOut() {
  token.forget();
  show();
}

signIn.onsubmit = async (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  token.set(tokenInput.value.trim());
  signIn.reset();
  try {
    await get("/internal/users", { userId: "0" });
    tell("");
  } catch (error) {
    tell(error instanceof Failure && error.status === 401 ? `That token was refused: ${error.message}` : messageOf(error), "critical");
    token.forget();
  }
  show();
};
document.getElementById("sign-out")?.addEventListener("click", signOut);
addEventListener("outdated", show);
addEventListener("hashchange", () => (tell(""), show()));
show();

// The front page: shops by type or by name.

import { failureOf, get } from "../api.js";
import { knowClock, now } from "../clock.js";
import { element, whileDisabled } from "../dom.js";
import { showTier } from "../tier.js";
import { words } from "../words.js";

/** @typedef {import("../api.js").Shop} Shop */

/** @param {URLSearchParams} query */
export async function shopsView(query) {
  const [typeId, name] = [query.get("type"), query.get("name") ?? ""];
  const [types, list] = await Promise.all([get("/shop-type/list"), pagedList(typeId, name)]);
  return [hero(name), typeLinks(types, name ? "" : typeId), list];
}

/** @param {string} name */
function hero(name) {
  const input = element("input", { id: "search", type: "search", value: name, maxLength: 128 });
  input.placeholder = input.ariaLabel = words.search;
  const form = element("form", { role: "search" }, input);
  form.onsubmit = (event) => {
    event.preventDefault();
    location.hash = `/?${new URLSearchParams({ name: input.value.trim() })}`;
  };
  return element("section", "hero", element("h1", {}, words.headline), element("p", {}, words.tagline), form);
}

/**
 * @param {import("../api.js").ShopType[]} types
 * @param {string | null} chosen
 */
function typeLinks(types, chosen) {
  /** @type {(id: string | null, name: string) => HTMLElement} */
  const link = (id, name) => {
    const ariaCurrent = id === chosen ? "page" : null;
    return element("a", { id: `type-${id ?? "all"}`, href: id ? `#/?type=${id}` : "#/", ariaCurrent }, name);
  };
  return element("nav", "types", link(null, words.all), ...types.map(({ id, name }) => link(`${id}`, name ?? `${id}`)));
}

/**
 * @param {string | null} typeId
 * @param {string} name
 */
async function pagedList(typeId, name) {
  const [path, pageSize] = typeId
    ? [`/shop/of/type?${new URLSearchParams({ typeId })}`, 5]
    : [`/shop/of/name?${new URLSearchParams({ name })}`, 10];
  const cards = element("ul", "shops");
  const note = element("p", { role: "status" });
  const more = element("button", { id: "more", className: "quiet" }, words.more);
  let page = 1;

  async function addPage() {
    /** @type {Shop[]} */
    const shops = await get(`${path}&current=${page}`, showTier);
    page += 1;
    cards.append(...shops.map(card));
    more.hidden = shops.length < pageSize;
    note.textContent = cards.childElementCount === 0 ? words.noShops : "";
  }

  /** The history's entry keeps the number of pages, so that Back shows the same cards. */
  async function showMore() {
    await addPage();
    if (more.isConnected) history.replaceState({ ...history.state, pages: page - 1 }, "");
  }

  more.onclick = () => whileDisabled(more, showMore).catch((error) => (note.textContent = failureOf(error).message));
  const pagesBefore = history.state?.pages ?? 1;
  do await addPage();
  while (page <= pagesBefore && !more.hidden);
  return element("section", {}, cards, element("div", "empty", note, more));
}

/** @param {Shop} shop */
function card(shop) {
  const text = element("div", "", element("h2", {}, shop.name), element("p", "muted", shop.area), rating(shop));
  const cover = picture(shop);
  hasSale(shop).then((has) => has && cover.append(element("b", "on-sale", words.flashSale)), failureOf);
  return element("li", {}, element("a", { id: `shop-${shop.id}`, className: "card", href: `#/shop/${shop.id}` }, cover, text));
}

/** @param {Shop} shop */
async function hasSale(shop) {
  /** @type {import("../api.js").Voucher[]} */
  const vouchers = await get(`/voucher/list/${shop.id}`);
  const sales = vouchers.filter((voucher) => voucher.type === 1).filter((sale) => sale.stock > 0 && !sale.paused);
  if (sales.length > 0) await knowClock();
  return sales.some((sale) => sale.endMillis > now());
}

/**
 * The shop's first picture. The page loads nothing from other sites, so an external one is replaced by an initial.
 * @param {Shop} shop
 */
export function picture(shop) {
  const [src] = shop.images.split(",");
  const initial = element("span", { ariaHidden: "true" }, [...shop.name][0]);
  const image = /^\/[^/\\]/.test(src) && element("img", { src, alt: "" });
  if (image) image.onerror = () => image.replaceWith(initial);
  return element("div", `picture tint-${(shop.id + Math.floor(shop.id / 6)) % 6}`, image || initial);
}

/** @param {Shop} shop */
export function rating({ score, comments, avgPrice }) {
  return element(
    "p",
    "rating",
    element("b", {}, `★ ${(score / 10).toFixed(1)}`),
    element("span", "reviews", words.reviews(comments)),
    avgPrice !== undefined && element("span", {}, words.perPerson(avgPrice)),
  );
}

// The page of shops: finding one's id, importing many, and their types.

import { get, write } from "./api.js";
import { element } from "./dom.js";
import { actions, ask, button, card, done, input, lines, searchBar, table } from "./parts.js";

/** @typedef {{id: number, name?: string, icon?: string, sort?: number}} ShopType */
/** @typedef {{id: number, name: string, typeId: number, address: string}} Shop */

/** @param {URLSearchParams} query */
export async function shopsPage(query) {
  const name = query.get("name") ?? "";
  /** @type {ShopType[]} */
  const types = await get("/shop-type/list");
  const shopCells = (/** @type {Shop} */ shop) => [
    lines(element("a", { href: `#sales?shopId=${shop.id}`, title: "Its sales" }, shop.name), `#${shop.id}`),
    types.find((type) => type.id === shop.typeId)?.name ?? `#${shop.typeId}`,
    shop.address,
  ];
  const shops = await table(["Shop", "Type", "Address"], () => get("/shop/of/name", { name }), shopCells);
  const typeList = await table(["Type", "Place", ""], async (last) => (last ? [] : types), typeCells);
  const bar = searchBar("shops", input("Name", "name", { value: name }));
  const finding = card("Shops", [], bar, shops, element("p", "hint", "The first ten that match."));
  return [importCard(), element("div", "pair", finding, card("Types", [button("New type", () => editType())], typeList))];
}

function importCard() {
  const file = element("input", { id: "shops-file", type: "file", accept: ".csv,.tsv,.txt" });
  async function importFile() {
    const chosen = file.files?.[0];
    if (!chosen) return file.click();
    // A file that is corrected has to be chosen again, or the browser refuses to send it.
    const ids = await write("POST", "/internal/shops/import", chosen).finally(() => (file.value = ""));
    done(`Imported ${ids.length} ${ids.length === 1 ? "shop" : "shops"}.`);
  }
  const columns = "A CSV file with the columns name, type, longitude and latitude, and any of area, address, images, avgPrice, openHours, score, sold and comments. If a line has a mistake, nothing is imported.";
  const bar = element("div", "bar", element("label", {}, "File", file), button("Import", importFile, "primary"));
  return card("Import shops", [], bar, element("p", "hint", columns));
}

/** @param {ShopType} type */
function typeCells(type) {
  const remove = () =>
    ask({ title: `Delete “${type.name}”?`, verb: "Delete" }, async () => {
      await write("DELETE", `/shop-type/${type.id}`);
      return `“${type.name}” is deleted.`;
    });
  return [lines(type.name, `#${type.id}`), `${type.sort ?? ""}`, actions(button("Edit", () => editType(type)), button("Delete", remove, "danger"))];
}

/** @param {ShopType} [old] */
function editType(old) {
  const inputs = [
    input("Name", "name", { required: true, maxLength: 32, value: old?.name ?? "" }),
    input("Place in the list", "sort", { type: "number", min: "0", value: `${old?.sort ?? ""}` }),
    input("The icon’s URL", "icon", { maxLength: 255, value: old?.icon ?? "" }),
  ];
  ask({ title: old ? `Edit “${old.name}”` : "A new type", verb: "Save", inputs }, async (values) => {
    await write(old ? "PUT" : "POST", old ? `/shop-type/${old.id}` : "/shop-type", { ...values, sort: Number(values.sort) });
    return `“${values.name}” is saved.`;
  });
}

// The page of users.

import { get, write } from "./api.js";
import { element } from "./dom.js";
import { actions, ask, badge, button, card, choice, done, input, lines, messageOf, searchBar, table } from "./parts.js";

/** @typedef {{userId: number, nickName?: string, phone?: string, externalId?: string, banned?: boolean}} User */

/** @param {URLSearchParams} query */
export async function usersPage(query) {
  const [key, text, banned] = [query.get("by") ?? "phone", query.get("text") ?? "", query.get("banned") ?? ""];
  const bar = searchBar(
    "users",
    choice("Find by", "by", { phone: "Phone", userId: "User id", externalId: "External id" }, key),
    input("Value", "text", { value: text }),
    choice("Show", "banned", { "": "everybody", true: "the banned" }, banned),
  );
  const load = (/** @type {User | undefined} */ last) => get("/internal/users", { [key]: text, banned, before: `${last?.userId ?? ""}` });
  const list = await table(["User", "Login", "State", ""], load, cells).catch((error) => element("p", "empty failed", messageOf(error)));
  return [card("Users", [], bar, list)];
}

/** @param {User} user */
function cells({ userId, nickName, phone, externalId, banned }) {
  const [name, url] = [nickName || `#${userId}`, `/internal/users/${userId}`];
  const unban = () => write("POST", `${url}/unban`).then(() => done(`${name} may log in again.`));
  const ban = () =>
    ask({ title: `Ban ${name}?`, note: "Their logins end, and they cannot log in. Their orders stay as they are.", verb: "Ban" }, async () => {
      await write("POST", `${url}/ban`);
      return `${name} is banned.`;
    });
  return [
    lines(element("a", { href: `#orders?by=userId&text=${userId}`, title: "Their orders" }, name), `#${userId}`),
    phone ?? externalId,
    banned ? badge("Banned", "critical") : badge("Active", "good"),
    actions(banned ? button("Lift the ban", unban) : button("Ban", ban, "danger")),
  ];
}

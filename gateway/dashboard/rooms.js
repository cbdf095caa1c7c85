// The waiting rooms, and the controls that steer them.

import { call, cause } from "./api.js";
import { find, html, show } from "./dom.js";
import { count, span } from "./format.js";
import { numbers, state } from "./parts.js";

/** @import { Room } from "./types.js" */

/** Each state's badge, and the actions that lead out of it. @type {Record<Room["state"], [Parameters<typeof state>, string[]]>} */
const STATES = {
  not_open: [["", "Not open yet"], ["open", "pause", "close"]],
  open: [["good", "Open"], ["pause", "close", "sold-out"]],
  paused: [["warning", "Paused"], ["resume", "close", "sold-out"]],
  closed: [["warning", "Closed"], ["resume"]],
  sold_out: [["warning", "Sold out"], ["resume"]],
};
/** @type {Record<string, string>} */
const ACTIONS = { open: "Open now", pause: "Pause", resume: "Resume", close: "Close", "sold-out": "Sold out" };
/** These cannot be taken back, or tell everybody in line to go home. */
const CONFIRMED = ["open", "close", "sold-out"];

/** Each room keeps its element, so that a half-typed rate never ends up beside another room. @type {Map<string, Element>} */
const shown = new Map();

/** @param {Room[]} rooms */
export function showRooms(rooms) {
  find("#rooms-card").hidden = rooms.length === 0;
  for (const [name, form] of shown) {
    if (!rooms.some((room) => room.name === name) && shown.delete(name)) form.remove();
  }
  for (const room of rooms) {
    const form = shown.get(room.name) ?? find("#rooms").appendChild(html("form", { class: "room", "data-room": room.name }));
    shown.set(room.name, form);
    show(form, ...contents(room));
  }
}

/** @param {Room} room */
function contents({ name, rate, active, waiting, inside, admitted, wait_seconds, whole_fleet, ...room }) {
  const [badge, actions] = STATES[room.state];
  // Without Redis, this node only knows its own share.
  const known = (/** @type {string} */ figure) => (whole_fleet ? figure : "unknown");
  return [
    html("h3", {}, `${name} `, state(...badge)),
    numbers([
      ["Waiting", known(count(waiting))],
      ["Inside", known(active ? `${count(inside)} of ${count(active)}` : count(inside))],
      ["Wait", known(span(wait_seconds))],
      ["Admitted", known(count(admitted))],
      ["Rate", rate],
    ]),
    html(
      "div",
      { class: "fields" },
      html("input", { name: "rate", "aria-label": `New rate for ${name}`, placeholder: rate, required: "" }),
      html("button", {}, "Set rate"),
      ...actions.map((action) => html("button", { type: "button", value: action }, ACTIONS[action])),
    ),
  ];
}

/** @type {(form: HTMLFormElement, action: string, body?: object) => Promise<void>} */
async function change(form, action, body = {}) {
  const name = form.dataset.room ?? "";
  if (CONFIRMED.includes(action) && !confirm(`${ACTIONS[action]}: ${name}?`)) return;
  show("#rooms-result", "Changing…");
  try {
    const room = /** @type {Room} */ (await call(`rooms/${encodeURIComponent(name)}/${action}`, body));
    form.reset();
    show(form, ...contents(room));
    show("#rooms-result", `${name} is ${STATES[room.state][0][1].toLowerCase()}, at ${room.rate}.`);
  } catch (error) {
    show("#rooms-result", html("span", { class: "failed" }, `${name}: ${cause(error)}.`));
  }
}

export function initRooms() {
  find("#rooms").addEventListener("click", ({ target }) => {
    if (target instanceof HTMLButtonElement && target.form && target.value) change(target.form, target.value);
  });
  find("#rooms").addEventListener("submit", (event) => {
    event.preventDefault();
    if (event.target instanceof HTMLFormElement) change(event.target, "rate", Object.fromEntries(new FormData(event.target)));
  });
}

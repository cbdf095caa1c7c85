// What the console's pages are made of: cards, tables, buttons, forms, and the line that reports an outcome.

import { Failure } from "./api.js";
import { element, fill, whileDisabled } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {Record<string, string>} Values A form's inputs by name. A ticked box is `on`. */

const PAGE_SIZE = 100;

/**
 * @param {string} text Nothing hides the line.
 * @param {"good" | "critical"} [tone]
 */
export function tell(text, tone = "good") {
  Object.assign(document.getElementById("outcome") ?? {}, { textContent: text, hidden: !text, className: `notice ${tone}` });
}

/** Any other error than a `Failure` is a bug, and is rethrown. @param {unknown} error */
export function messageOf(error) {
  if (error instanceof Failure) return error.message;
  throw error;
}

/** Reports what an action has done, and shows the page anew. @param {string} text */
export function done(text) {
  tell(text);
  dispatchEvent(new Event("outdated"));
}

/**
 * @param {string} label
 * @param {() => unknown} action
 */
export function button(label, action, className = "") {
  const node = element("button", { type: "button", className, value: label }, label);
  node.onclick = () => whileDisabled(node, async () => void (await action())).catch((error) => tell(messageOf(error), "critical"));
  return node;
}

/** @type {(title: string, tools: Child[], ...content: Child[]) => HTMLElement} */
export function card(title, tools, ...content) {
  return element("section", "card", element("div", "heading", element("h2", {}, title), ...tools), ...content);
}

/** A cell's text, with smaller lines below it. @type {(text: Child, ...notes: (string | false | undefined)[]) => HTMLElement} */
export function lines(text, ...notes) {
  return element("div", {}, text, ...notes.map((note) => (note ? element("small", {}, note) : undefined)));
}

/** @type {(...buttons: Child[]) => HTMLElement} */
export function actions(...buttons) {
  return element("div", "actions", ...buttons);
}

/** @type {(text: string, tone: string) => HTMLElement} */
export function badge(text, tone) {
  return element("span", `state ${tone}`, text);
}

/**
 * A table that loads a hundred rows at a time.
 * @template Item
 * @param {string[]} columns
 * @param {(last?: Item) => Promise<Item[]>} load
 * @param {(item: Item) => Child[]} cells
 */
export async function table(columns, load, cells) {
  const body = element("tbody", {});
  /** @type {Item | undefined} */
  let last;
  const more = button("Show more", addPage, "more");

  async function addPage() {
    const items = await load(last);
    for (const item of items) {
      const row = body.appendChild(element("tr", {}));
      cells(item).forEach((cell, index) => (row.appendChild(element("td", {}, cell)).dataset.label = columns[index]));
    }
    last = items.at(-1);
    more.hidden = items.length !== PAGE_SIZE;
  }

  await addPage();
  if (!last) return element("p", "empty", "There are none.");
  const head = element("thead", {}, element("tr", {}, ...columns.map((column) => element("th", {}, column))));
  return element("div", "scroll", element("table", {}, head, body), more);
}

/** @type {(label: string, name: string, properties?: Partial<HTMLInputElement>) => HTMLElement} */
export function input(label, name, properties = {}) {
  return element("label", {}, label, element("input", { name, autocomplete: "off", ...properties }));
}

/** @type {(label: string, name: string, options: Record<string, string>, chosen?: string | null) => HTMLElement} */
export function choice(label, name, options, chosen) {
  const items = Object.entries(options).map(([value, text]) => element("option", { value, selected: value === chosen }, text));
  return element("label", {}, label, element("select", { name }, ...items));
}

/** @param {HTMLFormElement} form */
function valuesOf(form) {
  return /** @type {Values} */ (Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()])));
}

/** A form whose values go into the page's address, so that a search can be reloaded. @type {(page: string, ...inputs: Child[]) => HTMLElement} */
export function searchBar(page, ...inputs) {
  const form = element("form", { className: "bar", role: "search" }, ...inputs, element("button", {}, "Find"));
  form.onsubmit = (event) => {
    event.preventDefault();
    history.pushState(null, "", `#${page}?${new URLSearchParams(Object.entries(valuesOf(form)).filter(([, value]) => value))}`);
    done("");
  };
  return form;
}

/**
 * Opens a dialog, which stays open with the cause if its action fails.
 * @param {{title: string, note?: string, verb: string, inputs?: Child[]}} content
 * @param {(values: Values) => Promise<string>} action Returns what it has done.
 */
export function ask({ title, note, verb, inputs = [] }, action) {
  const problem = element("p", { className: "failed", role: "alert" });
  const submit = element("button", "primary", verb);
  const closing = element("div", "closing", problem, button("Back", () => dialog.close()), submit);
  const form = element("form", {}, element("h2", {}, title), element("p", "hint", note), element("div", "inputs", ...inputs), closing);
  /** @type {HTMLDialogElement} */
  const dialog = element("dialog", { className: "card", ariaLabel: title, onclose: () => dialog.remove() }, form);

  async function act() {
    const outcome = await action(valuesOf(form));
    dialog.close();
    done(outcome);
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    whileDisabled(submit, act).catch((error) => fill(problem, messageOf(error)));
  };
  document.body.append(dialog);
  dialog.showModal();
}

/** `2027-03-01 10:00`, in the shop's time zone as the backend gives it. @param {string} [time] */
export function shortTime(time = "") {
  return time.slice(0, 16).replace("T", " ");
}

// Builds elements. A string always becomes a text node, so nothing that a client sent is ever read as markup.

/** @typedef {Node | string | false | null} Child */
/** @typedef {Record<string, string | number>} Attributes */

/** @type {(element: Element, attributes: Attributes, children: Child[]) => Element} */
function populate(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => Element} */
export const html = (tag, attributes = {}, ...children) => populate(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => Element} */
export const svg = (tag, attributes = {}, ...children) =>
  populate(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {new () => T} [kind]
 * @returns {T}
 */
export function find(selector, kind) {
  const element = document.querySelector(selector);
  if (!(element instanceof (kind ?? HTMLElement))) throw new Error(`the page has no ${selector}`);
  return /** @type {T} */ (element);
}

/**
 * Sets an element's children. Only what differs is changed, so that focus and selected text survive an update.
 * @param {Element | string} target an element or its selector
 * @param {Child[]} children
 */
export function show(target, ...children) {
  patch(typeof target === "string" ? find(target) : target, html("div", {}, ...children));
}

/** @type {(shown: Element, wanted: Element) => void} */
function patch(shown, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, index) => {
    const old = shown.childNodes[index];
    if (!old) {
      shown.append(child);
    } else if (old.nodeName !== child.nodeName) {
      old.replaceWith(child);
    } else if (old instanceof Element && child instanceof Element) {
      for (const name of old.getAttributeNames()) if (!child.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of child.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      patch(old, child);
    } else if (old.nodeValue !== child.nodeValue) {
      old.nodeValue = child.nodeValue;
    }
  });
  while (shown.childNodes.length > children.length) shown.lastChild?.remove();
}

// Builds elements. Strings always become text nodes, so nothing from the server is read as markup.

/** @typedef {Node | string | false | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} properties The element's properties, or just its class.
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties, ...children) {
  const node = document.createElement(tag);
  Object.assign(node, typeof properties === "string" ? { className: properties } : properties);
  fill(node, ...children);
  return node;
}

/**
 * Replaces a node's children, leaving out the absent ones.
 * @param {Element} node
 * @param {...Child} children
 */
export function fill(node, ...children) {
  node.replaceChildren(...children.filter((child) => child !== false && child !== undefined));
}

/**
 * @param {string} label
 * @param {HTMLInputElement} input
 * @param {Child} [beside]
 */
export function field(label, input, beside) {
  return element("div", "field", element("label", { htmlFor: input.id }, label), element("div", "row", input, beside));
}

/**
 * Runs an action with its button disabled, so that it cannot be started twice.
 * @param {HTMLButtonElement} button
 * @param {() => Promise<void>} action
 */
export async function whileDisabled(button, action) {
  button.disabled = true;
  try {
    await action();
  } finally {
    button.disabled = false;
  }
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resume) => setTimeout(resume, milliseconds));
}

/**
 * Sets the text only if it changed. Replacing a text node between mousedown and mouseup can lose the click.
 * @param {HTMLElement} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

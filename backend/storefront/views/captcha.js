// Asks the buyer to solve a sale's captcha.

import { failureOf, get, post } from "../api.js";
import { element, field, fill, whileDisabled } from "../dom.js";
import { words } from "../words.js";

/**
 * @param {number} saleId
 * @param {HTMLElement} place Where the form is shown.
 * @returns {Promise<string>} The private path that the answer unlocks.
 */
export async function solveCaptcha(saleId, place) {
  const draw = () => get(`/voucher-order/captcha/${saleId}`);
  const picture = element("img", { src: await draw(), alt: words.captcha });
  const input = element("input", { id: `captcha-${saleId}`, inputMode: "numeric", autocomplete: "off", required: true });
  const another = element("button", { type: "button", className: "link another" }, words.newPicture);
  const note = element("p", "problem");
  const answer = field(words.captcha, input, element("button", {}, words.confirm));
  const form = element("form", "captcha", picture, answer, another, note);

  async function redraw() {
    [picture.src, input.value, note.textContent] = [await draw(), "", ""];
    input.focus();
  }
  another.onclick = () => whileDisabled(another, redraw).catch((error) => (note.textContent = failureOf(error).message));

  fill(place, form);
  input.focus();
  await new Promise((submitted) => {
    form.onsubmit = (event) => submitted(event.preventDefault());
  });
  fill(place);
  return post(`/voucher-order/path/${saleId}`, { answer: input.value.trim() });
}

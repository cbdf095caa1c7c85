// The form that sets the user's password.

import { failureOf, post } from "../api.js";
import { element, field, whileDisabled } from "../dom.js";
import { session } from "../session.js";
import { words } from "../words.js";

export function passwordForm() {
  const input = element("input", { id: "new-password", type: "password", autocomplete: "new-password" });
  Object.assign(input, { required: true, minLength: 8, maxLength: 128 });
  const save = element("button", "quiet", words.confirm);
  const note = element("p", { id: "password-note", className: "muted", role: "status" }, words.passwordRule);
  const form = element("form", "password", element("h2", "heading", words.setPassword), field(words.newPassword, input, save), note);

  async function setPassword() {
    await post("/user/password", { password: input.value }, "PUT");
    form.reset();
    Object.assign(note, { className: "notice", textContent: words.passwordSet });
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    whileDisabled(save, setPassword).catch((error) => {
      Object.assign(note, { className: "problem", textContent: session.notice(failureOf(error)).message });
    });
  };
  return form;
}

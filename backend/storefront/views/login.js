// The login dialog: by code, or by password.

import { failureOf, post } from "../api.js";
import { element, field, pause, whileDisabled } from "../dom.js";
import { session } from "../session.js";
import { words } from "../words.js";

const RESEND_SECONDS = 60;

/** @returns {Promise<boolean>} Whether the user logged in. */
export function askToLogIn() {
  const phone = element("input", { id: "phone", type: "tel", autocomplete: "tel", placeholder: words.phoneExample });
  const code = element("input", { id: "code", inputMode: "numeric", autocomplete: "one-time-code" });
  const password = element("input", { id: "password", type: "password", autocomplete: "current-password" });
  const send = element("button", { id: "send-code", type: "button", className: "quiet" }, words.sendCode);
  const submit = element("button", { id: "submit-login" }, words.logIn);
  const other = element("button", { id: "other-way", type: "button", className: "link" }, words.usePassword);
  const close = element("button", { type: "button", className: "close", ariaLabel: words.close }, "×");
  const note = element("p", { id: "login-note", className: "muted", role: "status" }, words.firstLogin);
  const [byCode, byPassword] = [field(words.code, code, send), field(words.password, password)];
  const title = element("h2", {}, words.logIn);
  const form = element("form", {}, title, field(words.phone, phone), byCode, byPassword, note, submit, other, close);
  const dialog = element("dialog", { ariaLabel: words.logIn }, form);

  const digits = () => phone.value.replace(/[\s-]/g, "");
  /** @type {(kind: string, text: string) => void} */
  const tell = (className, textContent) => void Object.assign(note, { className, textContent });
  const complain = (/** @type {unknown} */ error) => tell("problem", failureOf(error).message);

  async function sendCode() {
    const sent = await post(`/user/code?${new URLSearchParams({ phone: digits() })}`);
    tell("notice", sent?.delivery === "log" ? words.codeLogged : words.codeSent);
    code.focus();
    const sentTo = digits();
    for (let left = RESEND_SECONDS; left > 0 && dialog.open && digits() === sentTo; left -= 1) {
      send.textContent = `${left} s`;
      await pause(1000);
    }
    send.textContent = words.sendCode;
  }

  async function logIn() {
    await session.logIn({ phone: digits(), ...(byCode.hidden ? { password: password.value } : { code: code.value }) });
    dialog.close();
  }

  byPassword.hidden = true;
  close.onclick = () => dialog.close();
  send.onclick = () => whileDisabled(send, sendCode).catch(complain);
  other.onclick = () => {
    [byCode.hidden, byPassword.hidden] = [byPassword.hidden, byCode.hidden];
    other.textContent = byCode.hidden ? words.useCode : words.usePassword;
    tell("muted", byCode.hidden ? "" : words.firstLogin);
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    whileDisabled(submit, logIn).catch(complain);
  };

  document.body.append(dialog);
  dialog.showModal();
  return new Promise((closed) => {
    dialog.onclose = () => {
      dialog.remove();
      closed(session.user !== undefined);
    };
  });
}

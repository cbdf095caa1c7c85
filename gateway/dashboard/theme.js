// The light or dark theme. It follows the system setting until the user clicks the button.

import { find } from "./dom.js";

const CHOICE = "levee-theme";

export function initThemeToggle() {
  const [button, system] = [find("#theme"), matchMedia("(prefers-color-scheme: dark)")];
  const theme = () => localStorage.getItem(CHOICE) ?? (system.matches ? "dark" : "light");
  const apply = () => {
    document.documentElement.dataset.theme = theme();
    button.ariaPressed = String(theme() === "dark");
  };
  button.addEventListener("click", () => {
    localStorage.setItem(CHOICE, theme() === "dark" ? "light" : "dark");
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}

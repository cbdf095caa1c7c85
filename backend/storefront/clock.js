// The server's clock, by which sales open. The device's clock may be minutes off.

import { failureOf, get } from "./api.js";
import { words } from "./words.js";

/** @type {number | undefined} */
let offset;

/** Measures the offset to the server's clock, assuming that it was read halfway through the round trip. */
export async function setClock() {
  const asked = Date.now();
  offset = (await get("/time")) - (asked + Date.now()) / 2;
}

/** Measures the offset, unless that has been done. If the server's clock cannot be read, the device's is used. */
export async function knowClock() {
  if (offset === undefined) await setClock().catch(failureOf);
}

export function now() {
  return Date.now() + (offset ?? 0);
}

/**
 * The time left until `moment`, such as `2 d 03:59:08`.
 * @param {number} moment In epoch milliseconds.
 */
export function countdown(moment) {
  const seconds = Math.max(0, Math.ceil((moment - now()) / 1000));
  const days = Math.floor(seconds / 86_400);
  const rest = new Date(seconds * 1000).toISOString().slice(11, 19);
  return days > 0 ? `${words.days(days)} ${rest}` : rest;
}

// Waits in a sale's waiting room. The gateway keeps the place in a cookie, so a reload or a closed tab loses nothing.

import { Failure, Waiting } from "./api.js";
import { pause } from "./dom.js";

/** @typedef {import("./api.js").Notice} Notice */

/**
 * Makes a call, and makes it again whenever the room says that it is this buyer's turn.
 * @template T
 * @param {{saleId: number, left: AbortSignal, onNotice: (notice: Notice) => void}} waiter
 * @param {() => Promise<T>} call
 * @returns {Promise<T>}
 */
export async function inLine({ saleId, left, onNotice }, call) {
  for (let hasWaited = false; ; hasWaited = true) {
    /** @type {Notice | undefined} */
    let notice;
    try {
      return await call();
    } catch (error) {
      const isPassing = hasWaited && error instanceof Failure && error.isPassing;
      if (!(error instanceof Waiting || isPassing)) throw error;
      if (error instanceof Waiting) notice = error.notice;
      else await pause(1000);
    }
    while (notice) {
      if (notice.state === "sold_out") throw new Failure("sold_out");
      onNotice(notice);
      await pause(notice.retry_seconds * 1000);
      if (left.aborted) throw new Failure("left");
      notice = await poll(saleId, notice);
    }
  }
}

/**
 * The gateway answers this by itself. If it cannot be reached, the last notice stays.
 * @param {number} saleId
 * @param {Notice} last
 * @returns {Promise<Notice | undefined>} Nothing once it is time to ask again.
 */
async function poll(saleId, last) {
  try {
    const response = await fetch(`/.levee/rooms/sale.${saleId}`, { signal: AbortSignal.timeout(10_000) });
    const answer = response.status === 404 ? {} : await response.json();
    return answer.state ? answer : undefined;
  } catch {
    return last;
  }
}

// Calls the backend through the gateway. The login token is in an HttpOnly cookie.

import { language, words } from "./words.js";

/**
 * @typedef {object} Shop
 * @property {number} id
 * @property {string} name
 * @property {number} typeId
 * @property {string} images
 * @property {string} [area]
 * @property {string} address
 * @property {number} [avgPrice]
 * @property {number} comments
 * @property {number} score
 * @property {string} [openHours]
 */
/** @typedef {{id: number, name?: string}} ShopType */
/** @typedef {{id: number, title: string, subTitle?: string, rules?: string, payValue: number, actualValue: number, currency: string}} Offer */
/** @typedef {Offer & {type: 1, stock: number, beginMillis: number, endMillis: number, captcha?: boolean, queue?: boolean, paused?: boolean}} Sale */
/** @typedef {Sale | Offer & {type: 0}} Voucher */
/**
 * @typedef {object} Order
 * @property {string} id
 * @property {"queued" | "created" | "failed" | "unknown"} state
 * @property {"unpaid" | "paid" | "used" | "cancelled" | "refunded"} [status]
 * @property {number} voucherId
 * @property {string} [title]
 * @property {number} [shopId]
 * @property {string} [shopName]
 * @property {number} [price]
 * @property {string} [currency]
 * @property {number} [payByMillis]
 * @property {string} [payUrl]
 * @property {string} [code]
 * @property {string} [cancelledBy]
 */
/** @typedef {{id: number, nickName?: string}} User */
/** @typedef {{tier: string, milliseconds: number}} Trip */

export class Failure extends Error {
  /**
   * @param {string} code
   * @param {string} [message]
   */
  constructor(code, message) {
    super(words.failures[code] ?? message);
    this.code = code;
  }

  /** Whether the same request may well succeed in a moment. */
  get isPassing() {
    return ["offline", "unavailable", "busy", "rate_limited"].includes(this.code);
  }
}

/** @typedef {{state: string, position: number | null, wait_seconds: number | null, retry_seconds: number}} Notice */

/** The gateway's waiting room has not let the request through. */
export class Waiting extends Failure {
  /** @param {Notice} notice */
  constructor(notice) {
    super("unavailable");
    this.notice = notice;
  }
}

/**
 * Returns the error as a `Failure` to show to the user. Any other error is a bug, and is rethrown.
 * @param {unknown} error
 */
export function failureOf(error) {
  if (error instanceof Failure) return error;
  throw error;
}

/**
 * @param {string} path
 * @param {(trip: Trip) => void} [onTrip] Called with the tier that answered and the time taken.
 */
export function get(path, onTrip) {
  return call(path, {}, onTrip);
}

/**
 * @param {string} path
 * @param {object} [body]
 */
export function post(path, body, method = "POST") {
  return call(path, { method, body: body && JSON.stringify(body) });
}

/**
 * @param {string} path
 * @param {RequestInit} options
 * @param {(trip: Trip) => void} [onTrip]
 * @returns {Promise<any>} The envelope's `data`.
 */
async function call(path, options, onTrip) {
  const began = performance.now();
  const headers = { "accept-language": language, ...(options.body && { "content-type": "application/json" }) };
  const response = await fetch(`/api${path}`, { ...options, headers, signal: AbortSignal.timeout(20_000) }).catch(() => {
    throw new Failure("offline");
  });
  const status = response.headers.get("cache-status") ?? "";
  onTrip?.({ tier: /levee; hit;.*detail=(\w+)/.exec(status)?.[1] ?? "origin", milliseconds: performance.now() - began });

  // An error from the gateway itself, such as a 429, has no JSON envelope.
  const envelope = await response.json().catch(() => undefined);
  if (envelope?.success) return envelope.data;
  if (envelope?.state) throw new Waiting({ ...envelope, retry_seconds: Number(response.headers.get("retry-after")) });
  const code = envelope?.errorCode ?? (response.status === 429 ? "too_many_attempts" : "unavailable");
  throw new Failure(code, envelope?.errorMsg);
}

// Calls the backend's admin routes. The token is kept for this tab only.

const TOKEN = "levee-console-token";

/** Its message is for the operator. */
export class Failure extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if there was no response.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const token = {
  isSet: () => sessionStorage.getItem(TOKEN) !== null,
  set: (/** @type {string} */ value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

/**
 * @param {string} path
 * @param {RequestInit & {headers?: Record<string, string>}} [options]
 */
export async function request(path, options = {}) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(TOKEN)}`, "accept-language": "en", ...options.headers };
  // Relative, so that the console also works under a prefix.
  return fetch(`../..${path}`, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new Failure("The backend did not answer.", 0);
  });
}

/**
 * @param {Response} response
 * @returns {Promise<any>} The envelope's `data`.
 */
export async function dataOf(response) {
  const envelope = await response.json().catch(() => undefined);
  if (envelope?.success) return envelope.data;
  throw new Failure(envelope?.errorMsg ?? `The backend answered ${response.status}.`, response.status);
}

/**
 * @param {string} path
 * @param {Record<string, string>} [query]
 */
export async function get(path, query = {}) {
  return dataOf(await request(`${path}?${queryOf(query)}`));
}

/**
 * The keys of the writes whose outcome is unknown, by request. Trying one again uses the same key, so it cannot count twice.
 * @type {Map<string, string>}
 */
const unsettled = new Map();

/**
 * @param {"POST" | "PUT" | "DELETE"} method
 * @param {string} path
 * @param {object} [body] JSON, or a file.
 */
export async function write(method, path, body = {}) {
  const isFile = body instanceof File;
  const identity = JSON.stringify([method, path, isFile ? [body.name, body.lastModified] : body]);
  const key = unsettled.get(identity) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  unsettled.set(identity, key);
  const headers = { "idempotency-key": key, "content-type": isFile ? "text/csv" : "application/json" };
  const response = await request(path, { method, headers, body: isFile ? body : JSON.stringify(body) });
  if (response.status < 500) unsettled.delete(identity);
  return dataOf(response);
}

/** A query string without the empty values. @param {Record<string, string>} values */
export function queryOf(values) {
  return new URLSearchParams(Object.entries(values).filter(([, value]) => value !== ""));
}

// Calls the admin API. Paths are relative, so the page also works behind a proxy's prefix.

const TOKEN = "levee-token";
const TIMEOUT_MS = 10_000;

/** An error response from the admin API. */
export class ApiError extends Error {
  /** @param {number} status @param {string} cause */
  constructor(status, cause) {
    super(cause);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {string | null} token */
export function useToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

/**
 * Sends a GET, or a POST if there is a body.
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<unknown>}
 */
export async function call(path, body) {
  const headers = new Headers(body && { "Content-Type": "application/json" });
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN)}`);
  const method = body ? "POST" : "GET";
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.ok) return response.json();
  const failure = await response.json().catch(() => ({}));
  throw new ApiError(response.status, failure.error ?? `status ${response.status}`);
}

/** @type {(error: unknown) => string} */
export const cause = (error) => (error instanceof ApiError ? error.message : "the gateway does not answer");

// The sign-in lives in this origin's storage, which no other port can read.
const tokenKey = "procura sign-in";

/** What the console refused, or failed to do. */
export class Problem extends Error {
  /** @param {string} detail @param {boolean} signedOut */
  constructor(detail, signedOut) {
    super(detail);
    this.signedOut = signedOut;
  }
}

/**
 * @template T
 * @param {string} method @param {string} path @param {unknown} [body] @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export async function call(method, path, body, signal) {
  const response = await fetch(`api/${path}`, {
    method,
    signal,
    headers: { Authorization: `Bearer ${localStorage.getItem(tokenKey) ?? ""}` },
    body: JSON.stringify(body),
  });
  const result = await response.json();
  if (!response.ok) throw new Problem(result.detail, result.code === "invalid_token");
  return result;
}

/**
 * @template T
 * @param {string} path @param {Record<string, string | number>} [query] @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export function get(path, query = {}, signal) {
  const given = Object.entries(query).filter(([, value]) => value);
  return call("GET", `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`, undefined, signal);
}

/** Trades the code in a sign-in link for a token, and takes it out of the address bar. */
export async function redeemLink() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (!code) return;
  history.replaceState(null, "", location.pathname);
  /** @type {{token: string}} */
  const { token } = await call("POST", "sign-in", { code });
  localStorage.setItem(tokenKey, token);
}

export function forgetSignIn() {
  localStorage.removeItem(tokenKey);
}

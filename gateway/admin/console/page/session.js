// Who is signed in, and all that the page holds for them. The token lives in this tab's sessionStorage alone.

const TOKEN = "usher.token";
const NAMESPACE = "usher.namespace";

/**
 * Whether "usher console" serves the page, which then has a local secret for its token. The admin port never speaks
 * plain HTTP.
 */
export const behindCommand =
  location.protocol === "http:" && ["127.0.0.1", "localhost", "[::1]"].includes(location.hostname);

/** @type {Map<() => unknown, unknown>} */
const memory = new Map();

export const session = {
  token: () => sessionStorage.getItem(TOKEN),
  /** Gives the namespace that the user works in, or "". */
  namespace: () => sessionStorage.getItem(NAMESPACE) ?? "",
  /** @param {string} namespace */
  workIn: (namespace) => sessionStorage.setItem(NAMESPACE, namespace),
  /** @param {string} token */
  begin(token) {
    session.end();
    sessionStorage.setItem(TOKEN, token);
  },
  end() {
    sessionStorage.removeItem(TOKEN);
    sessionStorage.removeItem(NAMESPACE);
  },
};

/**
 * Makes a place for state that outlives a view, and gives the function that reads it. Whatever was loaded or pasted
 * must be kept in such a place or in the view itself, so that forgetAll and a new view leave nothing of it.
 * @template T
 * @param {() => T} initial
 * @returns {() => T}
 */
export function remembered(initial) {
  return () => {
    if (!memory.has(initial)) memory.set(initial, initial());
    return /** @type {T} */ (memory.get(initial));
  };
}

export function forgetAll() {
  memory.clear();
}

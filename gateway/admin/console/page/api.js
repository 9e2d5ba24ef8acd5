// Calls the admin API with the session's token, and notices when the token or one of its rights is refused.

import { session } from "./session.js";

/** The code of a call that got no answer from a server that serves nothing else either. */
export const UNREACHABLE = 0;
/** The code of a call that got no answer from a server that still serves its files. */
export const STALLED = 1;

// These are in milliseconds. An explanation waits for plugins, and the gateway gives it 100 s.
const READ_TIMEOUT = 10_000;
const EXPLAIN_TIMEOUT = 110_000;
const FILE_TIMEOUT = 2000;

/** A call that failed, with its HTTP code, UNREACHABLE or STALLED. */
export class Failure extends Error {
  /**
   * @param {number} code
   * @param {string} message
   */
  constructor(code, message = "") {
    super(message);
    this.code = code;
  }
}

/** @type {Map<string, boolean>} Whether the last call that needed a right was allowed. */
const granted = new Map();

export const rights = {
  /**
   * Reports whether the last call for a path, in the path's namespace, was forbidden.
   * @param {string} path
   */
  refused: (path) => granted.get(rightFor(path)) === false,
  forget: () => granted.clear(),
  /**
   * Is called for a 401, and for a 403 unless it only repeats the last answer to a GET. It must leave the view.
   * @type {(failure: Failure, unexpected: boolean) => void}
   */
  onRefused: () => {},
};

/** @param {string} path */
function rightFor(path) {
  const [resource] = path.split(/[/?]/);
  return `${resource} ${new URLSearchParams(path.split("?")[1]).get("namespace") ?? ""}`;
}

/**
 * Gets a path, or posts a body to it. It rejects only once the signal has aborted, so a view that
 * has been left never goes on; any other failure is its result.
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {string} [body]
 * @returns {Promise<T | Failure>}
 */
export async function call(path, signal, body) {
  const result = await send(path, signal, body).catch(() => diagnose(signal));
  signal.throwIfAborted();
  const right = rightFor(path);
  const before = granted.get(right);
  if (!(result instanceof Failure)) {
    granted.set(right, true);
  } else if (result.code === 401) {
    rights.onRefused(result, true);
  } else if (result.code === 403) {
    granted.set(right, false);
    const posted = body !== undefined;
    if (posted || before !== false) rights.onRefused(result, posted || before === true);
  }
  signal.throwIfAborted();
  return result;
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {string} [body]
 */
async function send(path, signal, body) {
  const token = session.token() ?? "";
  if (!/^[!-~]+$/.test(token)) return new Failure(401, "a token is one word of printable ASCII");
  const reading = body === undefined;
  const response = await fetch(`v1/${path}`, {
    method: reading ? "GET" : "POST",
    headers: { Authorization: `Bearer ${token}` },
    body,
    signal: AbortSignal.any([signal, AbortSignal.timeout(reading ? READ_TIMEOUT : EXPLAIN_TIMEOUT)]),
  });
  if (response.ok) return JSON.parse(await response.text(), reading ? undefined : keepDigits);
  const status = await response.json().catch(() => null);
  return new Failure(response.status, status?.message ?? `The answer was HTTP ${response.status}.`);
}

/**
 * Finds out why a call got no answer. The page's files need no sign-in, and so no apiserver.
 * @param {AbortSignal} signal
 */
async function diagnose(signal) {
  const limited = AbortSignal.any([signal, AbortSignal.timeout(FILE_TIMEOUT)]);
  const file = await fetch("icon.svg", { method: "HEAD", signal: limited }).catch(() => null);
  return new Failure(file?.ok ? STALLED : UNREACHABLE);
}

/**
 * Keeps an object's 64-bit integers from being rounded, where the browser can.
 * @param {string} _key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function keepDigits(_key, value, context) {
  const rounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return rounded && context?.source && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
}

/**
 * Gets a path now and then again and again, one call at a time, while the tab is visible. It stops at a
 * 403, which asking again would only add to the audit log.
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {number} pause in milliseconds
 * @param {(result: T | Failure) => void} receive
 */
export async function poll(path, signal, pause, receive) {
  while (!signal.aborted) {
    /** @type {T | Failure} */
    const result = await call(path, signal);
    receive(result);
    if (result instanceof Failure && result.code === 403) return;
    do await new Promise((resolve) => setTimeout(resolve, pause));
    while (document.hidden && !signal.aborted);
  }
}

// The address after the #: /section/name?filters. Every view can be linked to and reloaded.

import { remembered, session } from "./session.js";

/** @import { Failure } from "./api.js" */

/**
 * @typedef {object} Place
 * @property {string} section
 * @property {string} name of one plugin or request; empty for the list
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal aborts when the view is left
 * @property {Failure} [refusal] the 403 for which the page has just dropped all that it held
 */

/** The address that each section's list last had. */
const lists = remembered(() => /** @type {Map<string, string>} */ (new Map()));

/**
 * @param {AbortSignal} signal
 * @param {Failure} [refusal]
 * @returns {Place}
 */
export function currentPlace(signal, refusal) {
  const [, section = "plugins", name = "", search = ""] = /^#\/([^/?]+)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  if (!name) lists().set(section, `#/${section}${search && "?"}${search}`);
  return { section, name: decode(name), query: new URLSearchParams(search), signal, refusal };
}

/** @param {string} name */
function decode(name) {
  try {
    return decodeURIComponent(name);
  } catch {
    return name;
  }
}

/**
 * @param {string} section
 * @param {string} name
 * @param {Record<string, string> | URLSearchParams} query
 */
export function address(section, name = "", query = {}) {
  const search = new URLSearchParams(query).toString();
  return `#/${section}${name && "/"}${encodeURIComponent(name)}${search && "?"}${search}`;
}

/**
 * @param {number} id
 * @param {string | null} [namespace] without which a team may not read the request
 */
export function requestAddress(id, namespace) {
  return address("decisions", String(id), namespace ? { namespace } : {});
}

/**
 * Gives the address at which a section begins. The decisions begin in the user's namespace.
 * @param {string} section
 */
export function homeAddress(section) {
  const namespace = section === "decisions" && session.namespace();
  return address(section, "", namespace ? { namespace } : {});
}

/**
 * Gives the address of a list, with the filters that it last had.
 * @param {string} section
 */
export function listAddress(section) {
  return lists().get(section) ?? homeAddress(section);
}

/**
 * Writes a list's filters into the address, without a step in the history.
 * @param {Place} place
 */
export function saveFilters({ section, query }) {
  lists().set(section, address(section, "", query));
  history.replaceState(null, "", listAddress(section));
}

/** Begins a session if the address is #token=TOKEN or #token=TOKEN&namespace=NS, and takes the token out of it. */
export function takeSignIn() {
  const [, token, namespace] = /^#token=(.*?)(?:&namespace=(.*))?$/.exec(location.hash) ?? [];
  if (token === undefined) return;
  if (token) session.begin(decode(token));
  if (namespace) session.workIn(decode(namespace));
  history.replaceState(null, "", namespace ? homeAddress("decisions") : location.pathname);
}

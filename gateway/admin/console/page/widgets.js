// The small parts that several views share.

import { UNREACHABLE } from "./api.js";
import { h } from "./dom.js";
import { narrowings, targets } from "./format.js";
import { address, listAddress } from "./place.js";

/** @import { Failure } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** @type {Record<string, string>} */
const MEANINGS = {
  early: "Called before its predecessors had answered",
  held: "Called during one entry's review, and kept for another entry's",
  "second round": "Called again, because a later mutator changed the object",
  completing: "Called as a dry run, so that this denial has the reasons of other entries too",
  Warn: "Its denials and failures become warnings, and its patch is not applied",
  Shadow: "Called off the request's path as a dry run, and only recorded",
  "failed-open": "It failed, and the request went on because its failurePolicy is Ignore",
  discarded: "An early answer that did not count",
  abandoned: "Dropped for lack of time or room; no request waited for it",
};

/**
 * Shows an outcome or a state, by its word as well as its colour.
 * @param {Outcome | "healthy" | "unhealthy" | "checking"} state
 * @param {string} [label]
 */
export function badge(state, label = state.replace("-", " ")) {
  return h("span", { class: `badge ${state}`, title: MEANINGS[state] }, label);
}

/** @param {string} label */
export function tag(label) {
  return h("span", { class: "tag", title: MEANINGS[label] }, label);
}

/** @param {Mode} [mode] */
export function modeTag(mode) {
  return mode && mode !== "Enforce" && tag(mode);
}

/** @param {Child[]} children */
export function muted(...children) {
  return h("span", { class: "muted" }, ...children);
}

/** @param {string} text */
export function code(text) {
  return h("code", {}, text);
}

/** @param {string} name */
export function pluginLink(name) {
  return h("a", { href: address("plugins", name) }, name);
}

/** @param {string} section */
export function backLink(section) {
  return h("a", { class: "back", href: listAddress(section), "data-shortcut": "Escape" }, `← All ${section}`);
}

/**
 * Makes a row that opens an address. Its first cell holds the link, which j and k move between.
 * @param {{key: string, href: string, label: Child, after?: Child}} link
 * @param {HTMLElement[]} cells
 */
export function row({ key, href, label, after }, ...cells) {
  return h("tr", { "data-key": key }, h("td", {}, h("a", { id: `row-${key}`, class: "row-link", href }, label), after), cells);
}

/**
 * @param {string} name its class
 * @param {[title: string, className?: string][]} columns
 * @param {HTMLElement[]} rows
 */
export function table(name, columns, rows) {
  const titles = columns.map(([title, className]) => h("th", { scope: "col", class: className }, title));
  return h("table", { class: name }, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows));
}

/**
 * Lists the facts that have a value.
 * @param {Record<string, Child>} all
 */
export function facts(all, className = "facts") {
  const known = Object.entries(all).filter(([, value]) => value);
  return h("dl", { class: className }, known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

/** @param {Spec} spec */
export function targetLines(spec) {
  return targets(spec).map(({ what, when }) => h("div", {}, code(what), " ", h("small", {}, when)));
}

/** @param {Spec} spec */
export function narrowingLines(spec) {
  const lines = narrowings(spec).map(({ by, term }) => h("div", {}, h("small", {}, by), " ", code(term)));
  return lines.length > 0 ? lines : [muted("none")];
}

/**
 * Stands where content would be, and says why there is none.
 * @param {string} title
 * @param {Child[]} advice
 */
export function notice(title, ...advice) {
  return h("div", { class: "card notice", "data-key": "notice", role: "status" }, h("h2", {}, title), h("p", {}, ...advice));
}

export function loading() {
  return h("p", { class: "loading", role: "status" }, "Loading…");
}

/** @param {Failure} failure */
export function failureNotice({ code, message }) {
  if (code === UNREACHABLE) return notice("The gateway does not answer", message);
  if (code === 403) return notice("Your token may not do this", message, h("br"), "Ask for that permission, or sign in with another token.");
  return notice(code === 400 || code === 413 ? "The gateway cannot use this" : `The gateway answered ${code}`, message);
}

export function noPlugins() {
  return notice("No plugins yet", "Every request is allowed. Add one with ", code("usher plugin register"), ", or as an AdmissionPlugin in the cluster or the config folder.");
}

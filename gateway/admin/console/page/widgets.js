// The small parts that several views share.

import { rights } from "./api.js";
import { h } from "./dom.js";
import { narrowings, targets } from "./format.js";
import { address, listAddress } from "./place.js";

/** @import { Child } from "./dom.js" */

/** @type {Record<string, string>} */
const MEANINGS = {
  early: "Called before its predecessors had answered",
  held: "Called early, during an earlier entry's review. Its answer was held until the apiserver came to its entry",
  "second round": "Called again, because a later mutator changed the object",
  completing: "Called as a dry run, so that this denial has the reasons of other entries too",
  Warn: "Its denials and failures become warnings, and its patch is not applied",
  Shadow: "Called off the request's path as a dry run, and only recorded",
  "failed-open": "It failed, and the request went on because its failurePolicy is Ignore",
  "would deny": "A plugin in Warn or Shadow mode denied it, which refuses nothing",
  incomplete: "Some of its reviews may be missing, and with them a change or a refusal",
  running: "A Shadow call that has not ended. No request waits for it",
  discarded: "An early answer that did not count",
  abandoned: "Dropped for lack of time or room; no request waited for it",
};

/**
 * Shows an outcome or a state, by its word as well as its colour.
 * @param {Outcome | Health} state
 * @param {string} [label]
 * @param {boolean} [harmless] whether it left the request as it was, however grave the state is
 */
export function badge(state, label = state.replace("-", " "), harmless = false) {
  const className = `badge ${state}${harmless ? " harmless" : ""}`;
  return h("span", { class: className, title: MEANINGS[label] ?? MEANINGS[state] }, label);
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

/**
 * Names a plugin, as a link for those who may see its page.
 * @param {string} name
 */
export function pluginLink(name) {
  if (rights.refused("overview")) return h("b", {}, name);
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
  const link = h("a", { id: `row-${key}`, class: "row-link", href }, label);
  return h("tr", { "data-key": key }, h("td", {}, link, after), cells);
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
  const known = Object.entries(all).filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value));
  const pairs = known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return h("dl", { class: className }, pairs);
}

/** @param {Match} spec */
export function targetLines(spec) {
  return targets(spec).map(({ what, when }) => h("div", {}, code(what), " ", h("small", {}, when)));
}

/** @param {Match} spec */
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
  const attributes = { class: "card notice", "data-key": "notice", role: "status" };
  return h("div", attributes, h("h2", {}, title), h("p", {}, ...advice));
}

export function loading() {
  return h("p", { class: "loading", role: "status" }, "Loading…");
}

export function noPlugins() {
  return notice("No plugins yet", "Every request is allowed. Add one with ", code("usher plugin register"),
    ", or as an AdmissionPlugin in the cluster or the config folder.");
}

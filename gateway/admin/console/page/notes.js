// What a plugin did and said, in the lines under its call. Long texts and lists are folded, and never cut.

import { changesOf } from "./calls.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { code, muted, pluginLink } from "./widgets.js";

/** @import { Child } from "./dom.js" */

/** Lists with more lines are folded. */
const FEW = 3;
/** Texts with more characters are folded. */
const SHORT = 240;

/** @param {Call} c */
export function notes(c) {
  const cause = c.cause?.replaceAll("_", " ") ?? "because";
  const warnings = (c.warnings ?? []).map((warning) => note("warned", "tint failed", quote(warning)));
  const lines = [
    c.detail && note(cause, "muted", c.detail),
    c.message && note(c.code ? `said ${c.code}` : "said", "muted", quote(c.message)),
    ...fold(changeNotes(c), "change"),
    c.moreChanged ? h("p", {}, muted(`and ${count(c.moreChanged, "change")} that the record has no room for`)) : null,
    ...fold(warnings, "warning"),
    c.withheld && note("withheld", "muted", muted(c.withheld)),
  ].filter(Boolean);
  return lines.length > 0 && h("div", { class: "notes" }, lines);
}

/**
 * Gives a line for each change, and begins with those that overwrote another plugin's.
 * @param {Call} c
 */
function changeNotes(c) {
  const overwrites = c.overwrote ?? [];
  const others = changesOf(c).filter(({ path }) => !overwrites.some((o) => o.path === path));
  const overwrote = () => h("span", { class: "tint failed" }, "overwrote ");
  return [
    ...overwrites.map((o) => h("p", {}, change(o), ", and so ", overwrote(), pluginLink(o.plugin))),
    ...others.map((other) => h("p", {}, c.mode !== "Enforce" && muted("proposed: "), change(other))),
  ];
}

/** @param {{path: string, text?: string}} change */
function change({ path, text = "" }) {
  return text.includes(path) ? [text] : [text, " ", muted(code(path))];
}

/**
 * @param {string} verb
 * @param {string} className
 * @param {Child} content
 */
function note(verb, className, content) {
  return h("div", { class: "note" }, h("span", { class: className }, verb), h("div", { class: "quote" }, content));
}

/**
 * @param {HTMLElement[]} lines
 * @param {string} noun what one line is
 */
function fold(lines, noun) {
  if (lines.length <= FEW + 1) return lines;
  const more = h("summary", {}, count(lines.length - FEW, `more ${noun}`));
  return [...lines.slice(0, FEW), h("details", {}, more, lines.slice(FEW))];
}

/**
 * Shows a plugin's text. A long one shows its beginning until it is opened.
 * @param {string} text
 */
function quote(text) {
  if (text.length <= SHORT) return text;
  const beginning = h("span", { class: "beginning" }, `${text.slice(0, SHORT / 2).replace(/\s+/g, " ")}… `);
  const summary = h("summary", {}, beginning, h("span", { class: "all" }, `all ${count(text.length, "character")}`));
  return h("details", {}, summary, text);
}

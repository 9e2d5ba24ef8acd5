// A review's calls on one time axis, each with what came of it, and the plugins that were not called.

import { h } from "./dom.js";
import { count, duration } from "./format.js";
import { badge, code, modeTag, muted, pluginLink, tag } from "./widgets.js";

/** @import { Child } from "./dom.js" */

const TURNS = { early: "early", second: "second round", completing: "completing" };
/** The axis is at most this many times the review, so that a slow Shadow call does not squash the rest. */
const OVERHANG = 1.5;
/** The most ticks on the axis. */
const TICKS = 6;
/** Longer lists are folded. */
const FEW = 6;

/** @param {Decision} d */
export function waterfall(d) {
  if (d.calls.length === 0) return h("p", { class: "card padded muted" }, "No plugin was called.");
  // A held call can begin before the review. The axis then begins with that call.
  const lead = -Math.min(0, ...d.calls.map((c) => c.startNanos));
  const last = Math.max(1, d.durationNanos, ...d.calls.map((c) => c.startNanos + c.durationNanos));
  const axis = lead + Math.min(last, Math.max(1, d.durationNanos) * OVERHANG);
  const step = roundStep(axis / TICKS);
  const ticks = Array.from({ length: Math.ceil(axis / step - 0.5) }, (_, i) => h("span", {}, i === 0 ? "0" : duration(i * step)));
  const own = gaps(d).map(([start, end]) => bar("own", (lead + start) / axis, (lead + end) / axis));
  const chart = h(
    "ol",
    { class: "card waterfall", "aria-label": "Calls, in the order in which they began" },
    h("li", { class: "axis", "aria-hidden": "true" }, h("span", {}, "Plugin"), h("span", { class: "ticks" }, ticks), h("span", { class: "number" }, "Took"), h("span", {}, "Outcome")),
    d.calls.map((c) => callRow(c, lead, axis)),
    h("li", {}, muted("usher itself"), h("span", { class: "track" }, own), h("span", { class: "number muted" }, duration(d.overheadNanos))),
  );
  chart.style.setProperty("--step", `${(100 * step) / axis}%`);
  return chart;
}

/**
 * Rounds up to 1, 2 or 5 times a power of ten.
 * @param {number} nanos
 */
function roundStep(nanos) {
  const power = 10 ** Math.floor(Math.log10(nanos));
  return power * ([1, 2, 5].find((factor) => factor * power >= nanos) ?? 10);
}

/**
 * Gives the spans of a review in which usher waited for no plugin.
 * @param {Decision} d
 */
function gaps(d) {
  const spans = [];
  let until = 0;
  for (const c of d.calls.filter((c) => c.mode !== "Shadow")) {
    if (c.startNanos > until) spans.push([until, c.startNanos]);
    until = Math.max(until, c.startNanos + c.durationNanos);
  }
  return until < d.durationNanos ? [...spans, [until, d.durationNanos]] : spans;
}

/**
 * @param {string} className
 * @param {number} from a fraction of the axis
 * @param {number} to
 */
function bar(className, from, to) {
  const element = h("span", { class: `bar ${className}${to > 1 ? " cut" : ""}` });
  element.style.left = `${100 * Math.min(from, 1)}%`;
  element.style.width = `${100 * (Math.min(to, 1) - Math.min(from, 1))}%`;
  return element;
}

/**
 * @param {Call} c
 * @param {number} lead where on the axis the review begins
 * @param {number} axis
 */
function callRow(c, lead, axis) {
  const start = lead + c.startNanos;
  const counted = c.mode === "Enforce" && c.outcome !== "discarded" && c.outcome !== "abandoned";
  const lines = notes(c);
  return h(
    "li",
    { "data-plugin": c.plugin },
    h("span", { class: "who" }, pluginLink(c.plugin), c.turn && tag(TURNS[c.turn]), c.held ? tag("held") : null, modeTag(c.mode), c.retries ? tag(count(c.retries, "retry", "retries")) : null),
    h("span", { class: "track", title: `Began at ${duration(start)}` }, bar(`${c.outcome}${counted ? "" : " hollow"}`, start / axis, (start + c.durationNanos) / axis)),
    h("span", { class: "number" }, duration(c.durationNanos)),
    h("span", {}, badge(c.outcome, label(c))),
    lines.length > 0 && h("div", { class: "notes" }, lines),
  );
}

/** @param {Call} c */
function label({ mode, outcome }) {
  if (mode !== "Enforce" && outcome === "denied") return "would deny";
  if (mode !== "Enforce" && outcome === "changed") return "would change";
  return outcome.replace("-", " ");
}

/** @param {Call} c */
function notes(c) {
  const overwrote = c.overwrote ?? [];
  const paths = (c.changed ?? []).filter((path) => !overwrote.some((o) => o.path === path)).map(code);
  return [
    ...(c.detail ? [note(c.cause?.replaceAll("_", " ") ?? "because", "", c.detail)] : []),
    ...(c.message ? [note(c.code ? `said ${c.code}` : "said", "", c.message)] : []),
    ...(paths.length > 0 ? [note(c.mode === "Enforce" ? "changed" : "proposed", "", h("span", { class: "names" }, paths, c.moreChanged ? muted(`and ${c.moreChanged} more`) : null))] : []),
    ...overwrote.map((o) => note("overwrote", "tint failed", code(o.path), muted(", changed before by "), pluginLink(o.plugin))),
    ...(c.warnings ?? []).map((warning) => note("warned", "tint failed", warning)),
  ];
}

/**
 * @param {string} verb
 * @param {string} className
 * @param {Child[]} content
 */
function note(verb, className, ...content) {
  return h("p", {}, h("span", { class: className || "muted" }, verb), h("span", { class: "quote" }, ...content));
}

/**
 * Lists who was not called, by reason.
 * @param {Decision} d
 */
export function notCalled(d) {
  /** @type {Map<string, string[]>} */
  const byReason = new Map();
  for (const { plugin, reason } of d.notCalled ?? []) byReason.set(reason, [...(byReason.get(reason) ?? []), plugin]);
  if (byReason.size === 0 && !d.unlisted) return null;
  const lines = [...byReason].map(([reason, plugins]) => {
    const names = h("span", { class: "names" }, plugins.map(pluginLink));
    return h("li", {}, plugins.length > FEW ? h("details", {}, h("summary", {}, count(plugins.length, "plugin")), names) : names, muted(reason));
  });
  const unlisted = d.unlisted ? h("li", {}, h("span", {}, count(d.unlisted, "plugin")), muted("routed other resources")) : null;
  return h("div", { class: "card padded not-called" }, h("h2", {}, "Not called"), h("ul", {}, lines, unlisted));
}

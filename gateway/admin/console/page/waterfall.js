// A request's calls on one time axis: all its entries, rounds and phases.

import { counted, verdict } from "./calls.js";
import { h } from "./dom.js";
import { count, duration } from "./format.js";
import { notes } from "./notes.js";
import { length, timeline } from "./timeline.js";
import { badge, modeTag, muted, pluginLink, tag } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Span, Timeline } from "./timeline.js" */
/** @typedef {(span: Span, className: string) => HTMLElement} Pen draws a bar on the axis */

const TURNS = { early: "early", second: "second round", completing: "completing" };
/** The axis is at most this many times the request, so that a slow Shadow call does not squash the rest. */
const OVERHANG = 1.25;
/** The most ticks on the axis. */
const TICKS = 6;

/** @param {Decision[]} decisions */
export function waterfall(decisions) {
  if (decisions.every((d) => d.calls.length === 0)) {
    return h("p", { class: "card padded muted" }, "No plugin was called.");
  }
  const line = timeline(decisions);
  const spans = line.reviews.flatMap((r) => r.calls.map((c) => c.span));
  // A held call can begin before the first review that is kept. The axis then begins with that call.
  const begin = Math.min(0, ...spans.map((span) => span[0]));
  const end = Math.min(Math.max(line.took, ...spans.map((span) => span[1])), line.took * OVERHANG);
  const step = roundStep((end - begin) / TICKS);
  /** @type {Pen} */
  const pen = ([from, to], className) => bar(className, (from - begin) / (end - begin), (to - begin) / (end - begin));

  const ticks = Array.from({ length: Math.ceil((end - begin) / step - 0.5) }, (_, i) =>
    h("span", {}, i === 0 ? "0" : duration(i * step)),
  );
  const ownCalls = decisions.flatMap((d) => d.calls).filter((c) => c.turn !== "completing");
  const repeats = (/** @type {Call} */ c) => c.turn === "completing" && ownCalls.some((own) => own.plugin === c.plugin);
  const stages = [...Map.groupBy(line.reviews, (r) => stage(r.review))].map(([name, reviews]) => [
    h("h3", { class: "stage" }, name, decisions.length > 2 && h("small", {}, count(reviews.length, "review"))),
    h("ol", {}, reviews.map((r) => reviewRows(r, pen, repeats))),
  ]);
  const throughEntries = decisions.length > 1 && decisions.some((d) => d.entry);
  const chart = h(
    "div",
    { class: "card waterfall", role: "group", "aria-label": "Calls, in the order of the apiserver's reviews" },
    h("div", { class: "lane axis", "aria-hidden": "true" },
      h("span", {}, "Plugin"), h("span", { class: "ticks" }, ticks), number("Took"), h("span", {}, "Outcome")),
    stages,
    h("div", { class: "rest" },
      restRow("usher itself", line.usher, pen),
      throughEntries && restRow("apiserver, between reviews", line.apiserver, pen)),
    legend(decisions.some((d) => !d.calls.every(counted))),
  );
  chart.style.setProperty("--step", `${(100 * step) / (end - begin)}%`);
  return chart;
}

/** @param {Decision} review */
function stage({ phase, round }) {
  return round === 2 ? `${phase}, second round` : phase;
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
 * @param {string} className
 * @param {number} from a fraction of the axis
 * @param {number} to
 */
function bar(className, from, to) {
  const element = h("span", { class: `${className}${to > 1 ? " cut" : ""}` });
  element.style.left = `${100 * Math.min(from, 1)}%`;
  element.style.width = `${100 * (Math.min(to, 1) - Math.min(from, 1))}%`;
  return element;
}

/** @param {Child} content */
function number(content) {
  return h("span", { class: "number" }, content);
}

/**
 * Gives a review's rows. An entry with one call is that call's row, and any other has a row of its own.
 * @param {Timeline["reviews"][number]} placed
 * @param {Pen} pen
 * @param {(c: Call) => boolean} repeats whether a call says only what another row says, so that it can be folded
 */
function reviewRows({ review, span, calls: all }, pen, repeats) {
  const band = () => pen(span, "band");
  const rows = (/** @type {typeof all} */ some) => some.map((c) => callRow(c, band(), pen));
  const calls = all.filter((c) => !repeats(c.call));
  const repeated = all.filter((c) => repeats(c.call));
  const title = `asked ${count(repeated.length, "other plugin")} too, to give every reason at once`;
  const folded = repeated.length > 0 && h("details", { class: "shared" }, h("summary", {}, title), rows(repeated));
  const headed = calls.length === 0 || (calls.length > 1 && Boolean(review.entry));
  const heading = headed && h(
    "div",
    { class: "lane muted" },
    h("span", { class: "who" }, review.entry ? `entry ${review.entry}` : "review"),
    h("span", { class: "track" }, band()),
    number(duration(review.durationNanos)),
    h("small", {}, calls.length === 0 && "no call"),
  );
  return h("li", { class: headed ? "shared" : undefined }, heading, rows(calls), folded);
}

/**
 * @param {{call: Call, span: Span}} placed
 * @param {HTMLElement} band shows when its review was under way
 * @param {Pen} pen
 */
function callRow({ call: c, span }, band, pen) {
  const running = c.outcome === "running";
  const turn = c.held ? tag("held") : c.turn && tag(TURNS[c.turn]);
  const retries = c.retries ? tag(count(c.retries, "retry", "retries")) : null;
  const drawn = pen(running ? [span[0], Infinity] : span, `bar ${c.outcome}${counted(c) ? "" : " hollow"}`);
  return h(
    "div",
    { class: "lane", "data-plugin": c.plugin },
    h("span", { class: "who" }, pluginLink(c.plugin), turn, modeTag(c.mode), retries),
    h("span", { class: "track" }, band, drawn),
    number(running ? "–" : duration(c.durationNanos)),
    h("span", {}, badge(c.outcome, verdict(c), c.mode !== "Enforce")),
    notes(c),
  );
}

/**
 * @param {string} name
 * @param {Span[]} spans
 * @param {Pen} pen
 */
function restRow(name, spans, pen) {
  const track = h("span", { class: "track" }, spans.map((span) => pen(span, "bar own")));
  return h("div", { class: "lane muted" }, h("span", {}, name), track, number(duration(length(spans))));
}

/** @param {boolean} hollow whether any call did not count */
function legend(hollow) {
  const key = (/** @type {string} */ className, /** @type {string} */ meaning) =>
    muted(h("span", { class: `key ${className}` }), meaning);
  return h(
    "p",
    { class: "legend", "aria-hidden": "true" },
    key("bar changed", "the plugin's call"),
    key("band", "the apiserver waits for its entry"),
    hollow && key("bar own hollow", "a call that did not count"),
  );
}

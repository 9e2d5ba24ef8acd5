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
  const stages = [...Map.groupBy(line.reviews, (r) => stage(r.review))].map(([name, reviews]) => [
    h("h3", { class: "stage" }, name, decisions.length > 2 && h("small", {}, count(reviews.length, "review"))),
    h("ol", {}, reviews.map((r) => reviewRows(r, pen))),
  ]);
  const chart = h(
    "div",
    { class: "card waterfall", role: "group", "aria-label": "Calls, in the order of the apiserver's reviews" },
    h("div", { class: "lane axis", "aria-hidden": "true" },
      h("span", {}, "Plugin"), h("span", { class: "ticks" }, ticks), number("Took"), h("span", {}, "Outcome")),
    stages,
    h("div", { class: "rest" },
      restRow("usher itself", line.usher, pen),
      line.apiserver.length > 0 && restRow("apiserver, between reviews", line.apiserver, pen)),
    legend(spans.length > line.reviews.flatMap((r) => r.review.calls).filter(counted).length),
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
 */
function reviewRows({ review, span, calls }, pen) {
  const band = () => pen(span, "band");
  const headed = calls.length === 0 || (calls.length > 1 && Boolean(review.entry));
  const heading = headed && h(
    "div",
    { class: "lane muted" },
    h("span", { class: "who" }, review.entry ? `entry ${review.entry}` : "review"),
    h("span", { class: "track" }, band()),
    number(duration(review.durationNanos)),
    h("small", {}, calls.length === 0 && "no call"),
  );
  return h("li", { class: headed ? "shared" : undefined }, heading, calls.map((c) => callRow(c, band(), pen)));
}

/**
 * @param {{call: Call, span: Span}} placed
 * @param {HTMLElement} band shows when its review was under way
 * @param {Pen} pen
 */
function callRow({ call: c, span }, band, pen) {
  const running = c.outcome === "running";
  const tags = [c.held ? "held" : "", c.turn && !c.held ? TURNS[c.turn] : ""].filter(Boolean).map(tag);
  const retries = c.retries ? tag(count(c.retries, "retry", "retries")) : null;
  const drawn = pen(running ? [span[0], Infinity] : span, `bar ${c.outcome}${counted(c) ? "" : " hollow"}`);
  return h(
    "div",
    { class: "lane", "data-plugin": c.plugin },
    h("span", { class: "who" }, pluginLink(c.plugin), tags, modeTag(c.mode), retries),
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

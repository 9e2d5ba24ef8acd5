// The table of requests.

import { callsThat } from "./calls.js";
import { h } from "./dom.js";
import { action, clock, count, duration, moment, subject } from "./format.js";
import { requestAddress } from "./place.js";
import { badge, muted, row, table, tag } from "./widgets.js";

/** The most plugins that a row names. */
const NAMED = 3;

/** The verdicts for which a row names a plugin, the gravest first, each with its style. */
const NOTEWORTHY = {
  "denied": "denied",
  "failed": "failed",
  "would deny": "denied harmless",
  "failed open": "failed harmless",
  "changed": "changed",
};

/**
 * @param {Story[]} stories
 * @param {string | null} namespace the list's, which a team needs in order to open a row
 */
export function requestTable(stories, namespace) {
  /** @type {[string, string?][]} */
  const columns = [["Request"], ["Result"], ["Plugins", "wide"], ["Took", "number wide"], ["Time", "number"]];
  const rows = stories.map((story) => requestRow(story, namespace));
  return h("div", { class: "card" }, table("decisions", columns, rows));
}

/**
 * @param {Story} story
 * @param {string | null} namespace
 */
function requestRow(story, namespace) {
  const what = [action(story), story.user].filter(Boolean).join(" · ");
  const after = [story.dryRun && tag("dry run"), h("small", { class: "line", title: what }, what)];
  const has = (/** @type {string} */ verdict) => callsThat(story.reviews, verdict).length > 0;
  const results = [
    badge(story.result),
    story.incomplete && badge("checking", "incomplete", true),
    has("would deny") && badge("denied", "would deny", true),
    has("failed open") && badge("failed-open", "failed open", true),
  ];
  return row(
    { key: String(story.id), href: requestAddress(story.id, namespace), label: subject(story), after },
    h("td", {}, h("span", { class: "badges" }, results)),
    h("td", { class: "wide" }, actors(story)),
    h("td", { class: "number wide" }, story.slow && tag("slow"), " ", duration(story.durationNanos)),
    h("td", { class: "number muted", title: moment(story.time) }, clock(story.time)),
  );
}

/**
 * Names the plugins that made a difference, or would have.
 * @param {Story} story
 */
function actors({ reviews }) {
  const all = new Set(reviews.flatMap((review) => review.calls.map((c) => c.plugin)));
  if (all.size === 0) return muted(reviews.find((review) => review.error)?.error ?? "none matched");
  /** @type {Map<string, HTMLElement>} */
  const named = new Map();
  for (const [verdict, style] of Object.entries(NOTEWORTHY)) {
    for (const { plugin } of callsThat(reviews, verdict)) {
      if (named.size === NAMED || named.has(plugin)) continue;
      named.set(plugin, h("span", { class: `tint ${style}`, title: verdict }, plugin));
    }
  }
  const rest = all.size - named.size;
  const others = rest > 0 && muted(named.size > 0 ? `+${rest}` : count(rest, "plugin"));
  return h("span", { class: "names" }, [...named.values()], others);
}

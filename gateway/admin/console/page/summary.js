// A request in a few plain lines: who refused it and why, who changed what, who overwrote whom, where the time went.

import { callsThat, changesOf, counted } from "./calls.js";
import { h } from "./dom.js";
import { count, duration } from "./format.js";
import { overrideLines } from "./overrides.js";
import { length, timeline, waited } from "./timeline.js";
import { facts, muted, pluginLink } from "./widgets.js";

/** @import { Child } from "./dom.js" */

/** The most changes that are named for one plugin. The waterfall has all. */
const NAMED = 3;

/** @param {Decision[]} reviews */
export function summary(reviews) {
  const lines = (/** @type {string} */ verdict, /** @type {(c: Call) => Child} */ say) =>
    callsThat(reviews, verdict).map((c) => line(c.plugin, say(c)));
  const calls = reviews.flatMap((review) => review.calls);
  const warned = new Set(calls.filter((c) => c.warnings && c.mode !== "Shadow").map((c) => c.plugin));
  const unserved = reviews.flatMap((review) => (review.error ? [h("p", {}, "usher: ", review.error)] : []));
  return facts({
    "Denied by": lines("denied", reason),
    "Failed": [...lines("failed", cause), ...unserved],
    "Would deny": lines("would deny", (c) => [reason(c), muted(` (${c.mode} mode, so it refuses nothing)`)]),
    "Failed open": lines("failed open", (c) => [cause(c), muted(" (the request went on without it)")]),
    "Overridden": overrideLines(reviews),
    "Changed by": lines("changed", changes),
    "Overwrites": calls.filter(counted).flatMap(overwrites),
    "Warned by": warned.size > 0 && h("span", { class: "names" }, [...warned].map(pluginLink)),
    "Time": time(reviews),
  }, "card padded facts story");
}

/**
 * @param {string} plugin
 * @param {Child} content
 */
function line(plugin, content) {
  return h("p", { class: "quote" }, pluginLink(plugin), " ", content);
}

/** @param {Call} c */
function reason({ message, withheld }) {
  if (!message) return muted(withheld ? `· ${withheld}` : "gave no reason");
  return h("span", {}, muted("said: "), message, withheld && muted(` ${withheld}`));
}

/** @param {Call} c */
function cause(c) {
  return h("span", {}, muted("failed: "), c.detail ?? c.cause);
}

/** @param {Call} c */
function changes(c) {
  const all = changesOf(c).map((change) => change.text);
  const more = Math.max(0, all.length - NAMED) + (c.moreChanged ?? 0);
  return [all.slice(0, NAMED).join(", "), more > 0 && muted(`, and ${more} more`)];
}

/** @param {Call} c */
function overwrites(c) {
  return [...Map.groupBy(c.overwrote ?? [], (o) => o.plugin)].map(([victim, all]) => {
    const what = all.slice(0, NAMED).map((o) => o.text ?? o.path).join(", ");
    const more = all.length > NAMED && muted(`, and ${all.length - NAMED} more`);
    return line(c.plugin, [h("span", { class: "tint failed" }, "overwrote "), pluginLink(victim), `: ${what}`, more]);
  });
}

/** @param {Decision[]} reviews */
function time(reviews) {
  const line = timeline(reviews);
  const waits = line.reviews.flatMap((r) => r.calls.map((c) => ({ ...c.call, nanos: length([waited(c, r.span)]) })));
  const [longest] = waits.toSorted((a, b) => b.nanos - a.nanos);
  const shares = [
    line.plugins.length > 0 && `${duration(length(line.plugins))} waiting for plugins`,
    line.apiserver.length > 0 && `${duration(length(line.apiserver))} in the apiserver`,
    `${duration(length(line.usher))} in usher`,
  ];
  const ahead = waits.filter((c) => c.turn === "early" && counted(c)).length;
  return h(
    "p",
    {},
    h("b", {}, duration(line.took)),
    `: ${shares.filter(Boolean).join(", ")}.`,
    waits.length > 1 && longest.nanos > 0 &&
      [" The longest wait was for ", pluginLink(longest.plugin), ` (${duration(longest.nanos)}).`],
    ahead > 0 && ` ${count(ahead, "call")} began early.`,
  );
}

// The plugins that a request did not reach, by reason.

import { h } from "./dom.js";
import { count } from "./format.js";
import { muted, pluginLink } from "./widgets.js";

/** Longer lists are folded. */
const FEW = 6;

/**
 * @param {Decision[]} reviews
 * @param {Skip[]} unreached plugins whose entry the apiserver did not call, where that is known
 * @param {number} others how many more plugins there are, for other resources
 */
export function notCalled(reviews, unreached = [], others = 0) {
  const called = new Set(reviews.flatMap((review) => review.calls.map((c) => c.plugin)));
  const listed = [...reviews.flatMap((review) => review.notCalled ?? []), ...unreached];
  const skips = listed.filter((skip) => !called.has(skip.plugin));
  const lines = [...Map.groupBy(skips, (skip) => skip.reason)].map(([reason, all]) => {
    const plugins = [...new Set(all.map((skip) => skip.plugin))];
    const names = h("span", { class: "names" }, plugins.map(pluginLink));
    const folded = plugins.length > FEW && h("details", {}, h("summary", {}, count(plugins.length, "plugin")), names);
    return h("li", {}, folded || names, muted(reason));
  });
  const unlisted = reviews.reduce((sum, review) => sum + (review.round === 2 ? 0 : (review.unlisted ?? 0)), others);
  if (unlisted > 0) lines.push(h("li", {}, h("span", {}, count(unlisted, "plugin")), muted("for other resources")));
  if (lines.length === 0) return null;
  return h("div", { class: "card padded not-called" }, h("h2", {}, "Not called"), h("ul", {}, lines));
}

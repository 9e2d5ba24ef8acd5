// The PluginOverrides: which plugins have another mode, for whom, until when and why.

import { h } from "./dom.js";
import { count, moment } from "./format.js";
import { address } from "./place.js";
import { badge, code, muted, pluginLink, table } from "./widgets.js";

/** @type {[string, string?][]} */
const COLUMNS = [["Override"], ["Effect"], ["Reason", "wide"]];

/** @param {OverrideView[]} overrides */
export const inForce = (overrides = []) => overrides.filter((o) => o.state === "InForce");

/**
 * Says above every view that a policy is not as its plugin says.
 * @param {OverrideView[]} [overrides]
 */
export function overridesNotice(overrides) {
  const all = inForce(overrides);
  if (all.length === 0) return null;
  const named = all.slice(0, 3).map((o) => `${o.name} (${o.spec.mode})`).join(", ") + (all.length > 3 ? ", …" : "");
  const title = `${count(all.length, "override is", "overrides are")} in force: `;
  return [h("b", {}, title), h("a", { href: address("plugins") }, named)];
}

/**
 * Lists those that have not expired, with the one that wins first.
 * @param {OverrideView[]} [overrides]
 */
export function overridesCard(overrides = []) {
  const rows = overrides.filter((o) => o.state !== "Expired").map(overrideRow);
  return rows.length > 0 && h("div", { class: "card" }, table("plain overrides", COLUMNS, rows));
}

/** @param {OverrideView} o */
function overrideRow({ name, origin, spec, state, message }) {
  return h(
    "tr",
    {},
    h("td", {}, code(name), origin === "file" && muted(" from a file")),
    h("td", {}, state !== "InForce" && [badge("failed", "no effect"), " "], message),
    h("td", { class: "wide" }, spec.reason ?? muted("–")),
  );
}

/**
 * Gives a line for each override that a request has met.
 * @param {Decision[]} reviews
 */
export function overrideLines(reviews) {
  const uses = new Map(reviews.flatMap((review) => review.overrides ?? []).map((use) => [use.plugin, use]));
  return [...uses.values()].map(({ plugin, override, mode, expires }) =>
    h("p", { class: "quote" }, pluginLink(plugin), ` had the mode ${mode}, by `, code(override),
      expires && muted(` until ${moment(expires)}`)));
}

// The routes: which requests go to which plugins, grouped by the entries that the apiserver calls.

import { h } from "./dom.js";
import { cutShort, filters, found } from "./filters.js";
import { count, narrowings, targets } from "./format.js";
import { drawOverview, watchOverview } from "./overview.js";
import { address } from "./place.js";
import { code, facts, modeTag, narrowingLines, noPlugins, notice, row, table, tag, targetLines } from "./widgets.js";

/** @import { Place } from "./place.js" */
/** @typedef {{type: Phase, name: string, entry?: EntryView, members: PluginView[]}} Group */

/** @type {[Phase, string][]} */
const PHASES = [
  ["Mutating", "one after another, in this order"],
  ["Validating", "all at once"],
  ["Conversion", "by source version"],
];

/** @type {Partial<Record<EntryView["role"], [label: string, meaning: string]>>} */
const ROLES = {
  twin: ["adopted", "It stands in for an adopted webhook."],
  native: ["direct", "usher is ejected, so the apiserver calls this plugin itself."],
  own: ["usher's own", "usher answers it without a plugin."],
  foreign: ["not usher's", "Another writer added this webhook to usher's configuration."],
};

/** @param {Place} place */
export function routesView(place) {
  const body = h("div");
  const draw = () => drawOverview(body, (o) => (o.plugins.length > 0 ? phases(place, o) : noPlugins()));
  watchOverview(place.signal, draw);
  return h(
    "section",
    {},
    h("h1", {}, "Routes"),
    h("p", { class: "lead" }, "An entry is one webhook as the apiserver sees it. One call serves all its plugins."),
    h("div", { class: "toolbar" }, filters(place, draw).search("Filter by plugin, entry, kind or selector")),
    body,
  );
}

/**
 * @param {Place} place
 * @param {Overview} overview
 */
function phases(place, overview) {
  const shown = groups(overview)
    .map((group) => ({ ...group, members: group.members.filter((p) => found(place, [group.name, ...words(p)])) }))
    .filter((group) => group.members.length > 0 || (group.entry && found(place, [group.name])));
  if (shown.length === 0) return notice("No route matches", h("a", { href: address("routes") }, "Clear the filter"));
  const { first, more } = cutShort(place, shown);
  const sections = PHASES.map(([phase, how]) => {
    const cards = first.filter((group) => group.type === phase).map(card);
    const title = h("h2", { class: "phase" }, phase, h("small", {}, how));
    return cards.length > 0 && h("div", { "data-key": phase }, title, cards);
  });
  return [h("p", { class: "summary" }, source(overview)), sections, more];
}

/** @param {Overview} overview */
function source({ live, replica }) {
  if (live) return "These are the webhook configurations that the cluster has now.";
  if (replica.inCluster) return "This replica has not read the cluster's configurations, so this is only its plan.";
  return ["This gateway has no cluster, so these are the entries that ", code("usher render"), " gives."];
}

/** @param {PluginView} p */
function words({ name, spec }) {
  return [name, ...targets(spec).map((t) => `${t.what} ${t.when}`), ...narrowings(spec).map((n) => n.term)];
}

/**
 * @param {Overview} overview
 * @returns {Group[]}
 */
function groups({ plugins, entries }) {
  const byName = new Map(plugins.map((p) => [p.name, p]));
  const members = (/** @type {EntryView} */ entry) => entry.plugins.flatMap((name) => byName.get(name) ?? []);
  return [
    ...entries.map((entry) => ({ type: entry.type, name: entry.name, entry, members: members(entry) })),
    { type: "Conversion", name: "/convert", members: plugins.filter((p) => p.spec.type === "Conversion") },
  ];
}

/** @param {Group} group */
function card({ name, entry, members }) {
  const rows = members.map((p) => {
    const link = { key: p.name, href: address("plugins", p.name), label: p.name, after: modeTag(p.spec.mode) };
    return row(link, h("td", {}, targetLines(p.spec)), h("td", {}, narrowingLines(p.spec)));
  });
  const role = entry && ROLES[entry.role];
  const about = entry ? entryLines(entry) : h("small", {}, "no entry: each CRD names usher itself");
  return h(
    "article",
    { class: "card entry", "data-key": `${entry?.configuration}/${name}` },
    h("header", {}, h("h3", {}, name, role && tag(role[0])), about),
    rows.length > 0 && table("routes", [["Plugin"], ["Requests"], ["Narrowed by"]], rows),
    entry?.rules && h("details", {}, h("summary", {}, "As the apiserver matches it"),
      facts({ Requests: targetLines(entry), "Narrowed by": narrowingLines(entry) })),
  );
}

/** @param {EntryView} entry */
function entryLines({ plugins, configuration, failurePolicy, timeoutSeconds, role, apart, foreign }) {
  const settings = [
    plugins.length > 0 && count(plugins.length, "plugin"),
    `in ${configuration}`, `failurePolicy ${failurePolicy}`, `timeout ${timeoutSeconds} s`,
  ];
  const why = ROLES[role]?.[1] ?? (apart && [h("b", {}, "Apart: "), `${apart}.`]);
  const added = foreign?.map((term) =>
    h("p", { class: "foreign" }, h("b", { class: "tint failed" }, "Added by another writer: "), code(term)),
  );
  return [h("small", {}, settings.filter(Boolean).join(" · ")), why && h("p", {}, why), added];
}

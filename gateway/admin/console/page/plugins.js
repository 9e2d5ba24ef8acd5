// The list of plugins, with their health and their figures.

import { h } from "./dom.js";
import { figuresOf, figuresScope, followFigures } from "./figures.js";
import { cutShort, filters, found } from "./filters.js";
import { count, duration, onFailure, targets } from "./format.js";
import { overridesCard } from "./overrides.js";
import { drawOverview, watchOverview } from "./overview.js";
import { address } from "./place.js";
import { badge, modeTag, muted, noPlugins, notice, row, table } from "./widgets.js";

/** @import { Place } from "./place.js" */

const TYPES = ["Mutating", "Validating", "Conversion"];

/** @type {Map<string, (f: PluginFigures) => number>} */
const SORTS = new Map([
  ["Slowest first", (f) => f.p99Nanos],
  ["Most denials first", (f) => f.denied],
  ["Most failures first", (f) => f.failed],
]);

/** @type {[string, string?][]} */
const COLUMNS = [
  ["Plugin"], ["Health"], ["Type", "wide"], ["On failure", "wide"], ["Calls", "number wide"],
  ["Changed", "number wide"], ["Denied", "number wide"], ["Would deny", "number wide"], ["Failed", "number wide"],
  ["p50", "number wide"], ["p99", "number"],
];

/**
 * @param {PluginView} p
 * @returns {Health}
 */
const health = (p) => (p.healthy === null ? "checking" : p.healthy ? "healthy" : "unhealthy");

/** @param {PluginView} p */
export const healthBadge = (p) => badge(health(p), p.healthy === false ? "failing" : health(p));

/** @param {Place} place */
export function pluginsView(place) {
  const body = h("div");
  /** @type {string[]} The rows keep this order while the pointer is over them. */
  let order = [];

  /** @param {PluginView[]} all */
  function render(all) {
    const shown = choose(place, all);
    const held = new Map(body.querySelector("tbody:hover") && order.map((name, i) => [name, i]));
    shown.sort((a, b) => (held.get(a.name) ?? held.size) - (held.get(b.name) ?? held.size));
    order = shown.map((p) => p.name);
    return list(place, shown, all);
  }

  const draw = () =>
    drawOverview(body, ({ plugins, overrides }) => [
      overridesCard(overrides),
      plugins.length > 0 ? render(plugins) : noPlugins(),
    ]);
  const { search, select } = filters(place, () => {
    order = [];
    draw();
  });
  watchOverview(place.signal, draw);
  followFigures(place.signal, draw);
  return h(
    "section",
    {},
    h("h1", {}, "Plugins"),
    h("p", { class: "lead" }, "A plugin is healthy while its calls succeed. A denial is a success."),
    h(
      "div",
      { class: "toolbar" },
      search("Filter by name or kind"),
      select("type", "Any type", TYPES),
      select("health", "Any health", { healthy: "healthy", unhealthy: "failing" }),
      select("sort", "In call order", [...SORTS.keys()]),
    ),
    body,
  );
}

/**
 * Gives the plugins that pass the filters, in the order that was asked for.
 * @param {Place} place
 * @param {PluginView[]} all
 */
function choose(place, all) {
  const is = (/** @type {string} */ name, /** @type {string} */ value) => (place.query.get(name) ?? value) === value;
  const measure = SORTS.get(place.query.get("sort") ?? "");
  const rank = (/** @type {PluginView} */ p) => (measure ? -measure(figuresOf(p.name)) : TYPES.indexOf(p.spec.type));
  return all
    .filter((p) => is("type", p.spec.type) && is("health", health(p)))
    .filter((p) => found(place, [p.name, ...targets(p.spec).map((target) => target.what)]))
    .sort((a, b) => rank(a) - rank(b));
}

/**
 * @param {Place} place
 * @param {PluginView[]} shown
 * @param {PluginView[]} all
 */
function list(place, shown, all) {
  if (shown.length === 0) return notice("No plugin matches", h("a", { href: address("plugins") }, "Clear the filters"));
  const { first, more } = cutShort(place, shown);
  const failing = all.filter((p) => p.healthy === false).length;
  const href = address("plugins", "", { health: "unhealthy" });
  return [
    h(
      "p",
      { class: "summary" },
      shown.length < all.length && `${shown.length} of `,
      count(all.length, "plugin"),
      failing > 0 && [" · ", h("a", { class: "tint unhealthy", href }, count(failing, "failing", "failing"))],
    ),
    h("div", { class: "card" }, table("plugins", COLUMNS, first.map(pluginRow))),
    more,
    h("p", { class: "summary" }, h("small", {}, figuresScope())),
  ];
}

/** @param {PluginView} p */
function pluginRow(p) {
  const figures = figuresOf(p.name);
  const problem = p.problem && h("small", { class: "problem line tint unhealthy", title: p.problem }, p.problem);
  return row(
    { key: p.name, href: address("plugins", p.name), label: p.name, after: [modeTag(p.spec.mode), problem] },
    h("td", {}, healthBadge(p)),
    h("td", { class: "wide" }, p.spec.type),
    h("td", { class: "wide" }, onFailure(p.spec)),
    figure(figures.calls),
    figure(figures.changed),
    figure(figures.denied, "tint denied"),
    figure(figures.wouldDeny),
    figure(figures.failed, "tint failed"),
    h("td", { class: "number wide" }, figures.p50Nanos ? duration(figures.p50Nanos) : muted("–")),
    h("td", { class: "number" }, figures.p99Nanos ? duration(figures.p99Nanos) : muted("–")),
  );
}

/** @param {number} n */
function figure(n, tint = "") {
  return h("td", { class: "number wide" }, n ? h("span", { class: tint }, n.toLocaleString("en")) : muted("–"));
}

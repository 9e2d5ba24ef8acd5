// One plugin: how it fares, what it is routed, and how it is called.

import { h } from "./dom.js";
import { figuresOf, figuresScope, followFigures } from "./figures.js";
import { duration, onFailure } from "./format.js";
import { inForce, overridesCard } from "./overrides.js";
import { drawOverview, watchOverview } from "./overview.js";
import { address } from "./place.js";
import { healthBadge } from "./plugins.js";
import { backLink, code, facts, modeTag, narrowingLines, notice, pluginLink, targetLines } from "./widgets.js";

/** @import { Place } from "./place.js" */

/** @param {Place} place */
export function pluginView({ name, signal }) {
  const body = h("div");
  const draw = () =>
    drawOverview(body, ({ plugins, entries, overrides }) => {
      const plugin = plugins.find((p) => p.name === name);
      if (!plugin) return notice("No such plugin", "There is none named ", code(name), ". It may have been deleted.");
      const its = inForce(overrides).filter((o) => o.plugins?.includes(name));
      return page(plugin, its, entries.find((entry) => entry.plugins.includes(name)));
    });
  watchOverview(signal, draw);
  followFigures(signal, draw);
  return h("section", {}, backLink("plugins"), body);
}

/**
 * @param {PluginView} p
 * @param {OverrideView[]} overrides
 * @param {EntryView} [entry]
 */
function page(p, overrides, entry) {
  const { spec } = p;
  const others = entry?.plugins.filter((name) => name !== p.name) ?? [];
  const routing = facts({
    Requests: targetLines(spec),
    "Narrowed by": narrowingLines(spec),
    "Match policy": spec.matchPolicy,
    Entry: entry && h("a", { href: address("routes", "", { q: entry.name }) }, entry.name),
    Configuration: entry?.configuration,
    "Shared with": others.length > 0 && h("span", { class: "names" }, others.map(pluginLink)),
    "Added by others": entry?.foreign?.map((term) => h("div", {}, code(term))),
    "Apart because": entry?.apart,
  });
  const calling = facts({
    Address: code(p.url),
    Source: p.adopted ? h("span", {}, "adoption of ", code(p.adopted.configuration)) : p.origin,
    Order: String(spec.order ?? 0),
    "On failure": onFailure(spec),
    Timeout: spec.timeoutSeconds !== undefined && `${spec.timeoutSeconds} s`,
    "Side effects": spec.sideEffects,
    Reinvocation: spec.reinvocationPolicy,
    Reads: spec.type === "Mutating" && pointers(spec.reads),
    Writes: spec.type === "Mutating" && pointers(spec.writes),
    Isolated: spec.isolate && "yes",
  });
  const decisions = h("a", { href: address("decisions", "", { plugin: p.name }) }, "its recent decisions");
  return [
    h("h1", {}, p.name, healthBadge(p), modeTag(spec.mode)),
    h("p", { class: "lead" }, `${spec.type} plugin · `, decisions),
    p.problem && h("p", { class: "callout denied" }, p.problem),
    overridesCard(overrides),
    figures(p),
    h("p", { class: "summary" }, h("small", {}, figuresScope())),
    h("div", { class: "columns" }, card("Routing", routing), card("Calls", calling)),
  ];
}

/**
 * @param {string} title
 * @param {HTMLElement} content
 */
function card(title, content) {
  return h("div", { class: "card padded" }, h("h2", {}, title), content);
}

/** @param {PluginView} p */
function figures({ name, spec }) {
  const { calls, changed, denied, wouldDeny, failed, p50Nanos, p99Nanos } = figuresOf(name);
  /**
   * @param {number} n
   * @param {string} outcome
   */
  const link = (n, outcome) =>
    n > 0 && h("a", { href: address("decisions", "", { plugin: name, outcome }) }, n.toLocaleString("en"));
  return facts({
    Calls: calls.toLocaleString("en"),
    Changed: link(changed, "changed"),
    Denied: link(denied, "denied"),
    "Would deny": link(wouldDeny, "denied"),
    Failed: link(failed, spec.failurePolicy === "Ignore" ? "failed-open" : "failed"),
    p50: p50Nanos ? duration(p50Nanos) : "–",
    p99: p99Nanos ? duration(p99Nanos) : "–",
  }, "card strip");
}

/** @param {string[]} [list] */
function pointers(list) {
  if (!list) return "the whole object";
  return list.length > 0 ? list.map((pointer) => h("div", {}, code(pointer))) : "nothing";
}

// The filters of the list of requests.

import { OUTCOMES } from "./calls.js";
import { h } from "./dom.js";
import { filters, offer } from "./filters.js";
import { address } from "./place.js";

/** @import { Place } from "./place.js" */

const WITH_CONTROL = ["q", "namespace", "result", "plugin", "outcome", "since", "slow"];
/** A link can set these too. */
const WITHOUT_CONTROL = ["kind", "name", "owned", "user", "until", "dryRun"];

const RESULTS = {
  allowed: "allowed", changed: "changed", denied: "denied", failed: "failed", "denied,failed": "denied or failed",
};
const SPANS = { "5m": "Last 5 minutes", "1h": "Last hour", "24h": "Last day" };

/**
 * Gives the filters of an address that the API knows.
 * @param {Place} place
 */
export function inForce({ query }) {
  return new URLSearchParams([...query].filter(([name]) => [...WITH_CONTROL, ...WITHOUT_CONTROL].includes(name)));
}

/**
 * Gives the controls, and a function that adds to the plugins that one of them offers.
 * @param {Place} place
 * @param {() => void} changed
 */
export function requestFilters(place, changed) {
  const { search, field, select } = filters(place, changed);
  const plugin = select("plugin", "Any plugin", []);
  const toolbar = h(
    "div",
    { class: "toolbar" },
    search("Name, kind, user or trace id"),
    field("namespace", "Any namespace"),
    select("result", "Any result", RESULTS),
    plugin,
    select("outcome", "Any call", OUTCOMES),
    select("slow", "Any speed", { true: "slow" }),
    select("since", "Any time", SPANS),
    WITHOUT_CONTROL.filter((name) => place.query.has(name)).map((name) => chip(place, name)),
  );
  /** @type {Set<string>} */
  const known = new Set();
  /** @param {string[]} names */
  function offerPlugins(names) {
    for (const name of names) known.add(name);
    offer(plugin, [...known].sort());
  }
  return { toolbar, offerPlugins };
}

/**
 * Shows a filter that has no control, and removes it at a click.
 * @param {Place} place
 * @param {string} name
 */
function chip({ section, query }, name) {
  const button = h("button", { title: "Remove this filter" }, `${name}: ${query.get(name)} ×`);
  button.addEventListener("click", () => {
    location.hash = address(section, "", new URLSearchParams([...query].filter(([other]) => other !== name)));
  });
  return button;
}

// The controls above a list. Their values live in the place's query, and so in the address.

import { h, update } from "./dom.js";
import { count } from "./format.js";
import { address, saveFilters } from "./place.js";

/** @import { Place } from "./place.js" */
/** @typedef {string[] | Record<string, string>} Choices values, or labels by their values */

const MOST = 200;

/**
 * @param {Place} place
 * @param {() => void} changed
 */
export function filters(place, changed) {
  /**
   * @template {HTMLInputElement | HTMLSelectElement} Control
   * @param {Control} control
   * @param {"input" | "change"} event
   */
  function bind(control, event = "input") {
    control.value = place.query.get(control.name) ?? "";
    control.addEventListener(event, () => {
      const value = control.value.trim();
      if (value) place.query.set(control.name, value);
      else place.query.delete(control.name);
      saveFilters(place);
      changed();
    });
    return control;
  }

  return {
    /** @param {string} hint */
    search: (hint) => bind(input({ type: "search", name: "q", "data-shortcut": "/" }, hint)),
    /**
     * Makes a field for an exact value, which counts once it is complete: half a namespace could be forbidden.
     * @param {string} name
     * @param {string} hint
     */
    field: (name, hint) => bind(input({ name, class: "short", "aria-label": name }, hint), "change"),
    /**
     * @param {string} name
     * @param {string} unset the label of the empty choice
     * @param {Choices} choices
     */
    select(name, unset, choices) {
      const select = h("select", { name, "aria-label": name }, h("option", { value: "" }, unset));
      offer(select, choices, place.query.get(name) ?? "");
      return bind(select);
    },
  };
}

/**
 * @param {Record<string, string>} attributes
 * @param {string} hint
 */
function input(attributes, hint) {
  return h("input", { placeholder: hint, "aria-label": hint, autocomplete: "off", spellcheck: "false", ...attributes });
}

/**
 * Sets a filter's choices. The chosen one is always among them, so no filter is ever in force unseen.
 * @param {HTMLSelectElement} select
 * @param {Choices} choices
 */
export function offer(select, choices, chosen = select.value) {
  const labels = new Map(Array.isArray(choices) ? choices.map((value) => [value, value]) : Object.entries(choices));
  if (chosen && !labels.has(chosen)) labels.set(chosen, chosen);
  const options = [...labels].map(([value, label]) => h("option", { value, "data-key": value }, label));
  update(select, select.options[0].cloneNode(true), options);
  if (select.value !== chosen) select.value = chosen;
}

/**
 * Reports whether each word of the text filter is in one of the texts.
 * @param {Place} place
 * @param {string[]} texts
 */
export function found(place, texts) {
  const all = texts.join("\n").toLowerCase();
  return (place.query.get("q") ?? "").toLowerCase().split(/\s+/).every((word) => all.includes(word));
}

/**
 * Cuts a long list short, so that it keeps up with typing, and gives a line that leads to all of it.
 * @template T
 * @param {Place} place
 * @param {T[]} items
 */
export function cutShort({ section, query }, items) {
  if (items.length <= MOST || query.has("all")) return { first: items, more: null };
  const href = address(section, "", { ...Object.fromEntries(query), all: "true" });
  const left = `${count(items.length - MOST, "more is", "more are")} left out. Narrow the filter, or `;
  const more = h("p", { class: "summary more" }, left, h("a", { href }, "show all"), ".");
  return { first: items.slice(0, MOST), more };
}

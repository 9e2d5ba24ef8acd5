// Each plugin's counts and latency, over the requests that all replicas keep.

import { Failure, poll, rights } from "./api.js";
import { reach } from "./coverage.js";
import { describe } from "./failure.js";
import { count } from "./format.js";
import { remembered } from "./session.js";

const PAUSE = 5000;

const NONE = { calls: 0, changed: 0, denied: 0, wouldDeny: 0, failed: 0, p50Nanos: 0, p99Nanos: 0 };

/** The last figures that arrived, which outlive a failure. */
const last = remembered(() => ({
  byName: /** @type {Map<string, PluginFigures>} */ (new Map()),
  answer: /** @type {Figures | Failure | undefined} */ (undefined),
}));

/**
 * Keeps the figures fresh until the signal aborts.
 * @param {AbortSignal} signal
 * @param {() => void} changed
 */
export function followFigures(signal, changed) {
  if (rights.refused("overview")) return; // There would be no plugins to show them for.
  poll("figures", signal, PAUSE, (/** @type {Figures | Failure} */ result) => {
    last().answer = result;
    if (!(result instanceof Failure)) last().byName = new Map(result.plugins.map((p) => [p.name, p]));
    changed();
  });
}

/**
 * @param {string} name
 * @returns {PluginFigures}
 */
export function figuresOf(name) {
  return last().byName.get(name) ?? { name, ...NONE };
}

/** Says what the figures cover, or why there are none. */
export function figuresScope() {
  const { answer } = last();
  if (!answer) return [];
  if (answer instanceof Failure) return [`No new figures. ${describe(answer).join(": ")}`];
  const silent = answer.replicas.filter((replica) => replica.error).map((replica) => replica.name);
  const missing = silent.length > 0 && ` No answer from ${silent.join(", ")}.`;
  const replicas = count(answer.replicas.length - silent.length, "replica");
  return [`Figures are over the requests of ${replicas}. `, reach(answer), ".", missing];
}

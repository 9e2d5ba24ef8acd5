// What a call means for its request.

/** @type {Outcome[]} */
export const OUTCOMES = ["allowed", "changed", "denied", "failed", "failed-open", "discarded", "abandoned"];

/**
 * Reports whether a call's answer had a say in the request.
 * @param {Call} c
 */
export function counted(c) {
  return c.mode === "Enforce" && c.outcome !== "discarded" && c.outcome !== "abandoned";
}

/**
 * Gives a call's outcome in words. Those of a Warn or Shadow plugin never read like a refusal.
 * @param {Call} c
 */
export function verdict({ mode, outcome }) {
  if (mode !== "Enforce" && outcome === "denied") return "would deny";
  if (mode !== "Enforce" && outcome === "changed") return "would change";
  if (mode !== "Enforce" && outcome === "failed") return "failed open";
  return outcome.replace("-", " ");
}

/**
 * Gives the calls that have a verdict. A completing call only ever adds a denial, and is left out if the plugin's
 * own entry has that denial too.
 * @param {Decision[]} reviews
 * @param {string} wanted
 */
export function callsThat(reviews, wanted) {
  const all = reviews.flatMap((review) => review.calls).filter((c) => verdict(c) === wanted);
  const own = all.filter((c) => c.turn !== "completing");
  if (wanted !== "denied") return own;
  const completing = all.filter((c) => c.turn === "completing" && !own.some((other) => other.plugin === c.plugin));
  return [...own, ...new Map(completing.map((c) => [c.plugin, c])).values()];
}

/**
 * Gives a call's changes in words. A replica of an older version records only their paths.
 * @param {Call} c
 * @returns {Change[]}
 */
export function changesOf(c) {
  return c.changes ?? (c.changed ?? []).map((path) => ({ path, text: `changed ${path}` }));
}

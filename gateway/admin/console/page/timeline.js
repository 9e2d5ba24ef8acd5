// Puts the reviews of one request on one time axis, and works out who the request waited for.

/** @typedef {[start: number, end: number]} Span in nanoseconds since the first review arrived */

/**
 * @typedef {object} Timeline
 * @property {{review: Decision, span: Span, calls: {call: Call, span: Span}[]}[]} reviews
 * @property {number} took from the first arrival to the last answer
 * @property {Span[]} plugins when a review waited for a plugin
 * @property {Span[]} usher when reviews were under way, and none waited for a plugin
 * @property {Span[]} apiserver when no review was under way
 */

/**
 * @param {Decision[]} decisions at least one
 * @returns {Timeline}
 */
export function timeline(decisions) {
  const reviews = decisions.map((review) => {
    const start = nanosBetween(decisions[0].time, review.time);
    const calls = review.calls.map((call) => ({ call, span: span(start + call.startNanos, call.durationNanos) }));
    return { review, span: span(start, review.durationNanos), calls };
  });
  const took = Math.max(1, ...reviews.map((r) => r.span[1]));
  const plugins = union(reviews.flatMap((r) => r.calls.map((c) => waited(c, r.span))));
  const apiserver = gaps(union(reviews.map((r) => r.span)), took);
  return { reviews, took, plugins, apiserver, usher: gaps(union([...plugins, ...apiserver]), took) };
}

/**
 * Gives the part of a call for which its review waited.
 * @param {{call: Call, span: Span}} placed
 * @param {Span} review
 * @returns {Span}
 */
export function waited({ call, span: [start, end] }, review) {
  const from = Math.max(start, review[0]);
  const unawaited = call.mode === "Shadow" || (call.held && call.outcome === "discarded");
  return [from, unawaited ? from : Math.max(from, Math.min(end, review[1]))];
}

/** @param {Span[]} spans */
export function length(spans) {
  return spans.reduce((sum, [start, end]) => sum + end - start, 0);
}

/**
 * @param {number} start
 * @param {number} nanos
 * @returns {Span}
 */
function span(start, nanos) {
  return [start, start + nanos];
}

/**
 * Subtracts two times of RFC 3339. A Date would drop all below a millisecond.
 * @param {string} from
 * @param {string} to
 */
function nanosBetween(from, to) {
  const seconds = (/** @type {string} */ time) => Date.parse(time.replace(/\.\d+/, "")) / 1000;
  const fraction = (/** @type {string} */ time) => Number(/\.\d+/.exec(time)?.[0] ?? 0);
  return Math.round(1e9 * (seconds(to) - seconds(from) + fraction(to) - fraction(from)));
}

/**
 * Merges spans into ones that are in order, and neither empty nor overlapping.
 * @param {Span[]} spans
 */
function union(spans) {
  /** @type {Span[]} */
  const merged = [];
  for (const [start, end] of spans.toSorted((a, b) => a[0] - b[0])) {
    const last = merged.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else if (end > start) merged.push([start, end]);
  }
  return merged;
}

/**
 * Gives what a union leaves free between 0 and an end.
 * @param {Span[]} spans
 * @param {number} end
 */
function gaps(spans, end) {
  const starts = [0, ...spans.map((s) => s[1])];
  return union(starts.map((start, i) => [start, spans[i]?.[0] ?? end]));
}

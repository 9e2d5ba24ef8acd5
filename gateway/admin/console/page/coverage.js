// What an answer from all replicas covers: how far back it reaches, and who did not answer.

import { h } from "./dom.js";
import { count, moment, span } from "./format.js";

/**
 * Says how far back the replicas have kept requests.
 * @param {Coverage} coverage
 */
export function reach({ now, reach: { all, notable } }) {
  const back = (/** @type {string} */ time) => h("time", { datetime: time, title: moment(time) }, span(time, now));
  const further = span(notable, now) !== span(all, now) && ["; refused, failed and slow ones for ", back(notable)];
  return h("span", {}, "Kept for the last ", back(all), further);
}

/**
 * Names the replicas that did not answer.
 * @param {Coverage} coverage
 */
export function silentReplicas({ replicas }) {
  return replicas.filter((replica) => replica.error).map(({ name, error }) =>
    h("p", { class: "callout failed", "data-key": name }, h("b", {}, `Replica ${name} did not answer`),
      `, so its reviews are missing, and any refusals among them: ${error}`),
  );
}

/**
 * Counts the replicas that answered.
 * @param {Coverage} coverage
 */
export function answered({ replicas }) {
  const answers = replicas.filter((replica) => !replica.error).length;
  const title = replicas.map((replica) => replica.name).join(", ");
  return h("span", { title }, answers < replicas.length && `${answers} of `, count(replicas.length, "replica"));
}

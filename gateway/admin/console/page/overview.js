// Follows the answering replica's overview, names that replica in the header, and raises the banners.

import { Failure, poll } from "./api.js";
import { byID, h, update } from "./dom.js";
import { describe, failureNotice, sentence } from "./failure.js";
import { clock, moment } from "./format.js";
import { overridesNotice } from "./overrides.js";
import { homeAddress } from "./place.js";
import { remembered } from "./session.js";
import { code, loading, muted } from "./widgets.js";

/** @import { Child } from "./dom.js" */

const PAUSE = 3000;

/** @type {Record<string, string>} */
const FAILING = {
  files: "This replica cannot load its config files, and serves their last good version.",
  cluster: "This replica cannot follow the cluster, and serves its last good table.",
  entries: "This replica cannot write its webhook configurations, so the apiserver's entries may be out of date.",
};

const changes = new EventTarget();

/** The last overview that arrived, which outlives a failure. */
const last = remembered(() => /** @type {{overview?: Overview, received?: string, failure?: Failure}} */ ({}));

/**
 * Keeps the overview fresh until the signal aborts.
 * @param {AbortSignal} signal
 */
export function followOverview(signal) {
  poll("overview", signal, PAUSE, (/** @type {Overview | Failure} */ result) => {
    if (result instanceof Failure) last().failure = result;
    else Object.assign(last(), { overview: result, received: new Date().toISOString(), failure: undefined });
    drawFrame();
    changes.dispatchEvent(new Event("change"));
  });
}

/**
 * Calls back now and after each poll, until the signal aborts.
 * @param {AbortSignal} signal
 * @param {(overview: Overview | undefined) => void} listener
 */
export function watchOverview(signal, listener) {
  changes.addEventListener("change", () => listener(last().overview), { signal });
  listener(last().overview);
}

/**
 * Fills an element from the overview, or says why there is none.
 * @param {Element} element
 * @param {(overview: Overview) => Child} render
 */
export function drawOverview(element, render) {
  const { overview, failure } = last();
  update(element, overview ? render(overview) : failure ? failureNotice(failure, teamAdvice()) : loading());
}

function teamAdvice() {
  const link = (/** @type {string} */ name) => h("a", { href: homeAddress(name.toLowerCase()) }, name);
  return ["Plugins and routes belong to the whole cluster, so they need a ClusterRoleBinding. With a RoleBinding in ",
    "your namespace, you can use ", link("Decisions"), " and ", link("Explain"), "."];
}

/** Draws what stands around every view. */
export function drawFrame() {
  const { overview } = last();
  update(byID("replica"), overview && replicaName(overview.replica));
  update(byID("banners"), overview && [staleBanner(), ...banners(overview)]);
}

/** @param {Replica} replica */
function replicaName({ name, inCluster, leader, version, started }) {
  const role = inCluster ? (leader ? "leader" : "follower") : "standalone";
  const title = `It answers for all replicas. Version ${version}, up since ${moment(started)}.`;
  return h("span", { title }, muted("Replica "), h("b", {}, name), muted(` · ${role}`));
}

function staleBanner() {
  const { failure, received } = last();
  if (!failure || !received) return null;
  const [title, advice] = describe(failure);
  const stale = ` What you see is from ${clock(received)} or before. The page keeps trying.`;
  return h("p", { class: "banner denied" }, h("b", {}, `${title}. `), advice, stale);
}

/** @param {Overview} overview */
function banners({ replica, ejected, overrides }) {
  const failing = (replica.failing ?? []).map((job) => FAILING[job] ?? `This replica reports that ${job} fails.`);
  const troubles = failing.map((text) => `${text} Its log says why.`);
  const lines = [ejected && ejectNotice(ejected), ...troubles, overridesNotice(overrides)];
  return lines.map((line) => line && h("p", { class: "banner failed" }, line));
}

/** @param {Eject} eject */
function ejectNotice({ by, watchdog, reason, time, undoing }) {
  const how = ` The apiserver calls plugins directly, so those calls leave no decisions. Ejected by ${by}`;
  const end = undoing ? "It is being undone." : watchdog ? "The watchdog undoes it once usher can be reached." : null;
  return [
    h("b", {}, "usher is ejected."), how, time && ` on ${moment(time)}`, reason ? `: ${sentence(reason)} ` : ". ",
    end ?? h("span", {}, "To undo it: ", code("usher eject --undo")),
  ];
}

// The live list of the requests that all replicas keep. Its rows stay put while the operator is among them.

import { Failure, call, poll, rights } from "./api.js";
import { answered, reach, silentReplicas } from "./coverage.js";
import { h, update } from "./dom.js";
import { describe, failureNotice } from "./failure.js";
import { watchOverview } from "./overview.js";
import { address, homeAddress } from "./place.js";
import { listed } from "./request.js";
import { inForce, requestFilters } from "./requestfilters.js";
import { requestTable } from "./requestlist.js";
import { remembered, session } from "./session.js";
import { code, loading, notice } from "./widgets.js";

/** @import { Place } from "./place.js" */

const PAUSE = 1500;
const LIMIT = 50;

/** A paused list outlives a look at one of its rows. */
const frozen = remembered(() => ({ filters: "", list: /** @type {StoryList | undefined} */ (undefined) }));

/** @param {Place} place */
export function decisionsView(place) {
  const body = h("div", {}, loading());
  const trouble = h("div", { role: "alert" });
  const status = h("span", { class: "live" });
  const kept = h("span", { class: "reach" });
  const pause = h("button", { "data-shortcut": "p" });
  const newer = h("button", { class: "link", "data-shortcut": "n", hidden: true });
  const older = h("button", { "data-shortcut": "o", hidden: true }, "Show older");
  const { toolbar, offerPlugins } = requestFilters(place, ask);
  /** @type {StoryList | undefined} */
  let shown;
  /** @type {StoryList | undefined} */
  let latest;
  /** @type {Failure | undefined} */
  let failure;
  let paused = false;
  let search = new AbortController();
  const signal = () => AbortSignal.any([place.signal, search.signal]);
  const path = () => `requests?${new URLSearchParams([...inForce(place), ["limit", String(LIMIT)]])}`;

  /** Asks anew. The first answer is shown even if paused, since it is to the operator's own question. */
  function ask() {
    search.abort();
    search = new AbortController();
    shown = latest = undefined;
    poll(path(), signal(), PAUSE, receive);
  }

  /** @param {StoryList | Failure} result */
  function receive(result) {
    failure = result instanceof Failure ? result : undefined;
    if (result instanceof Failure) {
      if (!shown) update(body, failureNotice(result, namespaceAdvice()));
    } else {
      latest = result;
      learnNamespace(place);
      if (!shown || !(paused || reading(body))) show(result);
    }
    drawStatus();
  }

  /** @param {StoryList} list */
  function show(list) {
    shown = list;
    listed().stories = list.items;
    offerPlugins(list.items.flatMap((story) => story.reviews.flatMap((review) => review.calls.map((c) => c.plugin))));
    const rows = list.items.length > 0 && requestTable(list.items, place.query.get("namespace"));
    update(body, silentReplicas(list), rows || empty(place, list));
  }

  function drawStatus() {
    const waiting = shown && latest ? countNewer(shown, latest) : 0;
    status.dataset.state = failure ? "Not updating" : paused ? "Paused" : waiting > 0 ? "Held while you read" : "Live";
    update(status, status.dataset.state);
    update(kept, latest && [answered(latest), " · ", reach(latest)]);
    update(pause, paused ? "Resume" : "Pause");
    update(newer, `Show ${waiting}${waiting === LIMIT ? "+" : ""} newer`);
    newer.hidden = waiting === 0;
    older.hidden = !shown?.continue;
    // The overview's banner says this to those who may read it.
    const unsaid = failure && shown && rights.refused("overview") && describe(failure);
    update(trouble, unsaid && h("p", { class: "callout denied" }, h("b", {}, `${unsaid[0]}. `), unsaid[1]));
  }

  /** Adds the next page. It pauses the list, which would otherwise go back to the newest. */
  async function showOlder() {
    const before = shown;
    if (!before?.continue) return;
    paused = true;
    drawStatus();
    /** @type {StoryList | Failure} */
    const page = await call(`${path()}&continue=${encodeURIComponent(before.continue)}`, signal());
    if (page instanceof Failure) failure = page;
    else if (shown === before) show({ ...page, items: [...before.items, ...page.items] });
    drawStatus();
  }

  pause.addEventListener("click", () => {
    paused = !paused;
    if (!paused && latest) show(latest);
    drawStatus();
  });
  newer.addEventListener("click", () => {
    if (latest) show(latest);
    drawStatus();
    scrollTo(0, 0);
  });
  older.addEventListener("click", showOlder);
  place.signal.addEventListener("abort", () => {
    Object.assign(frozen(), { filters: String(place.query), list: paused ? shown : undefined });
  });
  watchOverview(place.signal, (overview) => offerPlugins(overview?.plugins.map((p) => p.name) ?? []));
  ask();
  const { filters, list } = frozen();
  if (list && filters === String(place.query)) {
    paused = true;
    show(list);
  }
  drawStatus();
  return h(
    "section",
    {},
    h("h1", {}, "Decisions"),
    h("p", { class: "lead" }, "One row for each API request, whichever entries and replicas it passed."),
    toolbar,
    trouble,
    h("p", { class: "summary sticky" }, status, newer, kept, pause),
    body,
    h("p", { class: "older" }, older),
  );
}

/**
 * Reports whether the operator is among the rows, with the pointer, the keyboard, a selection or by scrolling.
 * @param {HTMLElement} body
 */
function reading(body) {
  const among = body.querySelector("tbody:hover, tbody:focus-within") !== null;
  return among || scrollY > 0 || Boolean(getSelection()?.toString());
}

/**
 * Counts the requests that are not shown yet. A request's id can change while it is under way.
 * @param {StoryList} shown
 * @param {StoryList} latest
 */
function countNewer(shown, latest) {
  const known = new Set(shown.items.flatMap((story) => story.reviews.map((review) => review.id)));
  return latest.items.filter((story) => !story.reviews.some((review) => known.has(review.id))).length;
}

/**
 * Makes a namespace that a team may read its own, so that the links to this view and to Explain begin there.
 * @param {Place} place
 */
function learnNamespace({ query }) {
  const namespace = query.get("namespace");
  if (namespace && rights.refused("requests")) session.workIn(namespace);
}

function namespaceAdvice() {
  return ["A RoleBinding of the ClusterRole ", code("usher-console"), " lets a team read its own namespace. ",
    "If you have one, enter that namespace above, or start with ", code("usher console -n NAMESPACE"), "."];
}

/**
 * @param {Place} place
 * @param {StoryList} list
 */
function empty(place, list) {
  if (list.continue) return notice("No match among the newest requests", "There are older ones to search.");
  if (address(place.section, "", inForce(place)) !== homeAddress(place.section) && inForce(place).size > 0) {
    return notice("No kept request matches", h("a", { href: homeAddress(place.section) }, "Clear the filters"));
  }
  const explain = h("a", { href: address("explain") }, "explain a manifest");
  return notice("No decisions yet", "They appear as usher answers reviews. To try the plugins now, ", explain, ".");
}

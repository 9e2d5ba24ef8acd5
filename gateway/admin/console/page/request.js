// One API request, with all its reviews.

import { Failure, poll, rights } from "./api.js";
import { h, update } from "./dom.js";
import { failureNotice } from "./failure.js";
import { action, count, duration, moment, subject } from "./format.js";
import { notCalled } from "./notcalled.js";
import { remembered, session } from "./session.js";
import { summary } from "./summary.js";
import { waterfall } from "./waterfall.js";
import { backLink, badge, code, loading, notice, table, tag } from "./widgets.js";

/** @import { Place } from "./place.js" */

const PAUSE = 2000;
const NAMESPACE_ADVICE = "If your rights are in one namespace, name it in the list of decisions, and open this again.";

/** The requests of the list, so that a row still opens after a busy replica has dropped its records. */
export const listed = remembered(() => ({ stories: /** @type {Story[]} */ ([]) }));

/** @param {Place} place */
export function requestView({ name, query, signal }) {
  const body = h("div", {}, loading());
  /** @type {Story | undefined} */
  let shown;
  const settled = new AbortController();

  /** @param {Story} story */
  function draw(story) {
    if (JSON.stringify(story) !== JSON.stringify(shown)) body.replaceChildren(page(story));
    shown = story;
  }

  /**
   * A request can gain reviews, and its Shadow calls end later. So it is read until it has stopped changing.
   * @param {Story | Failure} result
   */
  function receive(result) {
    if (result instanceof Failure) {
      if (!shown) update(body, result.code === 404 ? gone(result) : failureNotice(result, NAMESPACE_ADVICE));
      if (result.code === 404) settled.abort();
      return;
    }
    const running = result.reviews.some((review) => review.calls.some((c) => c.outcome === "running"));
    const same = JSON.stringify(result) === JSON.stringify(shown);
    draw(result);
    if (same && !running) settled.abort();
  }

  const known = listed().stories.find((story) => story.reviews.some((review) => String(review.id) === name));
  if (known) draw(known);
  // A link may name no namespace. A team can still follow it within its own.
  const namespace = query.get("namespace") ?? (rights.refused("requests") ? session.namespace() : "");
  const path = `requests/${encodeURIComponent(name)}?${new URLSearchParams(namespace ? { namespace } : {})}`;
  poll(path, AbortSignal.any([signal, settled.signal]), PAUSE, receive);
  return h("section", {}, backLink("decisions"), body);
}

/** @param {Failure} failure */
function gone({ message }) {
  return notice("This request is no longer kept", `The gateway says: ${message}. `,
    "Replicas keep recent requests in memory. Their logs, the traces and the audit log go back further.");
}

/** @param {Story} story */
function page(story) {
  const result = badge(story.result, story.code ? `${story.result} ${story.code}` : story.result);
  const { owner, user, time } = story;
  const lead = [action(story), owner && `of ${owner}`, user && `by ${user}`, moment(time)];
  return h(
    "div",
    {},
    h("h1", {}, subject(story), result, story.dryRun && tag("dry run"), story.slow && tag("slow")),
    h("p", { class: "lead" }, lead.filter(Boolean).join(" · ")),
    story.incomplete && h("p", { class: "callout failed" }, "Some reviews may be missing here, ",
      "and with them a change or a refusal."),
    !story.code && story.reviews.at(-1)?.phase === "Mutating" && h("p", { class: "muted" },
      "No validator of usher's saw this. So the apiserver may have refused it afterwards, which the client or the owner's events would say."),
    summary(story.reviews),
    waterfall(story.reviews),
    notCalled(story.reviews),
    identifiers(story),
  );
}

/**
 * Lists what leads to the request's log lines and spans.
 * @param {Story} story
 */
function identifiers({ reviews, traceID }) {
  const replicas = new Set(reviews.map((review) => review.replica)).size;
  const rows = reviews.map((review) =>
    h(
      "tr",
      {},
      h("td", {}, review.entry ?? review.phase, review.round === 2 && tag("second round")),
      h("td", {}, review.replica),
      h("td", { class: "wide" }, review.uid && code(review.uid)),
      h("td", { class: "number" }, duration(review.durationNanos)),
    ),
  );
  const title = `${count(reviews.length, "review")} on ${count(replicas, "replica")}`;
  return h(
    "details",
    { class: "card reviews" },
    h("summary", {}, title, traceID && [" · trace ", code(traceID)]),
    table("plain", [["Entry"], ["Replica"], ["Review uid", "wide"], ["Took", "number"]], rows),
  );
}

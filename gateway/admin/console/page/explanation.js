// What came of a dry run, for each object of a manifest.

import { callsThat } from "./calls.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { notCalled } from "./notcalled.js";
import { requestAddress } from "./place.js";
import { summary } from "./summary.js";
import { waterfall } from "./waterfall.js";
import { badge, code, modeTag, muted, pluginLink, tag } from "./widgets.js";

/** @type {Record<string, Outcome>} */
const TONES = { add: "allowed", remove: "denied" };

/** @param {Explanation[]} items */
export function explanations(items) {
  const refused = items.filter((e) => !e.allowed).length;
  const several = items.length > 1;
  const total = `${count(items.length, "object")}, ${refused || "none"} refused`;
  return h(
    "div",
    {},
    several && h("p", { class: "summary", role: "status" }, total),
    items.map((e) => explanation(e, several)),
  );
}

/**
 * @param {Explanation} e
 * @param {boolean} folded whether all but the verdict is folded away
 */
function explanation(e, folded) {
  const name = [e.namespace, e.name].filter(Boolean).join("/") || e.position;
  const source = e.by === "apiserver" ? "a dry run through the apiserver" : "the plugins alone, with no cluster";
  const about = h("small", {}, `${e.operation} ${e.kind} · ${source}`);
  const reason = e.status?.code ? `${e.status.code} ${e.status.reason ?? ""}\n` : null;
  const rest = course(e);
  return h(
    "article",
    { class: "explanation" },
    h("h2", { class: "title" }, name, verdict(e), e.unchanged && tag("unchanged"), about),
    e.status && h("p", { class: "callout denied", role: "alert" }, h("b", {}, reason), e.status.message),
    e.notes && h("div", { class: "callout checking caveats" }, h("b", {}, "Keep in mind"),
      h("ul", {}, e.notes.map((note) => h("li", {}, note)))),
    e.warnings?.map((warning) => h("p", { class: "callout failed" }, h("b", {}, "Warning: "), warning)),
    folded && rest.length > 0 ? h("details", { class: "fold" }, h("summary", {}, "How it went"), rest) : rest,
  );
}

/** @param {Explanation} e */
function verdict({ allowed, by, phases }) {
  if (allowed) return badge("allowed", by === "usher" ? "allowed by the plugins" : "allowed");
  return badge("denied", callsThat(phases, "denied").length > 0 ? "denied" : "refused");
}

/**
 * Gives what happened on the way to the verdict.
 * @param {Explanation} e
 */
function course(e) {
  const reached = e.phases.length > 0;
  const request = e.requestID !== undefined && requestAddress(e.requestID, e.namespace);
  const object = e.object !== undefined && h("pre", {}, JSON.stringify(e.object, null, 2));
  return [
    reached && e.by === "apiserver" && summary(e.phases),
    ...(e.diffs ?? []).map(diff),
    reached && waterfall(e.phases),
    notCalled(e.phases, e.notCalled, e.otherPlugins),
    object && h("details", { class: "card padded object", open: e.allowed }, h("summary", {}, "Final object"), object),
    request && h("p", { class: "summary" }, h("a", { href: request }, "This dry run among the decisions")),
  ].filter((part) => part instanceof HTMLElement);
}

/** @param {Diff} diff */
function diff({ plugin, mode, changes }) {
  const lines = changes.map(({ op, path, value }) => {
    const shown = value !== undefined && h("pre", {}, JSON.stringify(value, null, 2));
    return h("li", { class: TONES[op] ?? "changed" }, h("span", { class: "tint" }, op), code(path), shown);
  });
  const header = h("header", {}, pluginLink(plugin), modeTag(mode), mode !== "Enforce" && muted(" not applied"));
  return h("div", { class: "card diff" }, header, h("ul", {}, lines));
}

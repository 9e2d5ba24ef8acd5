// The form for a dry run of a manifest.

import { Failure, call } from "./api.js";
import { h } from "./dom.js";
import { explanations } from "./explanation.js";
import { describe } from "./failure.js";
import { watchOverview } from "./overview.js";
import { remembered, session } from "./session.js";
import { loading, notice } from "./widgets.js";

/** @import { Place } from "./place.js" */
/** @typedef {Record<"manifest" | "operation" | "namespace" | "old" | "namespaceLabels", string>} Fields */

const EXAMPLE = `apiVersion: v1
kind: Pod
metadata:
  name: example
spec:
  containers:
  - name: app
    image: registry.example/app:1.0
`;

/** The form and its result outlive a look at another view. They may hold a Secret, so they are in memory alone. */
const draft = remembered(() => ({
  /** @type {Fields} */
  fields: { manifest: "", operation: "APPLY", namespace: session.namespace(), old: "", namespaceLabels: "" },
  items: /** @type {Explanation[] | undefined} */ (undefined),
}));

/** @param {Place} place */
export function explainView(place) {
  const { form, standalone } = explainForm();
  const { items } = draft();
  const results = h("div", { class: "results" }, place.refusal ? refusal(place.refusal) : items && explanations(items));
  let run = new AbortController();

  /** A result is only ever shown under the input that it is for. */
  function dropResult() {
    run.abort();
    run = new AbortController();
    draft().items = undefined;
    results.replaceChildren();
  }

  form.addEventListener("input", () => {
    Object.assign(draft().fields, Object.fromEntries(new FormData(form)));
    dropResult();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    dropResult();
    results.replaceChildren(loading());
    const result = await explain(draft().fields, AbortSignal.any([place.signal, run.signal]));
    if (!(result instanceof Failure)) draft().items = result.items;
    results.replaceChildren(result instanceof Failure ? unexplained(result) : explanations(result.items));
    results.scrollIntoView({ block: "nearest" });
  });
  watchOverview(place.signal, (overview) => {
    standalone.hidden = overview?.replica.inCluster !== false;
  });
  const lead = h("p", { class: "lead" }, "A dry run in your name. Nothing is stored.");
  return h("section", { class: "explain" }, h("h1", {}, "Explain"), lead, form, results);
}

/** Gives the form with the draft in it, and its part for a gateway without a cluster. */
function explainForm() {
  const plain = { spellcheck: "false", autocomplete: "off" };
  const manifest = h("textarea", {
    name: "manifest", rows: "11", required: true, "aria-label": "Manifest", "data-shortcut": "/", ...plain,
    placeholder: "Paste YAML or JSON: one object, or several.",
  });
  const old = h("textarea", {
    name: "old", rows: "6", "aria-label": "Old objects", ...plain,
    placeholder: "The objects as they are stored now, for an update.",
  });
  const operations = ["APPLY", "CREATE", "UPDATE", "DELETE"].map((name) => h("option", {}, name));
  const operation = h("select", { name: "operation" }, operations);
  const namespace = h("input", { name: "namespace", placeholder: "default", title: "If an object has none", ...plain });
  const labels = h("input", { name: "namespaceLabels", placeholder: "env=prod,team=shop", ...plain });
  const { fields } = draft();
  for (const control of [manifest, old, operation, namespace, labels]) {
    control.value = fields[/** @type {keyof Fields} */ (control.name)];
  }

  const example = h("button", { type: "button", class: "quiet" }, "Use an example");
  example.addEventListener("click", () => {
    manifest.value += (manifest.value.trim() && "\n---\n") + EXAMPLE;
    manifest.dispatchEvent(new Event("input", { bubbles: true }));
    manifest.focus();
  });
  const standalone = h(
    "details",
    { open: Boolean(fields.old || fields.namespaceLabels) },
    h("summary", {}, "What a cluster would know: old objects and namespace labels"),
    old,
    h("div", { class: "toolbar" }, h("label", {}, "Namespace labels", labels)),
  );
  const toolbar = h(
    "div",
    { class: "toolbar" },
    h("label", {}, "Operation", operation),
    h("label", {}, "Namespace", namespace),
    h("span", { class: "actions" }, example, h("button", { class: "primary", title: "Ctrl+Enter" }, "Explain")),
  );
  return { form: h("form", {}, manifest, standalone, toolbar), standalone };
}

/**
 * @param {Fields} fields
 * @param {AbortSignal} signal
 * @returns {Promise<{items: Explanation[]} | Failure>}
 */
function explain({ manifest, old, ...options }, signal) {
  const given = Object.entries(options).map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);
  const body = old.trim() ? JSON.stringify({ manifest, old }) : manifest;
  return call(`explain?${new URLSearchParams(given)}`, signal, body);
}

/** @param {Failure} failure */
function unexplained(failure) {
  return notice("The manifest was not explained", describe(failure).join(": "));
}

/** @param {Failure} failure */
function refusal(failure) {
  const dropped = "So the page has dropped all that was loaded or pasted. If your rights are in one namespace, " +
    "name it above.";
  return notice(...describe(failure), h("span", { class: "next" }, dropped));
}

// Puts numbers, times and specs into words.

/** @param {number} nanos */
export function duration(nanos) {
  /** @type {[number, string]} */
  const [size, unit] = nanos >= 999.5e6 ? [1e9, "s"] : nanos >= 999.5e3 ? [1e6, "ms"] : [1e3, "µs"];
  return `${Number((nanos / size).toPrecision(3))} ${unit}`;
}

/**
 * @param {number} n
 * @param {string} one
 */
export function count(n, one, many = `${one}s`) {
  return `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

/** @param {string} time */
export const clock = (time) => CLOCK.format(new Date(time));

/** @param {string} time */
export const moment = (time) => MOMENT.format(new Date(time));

/**
 * Says roughly how long it is from one time to another, as in "3 minutes". It never rounds up.
 * @param {string} from
 * @param {string} to
 */
export function span(from, to) {
  const seconds = Math.max(0, Date.parse(to) - Date.parse(from)) / 1000;
  /** @type {[number, string][]} */
  const units = [[86400, "day"], [3600, "hour"], [60, "minute"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "second"];
  return count(Math.floor(seconds / size), unit);
}

/**
 * Says what was asked, as in "CREATE v1 Pod".
 * @param {Story} story
 */
export function action({ operation, kind, resource, reviews }) {
  const subresource = resource?.includes("/") && `(${resource})`;
  return [reviews[0].phase === "Conversion" ? "CONVERT" : operation, kind, subresource].filter(Boolean).join(" ");
}

/**
 * Says what it was asked of, as in "shop/web".
 * @param {Story} story
 */
export function subject({ namespace, name, kind, reviews: [first] }) {
  if (first.desired) return `${count(first.objects ?? 0, "object")} to ${first.desired}`;
  return [namespace, name].filter(Boolean).join("/") || (kind ? "unnamed" : "unreadable review");
}

/**
 * Says what a failed call does. Only under Enforce is that up to the failurePolicy.
 * @param {Spec} spec
 */
export function onFailure({ mode, failurePolicy }) {
  return mode === "Warn" ? "Warn" : mode === "Shadow" ? "Ignore" : failurePolicy;
}

/**
 * Gives a line for each kind and rule that a plugin or an entry is sent.
 * @param {Match} spec
 */
export function targets(spec) {
  const versions = spec.toVersions?.join(", ") ?? "any version";
  const when = spec.type === "Conversion" ? `to ${versions}` : operations(spec.operations);
  const kinds = (spec.kinds ?? []).map((k) => ({ what: `${k.group}${k.group && "/"}${k.version} ${k.kind}`, when }));
  const rules = (spec.rules ?? []).map((rule) => {
    const groups = choice(rule.apiGroups?.map((group) => group || "core"));
    const scope = rule.scope && rule.scope !== "*" ? `, ${rule.scope} only` : "";
    const what = `${groups}/${choice(rule.apiVersions)} ${choice(rule.resources)}`;
    return { what, when: operations(rule.operations) + scope };
  });
  return [...kinds, ...rules];
}

/** @param {string[] | null | undefined} list */
const operations = (list) => (list?.includes("*") ? "any operation" : (list?.join(", ") ?? ""));

/** @param {string[] | null | undefined} list */
const choice = (list) => (list?.length === 1 ? list[0] : `{${list?.join(", ") ?? ""}}`);

/**
 * Gives a line for each selector term and condition that narrows a plugin or an entry.
 * @param {Match} spec
 */
export function narrowings(spec) {
  return [
    ...terms(spec.namespaceSelector).map((term) => ({ by: "namespace", term })),
    ...terms(spec.objectSelector).map((term) => ({ by: "object", term })),
    ...(spec.matchConditions ?? []).map((condition) => ({ by: "if", term: condition.expression })),
  ];
}

/**
 * Spells a selector as kubectl does.
 * @param {Selector} [selector]
 */
function terms(selector) {
  const labels = Object.entries(selector?.matchLabels ?? {}).map(([key, value]) => `${key}=${value}`);
  const expressions = (selector?.matchExpressions ?? []).map(({ key, operator, values }) => {
    if (operator === "Exists") return key;
    return operator === "DoesNotExist" ? `!${key}` : `${key} ${operator.toLowerCase()} (${values?.join(", ") ?? ""})`;
  });
  return [...labels, ...expressions];
}

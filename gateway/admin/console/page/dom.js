// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | readonly (Leaf | readonly Leaf[])[]} Child */

// Controls, but for tab and line feed, and the marks that reorder the text around them.
const DECEPTIVE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/**
 * Makes an element. An attribute or child that is false or absent is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flat(2).flatMap((child) => (child ? [typeof child === "string" ? text(child) : child] : []));
}

/** @param {string} value */
function text(value) {
  return new Text(value.replace(DECEPTIVE, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`));
}

/**
 * Gives an element of index.html.
 * @param {string} id
 */
export function byID(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Makes the parent's content equal to the children, and touches only what differs, so that focus,
 * selection and scroll survive. Siblings are told apart by data-key. Listeners are not carried over.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const focused = document.activeElement;
  merge(parent, nodes(children));
  if (focused?.id && !focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function merge(parent, wanted) {
  const kept = new Set(wanted.map(identity));
  for (const old of [...parent.childNodes]) if (!kept.has(identity(old))) old.remove();
  wanted.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old || identity(old) !== identity(node)) parent.insertBefore(node, old ?? null);
    else if (!old.isEqualNode(node)) patch(old, node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key : ""}`;
}

/**
 * @param {Node} old
 * @param {Node} node
 */
function patch(old, node) {
  if (!(old instanceof Element && node instanceof Element)) {
    old.nodeValue = node.nodeValue;
    return;
  }
  // Whether details are open is the reader's choice.
  if (old instanceof HTMLDetailsElement) node.toggleAttribute("open", old.open);
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  merge(old, [...node.childNodes]);
}

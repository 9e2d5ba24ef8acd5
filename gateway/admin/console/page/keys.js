// The keyboard. An element takes a key by naming it in data-shortcut, and j and k move between row links.

/** The id of the row last visited, from which j and k go on after a look at its page. */
let lastRow = "";

export function listenForKeys() {
  addEventListener("keydown", (event) => {
    const modified = event.ctrlKey || event.metaKey || event.altKey;
    if (modified || event.isComposing || document.querySelector("dialog[open]")) return;
    if (event.target instanceof HTMLElement && press(event.key, event.target)) event.preventDefault();
  });
  addEventListener("focusin", ({ target }) => {
    if (target instanceof Element && target.matches(".row-link")) lastRow = target.id;
  });
  // The whole row is its link's target, unless the click selects text or is on another link.
  addEventListener("click", ({ target }) => {
    if (!(target instanceof Element) || target.closest("a") || getSelection()?.toString()) return;
    const link = target.closest("tr")?.querySelector(".row-link");
    if (link instanceof HTMLElement) link.click();
  });
}

/**
 * Acts on a key, and reports whether it did.
 * @param {string} key
 * @param {HTMLElement} focused
 */
function press(key, focused) {
  const typing = focused.matches("input, textarea, select");
  const inList = focused.matches(".row-link");
  if (key === "Escape" && (typing || inList)) {
    focused.blur();
    return true;
  }
  if (typing) return focused.matches("[type=search]") && ["Enter", "ArrowDown"].includes(key) && focusRow(rows()[0]);
  if (key === "j" || (inList && key === "ArrowDown")) return move(1);
  if (key === "k" || (inList && key === "ArrowUp")) return move(-1);

  const owners = [...document.querySelectorAll("[data-shortcut]")].filter((e) => !e.closest("[hidden]"));
  const owner = owners.find((e) => e.getAttribute("data-shortcut") === key);
  if (!(owner instanceof HTMLElement)) return false;
  if (owner.matches("input, textarea")) owner.focus();
  else owner.click();
  return true;
}

function rows() {
  return /** @type {HTMLElement[]} */ ([...document.querySelectorAll(".row-link")]);
}

/** @param {number} step */
function move(step) {
  const all = rows();
  const at = all.findIndex((link) => link.id === lastRow);
  return focusRow(at < 0 ? all[0] : (all[at + step] ?? all[at]));
}

/** @param {HTMLElement | undefined} link */
function focusRow(link) {
  link?.focus({ preventScroll: true });
  link?.closest("tr")?.scrollIntoView({ block: "nearest" });
  return link !== undefined;
}

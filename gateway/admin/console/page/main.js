// Shows the view that the address names, or the way to sign in.

import { rights } from "./api.js";
import { decisionsView } from "./decisions.js";
import { byID, h } from "./dom.js";
import { explainView } from "./explain.js";
import { listenForKeys } from "./keys.js";
import { drawFrame, followOverview } from "./overview.js";
import { address, currentPlace, homeAddress, takeSignIn } from "./place.js";
import { pluginView } from "./plugin.js";
import { pluginsView } from "./plugins.js";
import { requestView } from "./request.js";
import { routesView } from "./routes.js";
import { behindCommand, forgetAll, session } from "./session.js";
import { signInView } from "./signin.js";
import { notice } from "./widgets.js";

/** @import { Failure } from "./api.js" */
/** @import { Place } from "./place.js" */

let visit = new AbortController();
/** @type {string | null} The token for which the page holds what it holds. */
let holder = null;

/** @param {Failure} [refusal] the 401 or 403 for which the page has just dropped all that it held */
function show(refusal) {
  visit.abort();
  visit = new AbortController();
  takeSignIn();
  if (session.token() !== holder) {
    holder = session.token();
    forgetAll();
    rights.forget();
  }
  const signedIn = holder !== null && refusal?.code !== 401;
  byID("top").hidden = !signedIn;
  drawFrame();
  if (signedIn) showPlace(currentPlace(visit.signal, refusal));
  else showSignIn(refusal);
}

/** @param {Failure} [refusal] */
function showSignIn(refusal) {
  document.title = "Sign in · usher";
  byID("view").replaceChildren(signInView(refusal?.message, () => show()));
  /** @type {HTMLElement | null} */ (document.querySelector(".sign-in :is(input, button)"))?.focus();
}

/** @param {Place} place */
function showPlace(place) {
  for (const link of document.querySelectorAll("nav a")) {
    const section = link.textContent.toLowerCase();
    link.setAttribute("href", homeAddress(section));
    link.ariaCurrent = section === place.section ? "page" : null;
  }
  const section = document.querySelector("nav [aria-current]")?.textContent;
  document.title = [place.name, section, "usher"].filter(Boolean).join(" · ");
  // A team may lack the right to the overview. Then only the views that need it ask for it.
  if (["plugins", "routes"].includes(place.section) || !rights.refused("overview")) followOverview(place.signal);
  const main = byID("view");
  main.replaceChildren(view(place));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** @param {Place} place */
function view(place) {
  switch (place.section) {
    case "plugins":
      return place.name ? pluginView(place) : pluginsView(place);
    case "routes":
      return routesView(place);
    case "decisions":
      return place.name ? requestView(place) : decisionsView(place);
    case "explain":
      return explainView(place);
    default:
      return notice("No such page", h("a", { href: address("plugins") }, "Go to the plugins"));
  }
}

rights.onRefused = (failure, unexpected) => {
  visit.abort(); // A view saves its state as it is left, so this comes first.
  forgetAll();
  // The command's secret stays good while the user renews the credential behind it.
  if (failure.code === 401 && !behindCommand) session.end();
  show(unexpected ? failure : undefined);
};
addEventListener("hashchange", () => show());
// Back can bring a whole page out of the browser's cache, after another user has signed in to the tab.
addEventListener("pageshow", ({ persisted }) => persisted && show());
// Leaving a view aborts its calls, which is no error.
addEventListener("unhandledrejection", (event) => {
  if (event.reason?.name === "AbortError") event.preventDefault();
});
byID("show-keys").addEventListener("click", () => document.querySelector("dialog")?.showModal());
byID("sign-out").addEventListener("click", () => {
  session.end();
  show();
});
listenForKeys();
show();

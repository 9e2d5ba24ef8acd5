// What a visitor sees who is not signed in. The gateway judges a token at the first call.

import { h } from "./dom.js";
import { sentence } from "./failure.js";
import { behindCommand, session } from "./session.js";
import { code, facts } from "./widgets.js";

/** @import { Child } from "./dom.js" */

/**
 * @param {string | undefined} refusal why the last token was refused
 * @param {() => void} done
 */
export function signInView(refusal, done) {
  return behindCommand ? commandAdvice(refusal, done) : tokenForm(refusal, done);
}

/**
 * Behind the command, the credential is the kubeconfig's, so no token that the user could type would help.
 * @param {string | undefined} refusal
 * @param {() => void} retry
 */
function commandAdvice(refusal, retry) {
  const open = ["the address that ", code("usher console"), " prints. It has a secret that signs this tab in."];
  if (!refusal) return card("Not signed in", h("p", {}, "Open ", open));
  const again = h("button", { class: "primary" }, "Try again");
  again.addEventListener("click", retry);
  return card(
    "Your sign-in has ended",
    h("p", { class: "callout denied", role: "alert" }, sentence(refusal)),
    facts({
      "If your Kubernetes credential has expired": ["Renew it as you do for ", code("kubectl"), ", and try again."],
      "If that does not help, or the command was restarted": ["Start it anew, and open ", ...open],
    }, "stacked"),
    h("div", {}, again),
  );
}

/**
 * @param {string | undefined} refusal
 * @param {() => void} done
 */
function tokenForm(refusal, done) {
  const token = h("input", {
    id: "token", type: "password", required: true, autocomplete: "off", "aria-describedby": refusal && "refusal",
  });
  const form = h(
    "form",
    {},
    h("label", { for: "token" }, "Or sign in with a token"),
    h("div", { class: "toolbar" }, token, h("button", { class: "primary" }, "Sign in")),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    session.begin(token.value.trim());
    done();
  });
  const refused = refusal && `The token was not accepted: ${sentence(refusal)}`;
  return card(
    "Sign in to usher",
    refused && h("p", { id: "refusal", class: "callout denied", role: "alert" }, refused),
    h("p", {}, "In a cluster, this command opens the console with your kubeconfig, and needs no token:"),
    h("pre", { class: "command" }, "usher console"),
    form,
    facts({
      "In a cluster": ["Your Kubernetes token, or one from ", code("kubectl create token SERVICE_ACCOUNT")],
      "Without a cluster": ["The content of ", code("admin.token"), " in the gateway's data folder."],
    }, "stacked"),
    h("small", {}, "The token is kept in this tab only, until you close it or sign out."),
  );
}

/**
 * @param {string} title
 * @param {Child[]} content
 */
function card(title, ...content) {
  const icon = h("img", { src: "icon.svg", alt: "", width: "28", height: "28" });
  return h("div", { class: "card sign-in" }, h("h1", { class: "brand" }, icon, title), ...content);
}

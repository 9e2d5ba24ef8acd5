// Says why a call failed, and what to do about it.

import { STALLED, UNREACHABLE } from "./api.js";
import { h } from "./dom.js";
import { behindCommand } from "./session.js";
import { notice } from "./widgets.js";

/** @import { Failure } from "./api.js" */
/** @import { Child } from "./dom.js" */

/**
 * @param {Failure} failure
 * @returns {[title: string, advice: string]}
 */
export function describe({ code, message }) {
  if (code === UNREACHABLE && behindCommand) {
    return ["The command usher console has stopped", "Run it again, and open the address that it prints."];
  }
  if (code === UNREACHABLE) {
    return ["The gateway does not answer", "Check that usher is running, and your connection to it."];
  }
  if (code === STALLED && behindCommand) {
    return ["The cluster does not answer", "usher console is running, and waits for the apiserver."];
  }
  if (code === STALLED) {
    return ["Waiting for the apiserver", "usher is up, but the call ran out of time. In a cluster, each call " +
      "waits for the apiserver to check your token."];
  }
  if (code === 403) return ["You may not do this", sentence(message)];
  if (code === 400 || code === 413) return ["usher cannot use this", sentence(message)];
  return [`The call failed with ${code}`, sentence(message)];
}

/**
 * Ends an error's text with a full stop.
 * @param {string} message
 */
export function sentence(message) {
  return /[.?!]$/.test(message) ? message : `${message}.`;
}

/**
 * @param {Failure} failure
 * @param {Child} [ifForbidden] what the user can do without the right
 */
export function failureNotice(failure, ifForbidden) {
  const [title, advice] = describe(failure);
  return notice(title, advice, failure.code === 403 && ifForbidden && h("span", { class: "next" }, ifForbidden));
}

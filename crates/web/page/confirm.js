// A dialog that says what an action will do, before it is done.

import { reason } from "./api.js";
import { h } from "./dom.js";
import { announce, redraw, state } from "./state.js";
import { prose } from "./words.js";

/**
 * @typedef {object} Proposal
 * @property {string} title
 * @property {() => View} body What will happen. It is built at each draw, so it may `read`.
 * @property {string} label The button that does it.
 * @property {() => Promise<unknown>} act If it fails, the dialog stays and says why.
 * @property {() => boolean} [isReady] False while it cannot be done, as before `body` has loaded.
 * @property {boolean} [isDangerous]
 * @property {string} [done] What a screen reader is told afterwards.
 */

/** @type {(Proposal & {isSent?: boolean, error?: string}) | null} */
let shown = null;

/** @param {Proposal} proposal */
export function confirm(proposal) {
  shown = { ...proposal };
  redraw();
}

export function closeConfirm() {
  if (!shown?.isSent) shown = null;
  redraw();
}

async function carryOut() {
  const own = shown;
  if (!own || own.isSent) return;
  Object.assign(own, { isSent: true, error: "" });
  redraw();
  try {
    await own.act();
    if (shown === own) shown = null;
    announce(own.done ?? `${own.label}: done`);
  } catch (error) {
    own.error = reason(error);
  }
  own.isSent = false;
  redraw();
}

export function confirmDialog() {
  if (!shown) return null;
  const { title, body, label, isReady, isDangerous, isSent, error } = shown;
  const disabled = !isSent && (state.link !== "live" || isReady?.() === false);
  return h(
    "dialog.confirm",
    { key: title, onclose: closeConfirm, "aria-label": title },
    h("h2", {}, title),
    body(),
    error && h("p.note.bad", { role: "alert" }, prose(error)),
    h(
      "div.buttons",
      {},
      // What has been sent goes through, so it cannot be cancelled.
      h("button", { onclick: closeConfirm, autofocus: true, disabled: isSent }, "Cancel"),
      h(
        "button.primary",
        { key: "act", class: isDangerous && "danger", disabled, "aria-disabled": isSent && "true", onclick: carryOut },
        isSent ? "Working…" : label,
      ),
    ),
  );
}

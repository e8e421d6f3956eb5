// The comments on a task that have not been sent yet.

import { redraw } from "./state.js";

/** @param {Card} card @param {string} task @returns {DraftComment[]} */
export function draftComments(card, task) {
  return JSON.parse(localStorage.getItem(`review ${card.run_id} ${task}`) ?? "[]");
}

/** @param {Card} card @param {string} task */
export function clearDraft(card, task) {
  localStorage.removeItem(`review ${card.run_id} ${task}`);
  redraw();
}

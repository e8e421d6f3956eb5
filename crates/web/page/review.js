// A diff to review: of a task, a run, a node, a step or a gate.

import { changes } from "./diff.js";
import { read, whenRead } from "./state.js";

export { clearDraft, draftComments } from "./review-draft.js";

/**
 * What `reviewView` shows, once it has been read. It is read again when `version` differs.
 * @param {Card} card @param {DiffQuery} query @param {unknown} [version] @returns {{value?: Change[], error?: string}}
 */
export function readDiff(card, query, version = card) {
  if (query.question !== undefined) {
    const { value, error } = read(card, "question", { id: String(query.question) }, `${card.run_id} ${query.question}`);
    return { value: value?.changes, error };
  }
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  return read(card, "diff", Object.fromEntries(given), version);
}

/**
 * With `comments`, a task's lines can be commented on.
 * @param {Card} card @param {DiffQuery} query @param {{comments?: boolean, version?: unknown}} [options]
 */
export function reviewView(card, query, { version } = {}) {
  return whenRead(readDiff(card, query, version), (all) => changes(`${card.run_id} ${JSON.stringify(query)}`, all));
}

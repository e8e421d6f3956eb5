// A diff to review: of a task, a run, a node, a step or a gate.

import { changes } from "./diff.js";
import { draftOf } from "./review-draft.js";
import { read, whenRead } from "./state.js";

export { draftComments, dropSentComments } from "./review-draft.js";

/** How often the user has asked for lists to be read again, after the server had dropped their lines. */
let reloads = 0;

/**
 * What `reviewView` shows, once it has been read. It is read again when `version` differs.
 * @param {Card} card @param {DiffQuery} query @param {unknown} [version] A gate's diff never changes.
 */
export function readDiff(card, query, version = query.question === undefined ? card : "once") {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  return read(card, "diff", { ...Object.fromEntries(given), ...(reloads > 0 && { again: reloads }) }, version);
}

/**
 * With `comments`, a task's lines can be commented on.
 * @param {Card} card @param {DiffQuery} query @param {{comments?: boolean, version?: unknown}} [options]
 */
export function reviewView(card, query, { comments, version } = {}) {
  const draft = comments && query.task ? draftOf(card, query.task) : undefined;
  const options = { run: card.run_id, draft, since: query.since, reload: () => reloads++ };
  return whenRead(readDiff(card, query, version), (all) =>
    changes(`${card.run_id} ${JSON.stringify(query)}`, all, options),
  );
}

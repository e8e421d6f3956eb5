// What the browser keeps of a review: the comments on a task that have not been sent, and the files that were viewed.

import { keepDraft, draft as kept } from "./state.js";

const MAX_VIEWED = 10_000;

/** @param {string} key */
function stored(key) {
  return JSON.parse(kept(`review ${key}`) || "[]");
}

/** @param {string} key @param {unknown[]} items */
function store(key, items) {
  keepDraft(`review ${key}`, items.length > 0 ? JSON.stringify(items) : "");
}

/** The name of a task's draft. @param {Card} card @param {string} task */
export function draftOf(card, task) {
  return `${card.run_id} ${task}`;
}

/** Also those with no text yet. @param {string} draft @returns {DraftComment[]} */
export function commentsIn(draft) {
  return stored(draft);
}

/** By file and line. @param {Card} card @param {string} task */
export function draftComments(card, task) {
  const written = commentsIn(draftOf(card, task)).filter(({ text }) => text.trim());
  return written.sort((a, b) => a.path.localeCompare(b.path) || a.lines[0] - b.lines[0]);
}

/** What was written while they were on their way stays. @param {Card} card @param {string} task @param {DraftComment[]} sent */
export function dropSentComments(card, task, sent) {
  const isNew = (/** @type {DraftComment} */ one) => !sent.some(({ id, text }) => id === one.id && text === one.text);
  store(draftOf(card, task), draftComments(card, task).filter(isNew));
}

/** It takes the place of any that has no text. @param {string} draft @param {DraftComment} comment */
export function addComment(draft, comment) {
  store(draft, [...commentsIn(draft).filter(({ text }) => text.trim()), comment]);
}

/** With no `change`, it is deleted. @param {string} draft @param {string} id @param {Partial<DraftComment>} [change] */
export function changeComment(draft, id, change) {
  store(
    draft,
    commentsIn(draft).flatMap((one) => (one.id !== id ? [one] : change ? [{ ...one, ...change }] : [])),
  );
}

/** The ids of the files that were viewed in a run. An id is that of one content. @param {string} run */
export function viewedIn(run) {
  /** @type {[string, string][]} */
  const all = stored("viewed");
  return new Set(all.flatMap(([one, id]) => (one === run ? [id] : [])));
}

/** @param {string} run @param {string} id @param {boolean} isViewed */
export function setViewed(run, id, isViewed) {
  /** @type {[string, string][]} */
  const all = stored("viewed");
  const others = all.filter((one) => one[0] !== run || one[1] !== id);
  store("viewed", isViewed ? [...others.slice(-MAX_VIEWED), [run, id]] : others);
}

// One task's page: how it stands, what its agent says, its work, and sending that back.

import { h } from "./dom.js";
import { CHECKS, TONES } from "./home.js";
import { inbox } from "./inbox.js";
import { liveReply, markdown, webLink } from "./markdown.js";
import { go } from "./navigation.js";
import { resumeButton } from "./resume.js";
import { draftComments, dropSentComments, reviewView } from "./review.js";
import { address, button, draft, draftField, dropSentDraft, fold, parameter, readPath, state } from "./state.js";
import { jobNote, postTask, readJob, taskButtons } from "./task-actions.js";
import { badge, clock, counted, dollars, facts, folderName, mark, printed, prose, spaced } from "./words.js";

/** Of a longer goal, only the start shows until it is unfolded. */
const MAX_GOAL_CHARS = 400;
const MAX_QUOTED_LINES = 12;
/** @type {Record<string, string>} */
const SPEAKERS = { user: "You", hobble: "hobble", outsider: "From outside", builtin: "hobble's agent" };

/** @param {Card} card @param {string} name */
export function taskPage(card, name) {
  const path = (/** @type {Record<string, string>} */ query) =>
    `/run/${card.run_id}/api/task?${new URLSearchParams({ task: name, ...query })}`;
  /** @type {{value?: TaskView, error?: string}} */
  const { value: view, error } = readPath(path({}), card);
  const job = readJob(card, name);
  const questions = inbox([{ ...card, questions: card.questions.filter(({ tasks }) => tasks.includes(name)) }]);
  const problem = error && h("p.note.bad", {}, prose(error));
  if (!view) return [h("div.heading", {}, h("h1", {}, name)), problem || h("p.quiet.loading", {}, "Loading…")];

  const other = view.tries.find((one) => one.try === parameter("try") && !one.is_chosen)?.try;
  /** @type {TaskView | undefined} */
  const shown = other ? /** @type {TaskView | undefined} */ (readPath(path({ worktree: other }), card).value) : view;
  const standing = view.summary.state;
  const isClosed = standing === "integrated" || standing === "discarded";
  const isBusy = Boolean(job?.is_running);
  const takesComments = !isClosed && !other;
  return [
    h(
      "div.heading",
      {},
      h("h1", {}, name),
      h("span.badge", { class: isClosed ? "skipped" : TONES[standing] }, spaced(standing)),
      h("span.gap"),
      // They act on the chosen try, so they are not shown over another.
      state.lasts && !other && h("div.buttons", {}, !isClosed && goOn(card, view), taskButtons(card, view, isBusy)),
    ),
    goal(view.summary.goal),
    figures(card, view),
    problem,
    card.gaps > 0 && h("p.note.bad", {}, "A protection is missing. ", h("a", { href: address(card) }, "See the run")),
    questions,
    h("div.outcomes", { role: "status" }, jobNote(card, job)),
    detail(card, view),
    view.tries.length > 0 && tries(card, view, other, isBusy),
    shown && [conversation(card, shown), checks(shown), !view.is_removed && work(card, shown, other, takesComments)],
    takesComments && state.lasts && sendBack(card, name, isBusy),
  ];
}

/** @param {Card} card @param {TaskView} view */
function goOn(card, { summary }) {
  const isStalled = card.status === "paused" && card.questions.length === 0;
  if (summary.state === "needs-you") return isStalled && resumeButton("Resume", card, {}, { class: "primary" });
  if (summary.state !== "failed" || card.status === "running" || card.kind !== "graph") return null;
  if (card.status === "cancelled" || card.status === "abandoned") return resumeButton("Resume", card, {});
  return resumeButton("Retry", card, { retry_failed: true });
}

/** @param {string} text */
function goal(text) {
  const whole = () => h("p.task-goal", { dir: "auto" }, text);
  return text.length > MAX_GOAL_CHARS
    ? fold("goal", h("span.line", {}, text.slice(0, MAX_GOAL_CHARS)), whole)
    : whole();
}

/** @param {{files: number, added: number | null, removed: number | null}} size */
function size({ files, added, removed }) {
  const lines = added !== null && [" ", h("span.plus", {}, `+${added}`), " ", h("span.minus", {}, `−${removed}`)];
  return files > 0 && h("span", {}, counted(files, "file"), lines);
}

/** @param {Card} card @param {TaskView} view */
function figures(card, { summary }) {
  const { check, cost_usd, cost_complete, pull_request, files, updated } = summary;
  return facts(
    folderName(card.project),
    size(summary),
    (files > 0 || check === "failed") && h("span", { class: `check-${check}` }, CHECKS[check]),
    cost_usd === null ? "cost unknown" : `${cost_complete ? "" : "at least "}${dollars(cost_usd) || "$0.00"}`,
    clock(updated),
    pull_request && webLink(pull_request),
    h("a", { href: address(card) }, "Calls and attempts"),
  );
}

/** Why it stands so, unless a question, a reply or a link says that. @param {Card} card @param {TaskView} view */
function detail(card, { summary, is_removed }) {
  const { state: standing, detail: text, waits_until, pull_request } = summary;
  if (is_removed) return h("p.note", {}, "It is closed, and its branches and checkouts have been removed.");
  if (standing === "no-change") return h("p.note", {}, "It ended with nothing to merge.");
  if (!text || text === pull_request || (standing === "needs-you" && card.questions.length > 0)) return null;
  const until = waits_until && [", until ", clock(waits_until)];
  const sentence = text.charAt(0).toUpperCase() + text.slice(1);
  return h("p.note", { class: standing === "failed" ? "bad" : "warn" }, prose(sentence), until);
}

/** @param {Card} card @param {TaskView} view @param {string | undefined} other @param {boolean} isBusy */
function tries(card, { summary, tries: all, pickable }, other, isBusy) {
  const one = (/** @type {Try} */ it) => {
    const isShown = other ? other === it.try : it.is_chosen;
    const href = location.pathname + (it.is_chosen ? "" : `?${new URLSearchParams({ try: it.try })}`);
    const pick = () => postTask(card, summary.task, "pick", {}, { try: it.try }).then(() => go(location.pathname));
    const mayPick = state.lasts && !it.is_chosen && pickable.includes(it.try);
    return h(
      "li.try",
      { key: it.try, class: isShown && "shown" },
      h(
        "div.heading",
        {},
        h("a", { href, "aria-current": isShown && "true" }, h("strong", {}, it.try)),
        it.status === "passed" && it.files === 0 ? h("span.badge", {}, "no change") : badge(it.status),
        h("span.gap"),
        it.is_chosen && h("span.quiet", {}, "chosen"),
        mayPick && button(`Pick ${it.try}`, pick, { group: summary.task, disabled: isBusy }),
      ),
      facts(it.runtime, size(it), counted(it.attempts, "attempt"), dollars(it.cost_usd)),
      it.touches_checks && h("span.fault", {}, "changes tests or build files"),
    );
  };
  return h("section.task-part", { key: "tries" }, h("h2", {}, "Tries, best first"), h("ul.tries", {}, all.map(one)));
}

/** The last message, and what is being said now. @param {Card} card @param {TaskView} view */
function conversation(card, { messages, at_work }) {
  const hasSeveral = new Set([...messages.flatMap(({ node }) => node ?? []), ...at_work]).size > 1;
  const message = (/** @type {TaskMessage} */ { from, body, time, node, fault }) =>
    h(
      "div.message",
      { class: from === "user" && "own" },
      facts(
        h("strong", {}, SPEAKERS[from] ?? from),
        hasSeveral && node,
        time && clock(time),
        fault && fault !== "asked" && spaced(fault),
      ),
      markdown(body),
    );
  const live = (/** @type {string} */ node) =>
    h("div.message", { key: node }, facts([mark("running"), "At work"], hasSeveral && node), liveReply(card, node));
  const earlier = messages.slice(0, -1);
  return (
    messages.length + at_work.length > 0 &&
    h(
      "section.panel",
      { key: "conversation", "aria-label": "Conversation" },
      earlier.length > 0 &&
        fold("earlier", h("span.quiet", {}, counted(earlier.length, "earlier message")), () => earlier.map(message)),
      messages.slice(-1).map(message),
      at_work.map(live),
    )
  );
}

/** @param {TaskView} view */
function checks({ checks: all }) {
  const one = (/** @type {TaskCheck} */ { node, command, output, has_failed }) =>
    fold(
      `check ${node} ${has_failed}`,
      [mark(has_failed ? "failed" : "passed"), h("strong", {}, "Check"), h("code.line", {}, command)],
      () => (output.trim() ? printed(output) : h("p.quiet", {}, "It printed nothing.")),
      has_failed,
    );
  return all.length > 0 && h("section.panel.task-checks", { key: "checks", "aria-label": "Checks" }, all.map(one));
}

/** @param {Card} card @param {TaskView} view @param {string | undefined} worktree @param {boolean} comments */
function work(card, { summary, commits, reviewed }, worktree, comments) {
  const review = comments ? reviewed?.join(",") : undefined;
  const since = parameter("since") === "all" ? undefined : review;
  const tab = (/** @type {string} */ label, /** @type {string} */ query, /** @type {boolean} */ isShown) =>
    h("a", { href: location.pathname + query, "aria-current": isShown && "true" }, label);
  const version = `${commits} ${card.status} ${card.updated}`;
  return h(
    "section.task-part",
    { key: "work" },
    h(
      "div.heading",
      {},
      h("h2", {}, worktree ? `Changes of ${worktree}` : "Changes"),
      review &&
        h(
          "nav.switch",
          { "aria-label": "Which changes" },
          tab("Since your review", "", Boolean(since)),
          tab("All", "?since=all", !since),
        ),
    ),
    reviewView(card, { task: summary.task, worktree, since }, { comments, version }),
  );
}

/** @param {Card} card @param {string} task @param {boolean} isBusy */
function sendBack(card, task, isBusy) {
  const name = `revise ${card.run_id} ${task}`;
  const [overall, comments] = [draft(name), draftComments(card, task)];
  const send = async () => {
    const comment = [overall.trim(), ...comments.map(inWords)].filter(Boolean).join("\n\n");
    await postTask(card, task, "revise", { comment });
    dropSentDraft(name, overall);
    dropSentComments(card, task, comments);
    go(location.pathname);
    scrollTo(0, 0);
  };
  const isAtWork = card.status === "running" || isBusy;
  const label = comments.length > 0 ? `Send back with ${counted(comments.length, "comment")}` : "Send back";
  const disabled = isAtWork || (!overall.trim() && comments.length === 0);
  return h(
    "section.send-back",
    { "aria-label": "Send back" },
    draftField(name, isAtWork ? "Your comment, to send once it has ended" : "What should change?"),
    button(label, send, { group: task, class: "primary", disabled, done: "Sent to the agent" }),
  );
}

/** The lines are in a code block, so that the agent does not take them for the user's words. @param {DraftComment} comment */
function inWords({ path, side, lines: [first, last], quote, text, isOutdated }) {
  const numbers = first === last ? `line ${first}` : `lines ${first}-${last}`;
  const when = side === "old" ? " before your change" : isOutdated ? " of an earlier version" : "";
  const all = quote.split("\n");
  const quoted = all.length > MAX_QUOTED_LINES ? [...all.slice(0, MAX_QUOTED_LINES - 2), "…", all.at(-1)] : all;
  const longest = (quote.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  const file = /[\p{Cc}`]/u.test(path) ? JSON.stringify(path) : `\`${path}\``;
  return [`On ${file}, ${numbers}${when}:`, fence, ...quoted, fence, text.trim()].join("\n");
}

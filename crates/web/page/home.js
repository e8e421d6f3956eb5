// The inbox: what needs you, what is ready, and what is at work, by project.

import { h } from "./dom.js";
import { questionList, waiting } from "./inbox.js";
import { newTaskButton, newTaskForm } from "./new-task.js";
import { resumeButton } from "./resume.js";
import { byGoal, damagedRuns, filterBar, goalRow, passesFilter } from "./runs.js";
import { address, announce, now, readPath, some, state } from "./state.js";
import { clock, counted, dollars, facts, folderName, projectName, prose, spaced } from "./words.js";

/** @typedef {{card: Card, task?: OpenTask}} Item */

/** The user's own merges leave no record, so the tasks are read this often even if no run changes. */
const LOOK_AGAIN_MS = 10_000;
const RECENT_RUNS = 5;
/** @type {Record<OpenTask["state"], Status>} */
export const TONES = {
  "needs-you": "waiting",
  ready: "passed",
  failed: "failed",
  "no-change": "skipped",
  working: "running",
  queued: "not-started",
};
export const CHECKS = {
  passed: "check passed",
  failed: "check failed",
  none: "no check",
  "changed-since": "changed since check",
};

/** The state in which each task was last shown. @type {Map<string, string>} */
let lastShown = new Map();

/** It waits for the user with no question, as after a long usage limit. @param {Card} card */
export function isStalled(card) {
  return card.status === "paused" && card.questions.length === 0 && (card.tasks.length === 0 || card.open_tasks > 0);
}

/** @param {Card[]} all */
export function home(all) {
  const { value: tasks, error } = openTasks(all);
  const cards = new Map(all.map((card) => [card.run_id, card]));
  const items = (tasks ?? []).flatMap((task) => {
    const card = cards.get(task.run);
    return card && passesFilter(card, `${task.task} ${task.goal} ${spaced(task.state)}`)
      ? [{ card, task: current(card, task) }]
      : [];
  });
  const inState = (/** @type {OpenTask["state"][]} */ ...states) =>
    items.filter(({ task }) => states.includes(task.state));
  const shown = all.filter((card) => passesFilter(card));
  const [questions, stalled] = [waiting(shown), shown.filter(isStalled)];
  const others = byGoal(all).filter(({ card }) => card.tasks.length === 0 && passesFilter(card));
  const running = others.filter(({ card }) => card.status === "running").map(({ card }) => ({ card }));
  const recent = others
    .filter(({ card }) => card.status !== "running" && card.status !== "paused")
    .slice(0, RECENT_RUNS);
  const hidden = waiting(all).length - questions.length;
  const projects = [...new Set(all.map(({ project }) => project))];
  const sections = [
    section("Needs you", questions.length + stalled.length, [questionList(questions), stalled.map(stalledRun)]),
    byProject("Ready to review", inState("ready"), projects),
    byProject("At work", [...inState("working", "queued"), ...running], projects),
    byProject("Failed or unchanged", inState("failed", "no-change"), projects),
  ];
  const isFirstVisit = all.length === 0;
  return [
    h(
      "div.heading",
      {},
      h("h1", {}, isFirstVisit ? "No runs yet" : "Inbox"),
      h("span.gap"),
      !isFirstVisit && filterBar(projects),
      newTaskButton(),
    ),
    newTaskForm(),
    error && h("p.note.bad", {}, prose(error)),
    damagedRuns(),
    hidden > 0 && h("p.note.warn", {}, `The filter hides ${counted(hidden, "question")}.`),
    sections,
    tasks && !sections.some(Boolean) && h("p.calm", {}, prose(nothing(all))),
    recent.length > 0 &&
      h(
        "section.group",
        { key: "recent" },
        h("div.heading", {}, h("h2", {}, "Recent runs"), h("span.gap"), h("a", { href: "/runs" }, "All runs")),
        h("div.list", {}, recent.map(goalRow)),
      ),
  ];
}

/** A card tells of an answer before the tasks are read again. @param {Card} card @param {OpenTask} task @returns {OpenTask} */
function current(card, task) {
  const waits = card.status === "paused" || card.questions.some(({ tasks }) => tasks.includes(task.task));
  return task.state === "needs-you" && !waits ? { ...task, state: "working", detail: null } : task;
}

/** @param {Card[]} all */
function nothing(all) {
  if (all.length === 0)
    return 'Start one with `hobble do "GOAL"`, `hobble claude` or `hobble run FILE`, and it appears here.';
  const isFiltered = state.choices.get("filter") || state.choices.get("project");
  return isFiltered ? "No open task matches the filter." : "Nothing needs you, and no task is open.";
}

/** They are read again when a run has moved on, which a call alone does not do. @param {Card[]} all @returns {{value?: OpenTask[], error?: string}} */
function openTasks(all) {
  const stamp = (/** @type {Card} */ card) => {
    const { run_id, status, questions, open_tasks, nodes_done, nodes_running, cost_usd, updated } = card;
    return [
      run_id,
      status,
      questions.length,
      open_tasks,
      nodes_done,
      nodes_running,
      cost_usd,
      status !== "running" && updated,
    ];
  };
  const stamps = all.filter((card) => card.open_tasks > 0).map(stamp);
  if (stamps.length === 0) return { value: [] };
  const look = Math.floor(now() / LOOK_AGAIN_MS);
  /** @type {{value?: OpenTask[], error?: string}} */
  const result = readPath("/api/inbox", `${stamps} ${document.hidden || look}`);
  if (result.value) announceChanges(result.value);
  return result;
}

/** @param {OpenTask[]} tasks */
function announceChanges(tasks) {
  const name = (/** @type {OpenTask} */ task) => `${task.run} ${task.task}`;
  // A question is announced in its own words.
  const changed = tasks.filter(
    (task) => task.state !== "needs-you" && (lastShown.get(name(task)) ?? task.state) !== task.state,
  );
  lastShown = new Map(tasks.map((task) => [name(task), task.state]));
  if (changed.length > 0) announce(changed.map((task) => `${task.task}: ${spaced(task.state)}`).join(". "));
}

/** @param {string} title @param {number} count @param {View} body */
function section(title, count, body) {
  return (
    count > 0 && h("section.group", { key: title }, h("h2", {}, title, " ", h("span.count", {}, String(count))), body)
  );
}

/** @param {string} title @param {Item[]} items @param {string[]} projects */
function byProject(title, items, projects) {
  const groups = [...Map.groupBy(items, ({ card }) => card.project)].sort(([a], [b]) => a.localeCompare(b));
  const lists = groups.map(([project, own]) => {
    const { shown, more } = some(`${title} ${project}`, own, 25);
    const rows = shown.map(({ card, task }) => (task ? taskRow(card, task) : goalRow({ card, folded: [] })));
    return h("div.list", { key: project }, h("h3", { title: project }, projectName(project, projects)), rows, more);
  });
  return section(title, items.length, lists);
}

/** @param {Card} card @param {OpenTask} task */
function taskRow(card, task) {
  const { files, added, removed, check, cost_usd, cost_complete, detail, waits_until } = task;
  const lines = added !== null && [" ", h("span.plus", {}, `+${added}`), " ", h("span.minus", {}, `−${removed}`)];
  const hasEnded = task.state !== "working" && task.state !== "queued";
  return h(
    "a.task-row",
    { key: `${task.run} ${task.task}`, href: `${address(card)}task/${task.task}` },
    h("span.badge", { class: TONES[task.state] }, spaced(task.state)),
    h(
      "span.what",
      {},
      h("span.name", {}, h("strong", {}, task.task), " ", h("span.quiet", {}, task.goal.slice(0, 300))),
      card.gaps > 0 && h("span.fault", {}, "protection missing"),
      detail && h("span.detail", {}, prose(detail.slice(0, 300)), waits_until && [", until ", clock(waits_until)]),
    ),
    h(
      "span.figures",
      {},
      h("span.figure", {}, files > 0 && [counted(files, "file"), lines]),
      h("span.figure", { class: `check-${check}` }, hasEnded && files > 0 && CHECKS[check]),
      h("span.figure", {}, dollars(cost_usd) && `${dollars(cost_usd)}${cost_complete ? "" : "+"}`),
      h("span.figure", {}, age(hasEnded ? task.updated : card.started)),
    ),
  );
}

/** @param {string} time */
function age(time) {
  const minutes = Math.floor((now() - Date.parse(time)) / 60_000);
  if (minutes >= 24 * 60) return clock(time);
  const text = minutes < 1 ? "just now" : minutes < 60 ? `${minutes} min ago` : `${Math.floor(minutes / 60)} h ago`;
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, text);
}

/** @param {Card} card */
function stalledRun(card) {
  return h(
    "article.question",
    { key: card.run_id },
    facts(
      h("a", { href: address(card) }, card.tasks.join(", ") || card.name),
      folderName(card.project),
      clock(card.updated),
    ),
    h("h3", {}, "Paused: ", prose(card.pause ?? "")),
    state.lasts && h("div.buttons", {}, resumeButton("Resume", card, {}, { class: "primary" })),
  );
}

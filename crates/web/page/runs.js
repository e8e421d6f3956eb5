// The list of all runs, by goal.

import { h } from "./dom.js";
import { address, choose, fold, some, state } from "./state.js";
import { badge, clock, cost, counted, folderName, projectName, prose, runTime, standing } from "./words.js";

/** A goal's latest run, with the others that served it: baselines, planners, checks and earlier cycles. @typedef {{card: Card, folded: Card[]}} Goal */

/** @param {Card[]} all */
export function runList(all) {
  const goals = byGoal(all).filter(({ card, folded }) => [card, ...folded].some((one) => passesFilter(one)));
  const isLive = (/** @type {Goal} */ { card }) => Number(card.status === "running" || card.status === "paused");
  const { shown, more } = some(
    "runs",
    goals.sort((a, b) => isLive(b) - isLive(a)),
    50,
  );
  const heading = h("h1", {}, counted(goals.length, "run"), !state.isListed && " so far");
  return [
    h("div.heading", {}, heading, h("span.gap"), filterBar([...new Set(all.map(({ project }) => project))])),
    damagedRuns(),
    shown.length > 0 && h("div.list", {}, shown.map(goalRow)),
    more,
  ];
}

/** @param {Card[]} all Newest first. @returns {Goal[]} */
export function byGoal(all) {
  /** By a run's id, by a batch, and by a batch with a name. @type {Map<string, Goal>} */
  const found = new Map();
  /** @type {Goal[]} */
  const goals = [];
  const add = (/** @type {Card} */ card, /** @type {string} */ key) => {
    const goal = found.get(key) ?? { card, folded: [] };
    if (goal.card === card) goals.push(goal);
    else goal.folded.push(card);
    for (const name of [key, card.run_id, card.batch ?? key]) found.set(name, goal);
  };
  const helps = (/** @type {Card} */ card) => card.is_step || card.checks !== null;
  const listed = all.filter((card) => card.kind !== "save");
  for (const card of listed)
    if (!helps(card)) add(card, card.batch ? `${card.batch} ${card.name} ${card.tasks}` : card.run_id);
  for (const card of listed) if (helps(card)) add(card, card.checks ?? card.batch ?? card.run_id);
  // What is at work, or waits, is never out of sight.
  for (const goal of goals) {
    const live = goal.folded.filter(({ status }) => status === "running" || status === "paused");
    goal.folded = goal.folded.filter((card) => !live.includes(card));
    goals.push(...live.map((card) => ({ card, folded: [] })));
  }
  return goals.sort((a, b) => (a.card.run_id < b.card.run_id ? 1 : -1));
}

export function damagedRuns() {
  return [...state.cards.values()].map((card) => "error" in card && h("p.note.bad", {}, prose(card.error)));
}

/** @param {string[]} projects */
export function filterBar(projects) {
  const set =
    (/** @type {string} */ name) =>
    (/** @type {{target: HTMLInputElement}} */ { target }) =>
      choose(name, target.value);
  const chosen = String(state.choices.get("project") ?? "");
  const options = [...new Set([...projects, chosen])].filter(Boolean).sort();
  const option = (/** @type {string} */ path) => h("option", { key: path, value: path }, projectName(path, options));
  return h(
    "div.filters",
    { role: "search" },
    h("input", {
      type: "search",
      placeholder: "Filter",
      "aria-label": "Filter",
      value: state.choices.get("filter"),
      oninput: set("filter"),
    }),
    (options.length > 1 || chosen) &&
      h(
        "select",
        { "aria-label": "Filter by project", value: chosen, onchange: set("project") },
        h("option", { value: "" }, "All projects"),
        options.map(option),
      ),
  );
}

/** @param {Card} card @param {string} [about] What the row says, if that is not the run itself. */
export function passesFilter(card, about = `${card.name} ${card.tasks} ${standing(card)}`) {
  const [filter, project] = [String(state.choices.get("filter") ?? ""), state.choices.get("project")];
  if (project && project !== card.project) return false;
  const plain = (/** @type {string} */ text) => text.normalize().toLowerCase();
  const text = filter && plain(`${about} ${card.project} ${card.run_id}`);
  return plain(filter)
    .split(/\s+/)
    .every((word) => text.includes(word));
}

/** @param {Goal} goal */
export function goalRow({ card, folded }) {
  const kind = (/** @type {Card} */ one) =>
    one.checks ? "check" : one.is_step ? one.name.split(":")[0] : "earlier cycle";
  const summary = () => `${counted(folded.length, "more run")}: ${[...new Set(folded.map(kind))].join(", ")}`;
  const more = folded.length > 0 && fold(`runs of ${card.run_id}`, summary(), () => folded.map(row));
  return h("div.goal", { key: card.run_id }, row(card), more);
}

/** A merge or an undo names the runs that it is of by their goals. @param {Card} card */
function title({ name }) {
  return name.replace(/\d{8}-\d{6}-\w+/g, (id) => {
    const other = state.cards.get(id);
    return other && "name" in other ? `“${other.name}”` : id;
  });
}

/** @param {Card} card */
function row(card) {
  return h(
    "a.run",
    { key: card.run_id, href: address(card) },
    badge(standing(card)),
    h("span.name", {}, h("strong", {}, title(card)), card.gaps > 0 && h("span.badge.failed", {}, "protection missing")),
    h("span.project", {}, folderName(card.project)),
    progress(card),
    h("span.figure.cost", {}, cost(card)),
    h("span.figure.took", {}, runTime(card)),
    h("span.figure.began", {}, clock(card.started)),
  );
}

/** @param {Card} card */
export function progress({ nodes, nodes_done, nodes_failed, nodes_running, nodes_stopped, calls }) {
  if (nodes === 0) return h("span.progress", {}, calls > 0 && counted(calls, "call"));
  const parts = Object.entries({ passed: nodes_done, failed: nodes_failed - nodes_stopped, running: nodes_running });
  const bar = parts.map(([status, count]) => h("i", { class: status, style: `width: ${(100 * count) / nodes}%` }));
  return h("span.progress", {}, h("span.bar", {}, bar), `${nodes_done}/${nodes}`);
}

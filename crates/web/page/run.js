// One run's page.

import { callList } from "./calls.js";
import { changesView } from "./changes.js";
import { h } from "./dom.js";
import { filesView } from "./files.js";
import { graph } from "./graph.js";
import { inbox } from "./inbox.js";
import { nodePanel } from "./node.js";
import { resumeButton } from "./resume.js";
import { progress } from "./runs.js";
import { action, address, fold, parameter, read, state, whenRead } from "./state.js";
import { timeline } from "./timeline.js";
import { badge, clock, cost, counted, duration, facts, prose, standing } from "./words.js";

/** A larger graph opens as a list. */
const MAX_DRAWN_AT_FIRST = 60;

/** @param {Card} card */
export function runPage(card) {
  const names = [...(card.nodes > 0 ? ["graph", "timeline"] : []), "calls", "changes", "files"];
  const first = card.nodes > MAX_DRAWN_AT_FIRST ? "timeline" : names[0];
  const view = names.find((name) => name === parameter("view")) ?? first ?? "calls";
  const node = parameter("node");
  const tab = (/** @type {string} */ name) =>
    h(
      "a",
      { href: address(card, { view: name, ...(node && { node }) }), "aria-current": name === view && "page" },
      name,
    );
  const result = read(card, "run");
  return [
    h("div.heading", {}, h("h1", {}, card.name), badge(standing(card)), h("span.gap"), controls(card)),
    facts(
      card.project,
      clock(card.started),
      card.status !== "running" && duration(card.seconds),
      cost(card),
      card.nodes + card.calls > 0 && progress(card),
      h("code", {}, card.run_id),
    ),
    card.pause && card.questions.length === 0 && h("p.note.warn", {}, "Paused: ", prose(card.pause)),
    result.value && notices(result.value),
    inbox([card]),
    h("nav.tabs", { "aria-label": "Views of this run" }, names.map(tab)),
    whenRead(result, (run) => h("div", { key: view }, body(card, run, view))),
  ];
}

/** @param {Card} card */
function controls(card) {
  const { status, kind, nodes_failed, questions } = card;
  const isAtRest = state.lasts && kind === "graph" && status !== "running" && status !== "passed";
  const mayResume = isAtRest && status !== "failed" && questions.length === 0;
  const mayRetry = isAtRest && (status === "failed" || (status !== "cancelled" && nodes_failed > 0));
  const mayCancel = status === "paused" || (status === "running" && kind === "graph");
  return h(
    "div.buttons",
    {},
    mayResume && resumeButton("Resume", card, {}, { class: "primary" }),
    mayRetry && resumeButton("Retry", card, { retry_failed: true }),
    mayCancel && action("Cancel run", card, "cancel", {}, { class: "danger" }),
  );
}

/** @param {Run} run */
function notices(run) {
  const texts = (/** @type {boolean} */ gaps) => {
    const chosen = run.notices.filter(({ is_gap }) => is_gap === gaps);
    return [...new Set(chosen.map(({ node, text }) => (node ? `${node}: ${text}` : text)))];
  };
  const notes = texts(false);
  const list = () =>
    h(
      "ul",
      {},
      notes.map((text) => h("li", {}, prose(text))),
    );
  return [
    texts(true).map((text) => h("p.note.bad", {}, h("strong", {}, "Protection missing: "), prose(text))),
    notes.length > 0 && h("div.notices", {}, fold("notices", counted(notes.length, "note"), list)),
  ];
}

/** @param {Card} card @param {Run} run @param {string} view */
function body(card, run, view) {
  if (view === "calls") return h("div.panel", {}, callList(card, null));
  if (view === "changes") return changesView(card, run);
  if (view === "files") return filesView(card, run);
  const all = run.nodes.flatMap((node) => [node, ...node.instances]);
  const chosen = all.find(({ id }) => id === parameter("node")) ?? mostTelling(run.nodes);
  const link = (/** @type {NodeRow} */ node) => ({
    key: node.id,
    href: address(card, { view, node: node.id }),
    "aria-current": node === chosen && "true",
  });
  const picture = view === "graph" ? graph(run.nodes, link) : timeline(card, all, link);
  return h("div.split", {}, picture, chosen && nodePanel(card, run, chosen, link));
}

/** @param {NodeRow[]} nodes */
function mostTelling(nodes) {
  const work = nodes.filter((node) => !node.is_gate);
  const first = (/** @type {Status} */ status) => work.find((node) => node.status === status);
  return first("failed") ?? first("waiting") ?? first("running") ?? work.findLast((node) => node.basis) ?? nodes[0];
}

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
import { action, address, fold, now, parameter, read, redraw, state, whenRead } from "./state.js";
import { timeline } from "./timeline.js";
import { badge, clock, cost, counted, facts, prose, runTime, stateOf, ticking, undoneAs, verdictOf } from "./words.js";

/** A larger graph opens as a list. */
const MAX_DRAWN_AT_FIRST = 60;
/** How many nodes a note names. */
const MAX_NAMED = 3;
/** Where a node's panel stands below the graph, and not beside it. */
const NARROW = matchMedia("(width < 960px)");
NARROW.addEventListener("change", redraw);

const UNDONE = {
  wholly: "This run has been undone. What it changed is no longer in the files.",
  partly: "Part of this run has been undone. The rest of what it changed was left in place.",
};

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
  const [result, undone] = [read(card, "run"), undoneAs(card)];
  return [
    h(
      "div.heading",
      {},
      h("h1", {}, card.name),
      badge(verdictOf(card)),
      undone && badge(undone),
      h("span.gap"),
      controls(card),
    ),
    facts(
      card.project,
      clock(card.started),
      runTime(card),
      cost(card),
      card.nodes > 0 && progress(card),
      h("code", {}, card.run_id),
    ),
    card.pause && card.questions.length === 0 && h("p.note.warn", {}, "Paused: ", prose(card.pause)),
    undone && h("p.note", {}, UNDONE[card.undone ?? "partly"]),
    card.is_no_change && h("p.note.warn", {}, "Its agents changed nothing that git would commit, so this is no pass."),
    result.value && [failures(card, result.value), waits(card, result.value), notices(card, result.value)],
    inbox([card]),
    result.value && tasks(card, result.value),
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
function withInstances(run) {
  return run.nodes.flatMap((node) => [node, ...node.instances]);
}

/** The nodes that failed by themselves, the first to fail first. @param {Run} run */
function failedNodes(run) {
  const hasFailed = (/** @type {NodeRow} */ node) => node.status === "failed";
  const end = (/** @type {NodeRow} */ { spans }) => (spans.at(-1)?.[0] ?? 0) + (spans.at(-1)?.[1] ?? 0) * 1000;
  const own = withInstances(run).filter((node) => hasFailed(node) && !node.instances.some(hasFailed));
  return own.sort((a, b) => end(a) - end(b));
}

/** Links to the first few. @param {Card} card @param {NodeRow[]} nodes */
function named(card, nodes) {
  const links = nodes
    .slice(0, MAX_NAMED)
    .map(({ id }, index) => [index > 0 && ", ", h("a", { href: address(card, { node: id }), onclick: showPanel }, id)]);
  return [links, nodes.length > MAX_NAMED && ` and ${nodes.length - MAX_NAMED} more`];
}

/** @param {Card} card @param {Run} run */
function failures(card, run) {
  const failed = failedNodes(run);
  const stopped = withInstances(run).filter((node) => node.status === "stopped" && node.instances.length === 0).length;
  const rest = stopped > 0 && card.status === "failed" && `. That stopped ${counted(stopped, "other node")}`;
  return failed.length > 0 && h("p.note.bad", {}, h("strong", {}, "Failed: "), named(card, failed), rest, ".");
}

/** A note for each thing that nodes wait for, but for a question, which shows itself. @param {Card} card @param {Run} run */
function waits(card, run) {
  const waiting = withInstances(run).filter(
    ({ status, wait }) => status === "queued" || wait?.until || wait?.fault === "usage_limit",
  );
  const alike = Map.groupBy(
    waiting,
    (node) => `${stateOf(node)} ${node.status === "queued" ? node.wait?.why : ""} ${node.wait?.until}`,
  );
  const note = (/** @type {NodeRow[]} */ nodes) => {
    const [node] = nodes;
    if (!node?.wait) return null;
    const why = node.status === "queued" ? `queued: ${node.wait.why}` : stateOf(node);
    return h(
      "p.note.warn.waits",
      {},
      named(card, nodes),
      " – ",
      prose(why),
      ". ",
      node.wait.until && until(card, node.wait.until),
    );
  };
  return [...alike.values()].slice(0, MAX_NAMED).map(note);
}

/** Only a run that is going goes on by itself. @param {Card} card @param {string} time */
function until(card, time) {
  const left = (Date.parse(time) - now()) / 1000;
  const when = [clock(time), left > 0 && `, in ${ticking(left)}`];
  if (card.status === "running") return ["Goes on at ", when, "."];
  return left > 0 ? ["The wait ends at ", when, ". Resume the run then."] : ["The wait ended at ", when, "."];
}

/** @param {Card} card @param {Run} run */
function tasks(card, run) {
  const link = (/** @type {Run["tasks"][0]} */ { name, goal }) =>
    h(
      "li",
      {},
      h("a", { href: `${address(card)}task/${encodeURIComponent(name)}` }, name),
      h("span.line.quiet", {}, goal.slice(0, 300)),
    );
  const label = run.tasks.length > 1 ? "Tasks" : "Task";
  return (
    run.tasks.length > 0 &&
    h("nav.run-tasks", { "aria-label": label }, h("span.quiet", {}, label), h("ul", {}, run.tasks.map(link)))
  );
}

/** @param {Card} card @param {Run} run */
function notices(card, run) {
  const texts = (/** @type {boolean} */ gaps) => {
    const chosen = run.notices.filter(({ is_gap }) => is_gap === gaps);
    return [...new Set(chosen.map(({ node, text }) => (node ? `${node}: ${text}` : text)))];
  };
  const notes = texts(false);
  const isTheCause = verdictOf(card) === "failed" && card.nodes > 0 && failedNodes(run).length === 0;
  const list = () =>
    h(
      "ul",
      {},
      notes.map((text) => h("li", {}, prose(text))),
    );
  return [
    texts(true).map((text) => h("p.note.bad", {}, h("strong", {}, "Protection missing: "), prose(text))),
    notes.length > 0 && h("div.notices", {}, fold("notices", counted(notes.length, "note"), list, isTheCause)),
  ];
}

/** @param {Card} card @param {Run} run @param {string} view */
function body(card, run, view) {
  if (view === "calls") return h("div.panel", {}, callList(card, null));
  if (view === "changes") return changesView(card, run);
  if (view === "files") return filesView(card, run);
  const all = withInstances(run);
  const chosen = all.find(({ id }) => id === parameter("node")) ?? failedNodes(run)[0] ?? mostTelling(run.nodes);
  const link = (/** @type {NodeRow} */ node) => ({
    key: node.id,
    href: address(card, { view, node: node.id }),
    "aria-current": node === chosen && "true",
    onclick: showPanel,
  });
  const picture = view === "graph" ? graph(run.nodes, link) : timeline(card, all, link);
  const panel = chosen && nodePanel(card, run, chosen, link);
  const opensOnError = NARROW.matches && !parameter("node") && !parameter("view") && card.status === "failed";
  return h("div.split", {}, opensOnError ? [panel, picture] : [picture, panel]);
}

/** On a narrow screen, the node that was chosen would be out of sight. */
function showPanel() {
  if (NARROW.matches) requestAnimationFrame(() => document.querySelector(".node")?.scrollIntoView());
}

/** @param {NodeRow[]} nodes */
function mostTelling(nodes) {
  const work = nodes.filter((node) => !node.is_gate);
  const first = (/** @type {Status} */ status) => work.find((node) => node.status === status);
  const unfinished = first("waiting") ?? first("running") ?? first("queued") ?? first("abandoned") ?? first("stopped");
  return unfinished ?? work.findLast((node) => node.basis) ?? nodes[0];
}

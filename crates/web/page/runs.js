// The list of all runs.

import { h } from "./dom.js";
import { address, choose, some, state } from "./state.js";
import { badge, clock, cost, counted, duration, folderName, prose, standing } from "./words.js";

/** @param {Card[]} all */
export function runList(all) {
  const damaged = [...state.cards.values()].map((card) => "error" in card && h("p.note.bad", {}, prose(card.error)));
  if (all.length === 0) {
    const how = "Start one with `hobble run FILE` or `hobble claude`, and it appears here.";
    return [damaged, h("section.empty", {}, h("h1", {}, "No runs yet"), h("p", {}, prose(how)))];
  }
  const filter = String(state.choices.get("filter") ?? "");
  const words = filter.toLowerCase().split(/\s+/);
  const matching = all.filter((card) => {
    const text = `${card.name} ${card.project} ${standing(card)} ${card.run_id}`.toLowerCase();
    return card.kind !== "save" && words.every((word) => text.includes(word));
  });
  const isLive = (/** @type {Card} */ card) => Number(card.status === "running" || card.status === "paused");
  const { shown, more } = some(
    "runs",
    matching.sort((a, b) => isLive(b) - isLive(a)),
    50,
  );
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => choose("filter", target.value);
  return h(
    "section.runs",
    {},
    h(
      "div.heading",
      {},
      h("h2", {}, counted(matching.length, "run"), !state.isListed && " so far"),
      h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter runs", value: filter, oninput }),
    ),
    damaged,
    shown.length > 0 && h("div.list", {}, shown.map(row)),
    more,
  );
}

/** @param {Card} card */
function row(card) {
  return h(
    "a.run",
    { key: card.run_id, href: address(card) },
    badge(standing(card)),
    h("span.name", {}, h("strong", {}, card.name), card.gaps > 0 && h("span.badge.failed", {}, "protection missing")),
    h("span.project", {}, folderName(card.project)),
    progress(card),
    h("span.figure.cost", {}, cost(card)),
    h("span.figure.took", {}, card.status !== "running" && duration(card.seconds)),
    h("span.figure.began", {}, clock(card.started)),
  );
}

/** @param {Card} card */
export function progress({ nodes, nodes_done, nodes_failed, nodes_running, calls }) {
  if (nodes === 0) return h("span.progress", {}, calls > 0 && counted(calls, "call"));
  const parts = Object.entries({ passed: nodes_done, failed: nodes_failed, running: nodes_running });
  const bar = parts.map(([status, count]) => h("i", { class: status, style: `width: ${(100 * count) / nodes}%` }));
  return h("span.progress", {}, h("span.bar", {}, bar), `${nodes_done}/${nodes}`);
}

// A run's nodes as a list, with a bar for each attempt.

import { h } from "./dom.js";
import { some } from "./state.js";
import { duration, mark } from "./words.js";

/** @param {Card} card @param {NodeRow[]} nodes @param {(node: NodeRow) => Attributes} link */
export function timeline(card, nodes, link) {
  const start = Date.parse(card.started);
  const end = card.status === "running" ? Date.now() : Date.parse(card.updated);
  const share = (/** @type {number} */ ms) => `${(100 * ms) / Math.max(end - start, 1)}%`;
  const row = (/** @type {NodeRow} */ node) => {
    const bars = node.spans.map(([from, seconds, failed], index) => {
      const isOpen = seconds === null && index === node.spans.length - 1;
      const style = `left: ${share(from - start)}; width: ${share(isOpen ? end - from : (seconds ?? 0) * 1000)}`;
      return h("i", { class: isOpen ? node.status : failed || seconds === null ? "failed" : "passed", style });
    });
    return h(
      "a.lane",
      { ...link(node), class: node.item !== null && "instance" },
      mark(node.status),
      h("span.name", { title: node.item ?? node.id }, node.id),
      h("span.track", {}, bars),
      h("span.figure", {}, duration(node.seconds)),
    );
  };
  // In a long list, what needs attention would be out of sight.
  const rank = (/** @type {NodeRow} */ node) => ["running", "waiting", "failed"].indexOf(node.status);
  const { shown, more } = some("nodes", nodes.length > 200 ? nodes.toSorted((a, b) => rank(b) - rank(a)) : nodes, 200);
  const axis = h("div.axis", {}, h("span", {}, "0 s"), h("span", {}, duration((end - start) / 1000)));
  return h("div.panel.timeline", {}, axis, shown.map(row), more);
}

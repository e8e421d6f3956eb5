// A run's nodes as a list, with a bar for each attempt.

import { h } from "./dom.js";
import { now, some } from "./state.js";
import { duration, mark, nodeTime, stateOf } from "./words.js";

/** @param {Card} card @param {NodeRow[]} nodes @param {(node: NodeRow) => Attributes} link */
export function timeline(card, nodes, link) {
  const start = Date.parse(card.started);
  const end = card.status === "running" ? now() : Date.parse(card.updated);
  const share = (/** @type {number} */ ms) => `${(100 * ms) / Math.max(end - start, 1)}%`;
  const row = (/** @type {NodeRow} */ node) => {
    const isTimed = ["running", "passed", "failed"].includes(node.status);
    const bars = node.spans.map(([from, seconds, ending], index) => {
      const isOpen = !ending && index === node.spans.length - 1;
      const style = `left: ${share(from - start)}; width: ${share(isOpen ? end - from : (seconds ?? 0) * 1000)}`;
      return h("i", { class: isOpen ? node.status : (ending ?? "stopped"), style });
    });
    return h(
      "a.lane",
      { ...link(node), class: node.item !== null && "instance" },
      mark(node.status),
      h("span.whole-name", {}, node.id, node.item && h("span.quiet", {}, ` ${node.item.slice(0, 80)}`)),
      h("span.track", {}, bars),
      h("span.figure", {}, (isTimed && nodeTime(node)) || stateOf(node)),
    );
  };
  // In a long list, what needs attention would be out of sight.
  const rank = (/** @type {NodeRow} */ node) => ["queued", "running", "waiting", "failed"].indexOf(node.status);
  const { shown, more } = some("nodes", nodes.length > 200 ? nodes.toSorted((a, b) => rank(b) - rank(a)) : nodes, 200);
  const axis = h("div.axis", {}, h("span", {}, "0 s"), h("span", {}, duration((end - start) / 1000)));
  return h("div.panel.timeline", {}, axis, shown.map(row), more);
}

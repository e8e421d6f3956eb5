// A run as a picture.

import { h } from "./dom.js";
import { layout } from "./layout.js";
import { counted, dollars, mark, nodeTime, spaced, stateOf } from "./words.js";

/** A name is set in a fixed-width font, and wraps after this many characters. */
const LINE_CHARS = 24;
const CHAR = { width: 7.6, height: 17 };

/** Large enough for the longest name, so that none is cut. @param {NodeRow[]} nodes */
function boxFor(nodes) {
  const longest = nodes.reduce((most, { id }) => Math.max(most, id.length), 1);
  const width = Math.max(164, Math.ceil(Math.min(longest, LINE_CHARS) * CHAR.width) + 54);
  return { width, height: 37 + Math.ceil(longest / LINE_CHARS) * CHAR.height };
}

/** @param {NodeRow[]} nodes @param {(node: NodeRow) => Attributes} link */
export function graph(nodes, link) {
  const each = boxFor(nodes);
  const { width, height, corners, edges } = layout(nodes, each);
  const box = (/** @type {NodeRow} */ node) => {
    const { x, y } = corners.get(node.id) ?? { x: 0, y: 0 };
    const style = `left: ${x}px; top: ${y}px; width: ${each.width}px; height: ${each.height}px`;
    return h(
      "a.box",
      { ...link(node), class: `${node.status}${node.is_gate ? " gate" : ""}`, style },
      mark(node.status),
      h("strong", {}, node.id),
      h("small", {}, caption(node)),
    );
  };
  const lines = edges.map(({ node, path }) => h("path", { d: path, class: node.status }));
  const size = `--width: ${width}px; height: ${height}px`;
  const picture = h("svg", { width, height, "aria-hidden": "true" }, lines);
  return h("div.panel.graph", {}, h("div.canvas", { style: size }, picture, nodes.map(box)));
}

/** @param {NodeRow} node */
function caption(node) {
  const { status, instances, is_gate, spans, calls, cost_usd, basis } = node;
  if (instances.length > 0)
    return `${instances.filter((one) => one.status === "passed").length} of ${instances.length} passed`;
  if (is_gate) return `gate · ${basis ?? spaced(status)}`;
  const attempt = spans.length > 1 && `try ${spans.length}`;
  if (status === "running") return [attempt, nodeTime(node), counted(calls, "call")].filter(Boolean).join(" · ");
  if (status !== "passed" && status !== "failed") return stateOf(node);
  return (
    [attempt, basis === "verified" && basis, nodeTime(node), dollars(cost_usd)].filter(Boolean).join(" · ") || status
  );
}

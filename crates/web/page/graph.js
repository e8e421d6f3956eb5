// A run as a picture.

import { h } from "./dom.js";
import { BOX, layout } from "./layout.js";
import { counted, dollars, duration, mark, spaced } from "./words.js";

/** @param {NodeRow[]} nodes @param {(node: NodeRow) => Attributes} link */
export function graph(nodes, link) {
  const { width, height, corners, edges } = layout(nodes);
  const box = (/** @type {NodeRow} */ node) => {
    const { x, y } = corners.get(node.id) ?? { x: 0, y: 0 };
    const style = `left: ${x}px; top: ${y}px; width: ${BOX.width}px; height: ${BOX.height}px`;
    return h(
      "a.box",
      { ...link(node), class: `${node.status}${node.is_gate ? " gate" : ""}`, style, title: node.id },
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
function caption({ status, instances, is_gate, spans, calls, seconds, cost_usd, basis }) {
  if (instances.length > 0)
    return `${instances.filter((one) => one.status === "passed").length} of ${instances.length} passed`;
  if (is_gate) return `gate · ${basis ?? spaced(status)}`;
  const attempt = spans.length > 1 && `try ${spans.length}`;
  if (status === "running") return [attempt || "running", counted(calls, "call")].join(" · ");
  if (status !== "passed" && status !== "failed") return spaced(status);
  return (
    [attempt, basis === "verified" && basis, duration(seconds), dollars(cost_usd)].filter(Boolean).join(" · ") || status
  );
}

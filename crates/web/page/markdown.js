// An agent's words. The server has parsed their Markdown into plain data: see `src/task/markdown.rs`.

import { h } from "./dom.js";
import { readPath, redraw } from "./state.js";
import { prose } from "./words.js";

const LOOK_AGAIN_MS = 400;
/** The elements that need no more than their name. @type {Record<string, string>} */
const TAGS = {
  paragraph: "p",
  heading: "p.title",
  quote: "blockquote",
  item: "li",
  row: "tr",
  cell: "td",
  code: "code",
  emphasis: "em",
  strong: "strong",
  struck: "del",
  rule: "hr",
  break: "br",
};

let [looks, isWaiting] = [0, false];

/** @param {Markdown[]} nodes */
export function markdown(nodes) {
  return h("div.markdown", { dir: "auto" }, nodes.map(draw));
}

/** @param {Markdown} node @returns {View} */
function draw(node) {
  if (typeof node === "string") return node;
  const { kind, address = "", start } = node;
  const inner = (/** @type {Markdown} */ one) => (typeof one === "string" ? one : one.children.map(draw));
  if (kind === "head") return h("tr", {}, ...node.children.map((cell) => h("th", {}, inner(cell))));
  const children = node.children.map(draw);
  if (kind === "link" || kind === "reference") {
    const isBare = children.length === 1 && children[0] === address;
    const shown = kind === "link" ? webLink(address) : h("code", {}, address);
    return isBare || children.length === 0 ? shown : [children, " (", shown, ")"];
  }
  if (kind === "list") return h(start === undefined ? "ul" : "ol", { start }, children);
  if (kind === "block") return h("pre", { tabindex: 0 }, children);
  if (kind === "table") return h("table", { tabindex: 0 }, children);
  if (kind === "cut") return h("p.quiet", {}, prose("That is its start. `hobble show` has the rest."));
  return h(TAGS[kind] ?? "span", {}, children);
}

/** A link whose text is its own address, as the browser reads it. Any but a web address stays text. @param {string} address */
export function webLink(address) {
  const url = URL.parse(address);
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password)
    return h("code", {}, address);
  return h("a", { href: url.href, target: "_blank", rel: "noopener noreferrer" }, url.href);
}

/** What the agent of a running node is saying, if it has begun to. @param {Card} card @param {string} node */
export function liveReply(card, node) {
  if (!isWaiting) {
    isWaiting = true;
    setTimeout(() => {
      isWaiting = false;
      if (!document.hidden) looks++;
      redraw();
    }, LOOK_AGAIN_MS);
  }
  /** @type {{value?: Markdown[]}} */
  const { value } = readPath(`/run/${card.run_id}/api/reply?${new URLSearchParams({ node })}`, looks);
  return value && value.length > 0 && h("div.live", {}, markdown(value));
}

// How states, times and sums are put.

import { h } from "./dom.js";

/** @type {Record<Status, string>} */
const MARKS = {
  "not-started": "○",
  running: "●",
  waiting: "◆",
  paused: "◆",
  passed: "✓",
  skipped: "–",
  failed: "✕",
  cancelled: "■",
  abandoned: "✕",
};

/** @type {Record<Answer, string>} */
export const ANSWERS = {
  yes: "you said yes",
  always: "you said always",
  everywhere: "you said everywhere",
  ahead: "allowed ahead",
  no: "you said no",
  nobody_to_ask: "nobody to ask",
};

/** @param {string} name Such as `verify_failed`. */
export function spaced(name) {
  return name.replace(/[-_]/g, " ");
}

/** @param {Status} status */
export function mark(status) {
  return h("span.mark", { class: status, role: "img", "aria-label": spaced(status) }, MARKS[status]);
}

/** @param {Status} status */
export function badge(status) {
  return h("span.badge", { class: status }, spaced(status));
}

/** @param {Card} card @returns {Status} */
export function standing(card) {
  return card.status === "running" && card.questions.length > 0 ? "waiting" : card.status;
}

/** What a pass rests on. @param {Pick<NodeRow, "basis" | "runtime">} node */
export function restsOn({ basis, runtime }) {
  if (basis === "verified") return "hobble ran its check";
  if (basis === "approved") return "approved";
  if (basis && runtime === "shell") return "hobble ran it";
  return basis && (basis === "self-reported" ? "the agent's word only" : "no check");
}

/** @param {Question} question */
export function gist(question) {
  if (question.kind === "agent") return "The agent has a question";
  const text = question.kind === "gate" ? question.text || "Go on with this work?" : question.what;
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number | null} seconds */
export function duration(seconds) {
  if (seconds === null) return "";
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {number | null} usd */
export function dollars(usd) {
  return usd ? `$${usd.toFixed(usd < 0.01 ? 4 : 2)}` : "";
}

/** @param {Card} card */
export function cost({ cost_usd, cost_complete }) {
  return cost_complete ? dollars(cost_usd) : cost_usd ? `at least ${dollars(cost_usd)}` : "cost unknown";
}

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DATE = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** A time of day, which unlike "a minute ago" needs no timer. @param {string} time */
export function clock(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? "" : `${DATE.format(date)}, `;
  return h("time", { datetime: time, title: time }, day + TIME.format(date));
}

/** @param {string} path */
export function folderName(path) {
  return h("span", { title: path }, path.split("/").at(-1) || path);
}

/** A project's folder, or its whole path if another has the same name. @param {string} path @param {string[]} all */
export function projectName(path, all) {
  const name = path.split("/").at(-1) || path;
  return all.some((other) => other !== path && other.endsWith(`/${name}`)) ? path : name;
}

/** @param {View[]} parts */
export function facts(...parts) {
  return h(
    "span.facts",
    {},
    parts.map((part) => part && h("span", {}, part)),
  );
}

/** A page that lays out all of a 16 MiB reply stops responding. */
const MAX_BLOCK_CHARS = 100_000;

/** @param {string} text @param {boolean} [isProse] */
export function block(text, isProse = false) {
  const rest =
    text.length > MAX_BLOCK_CHARS && h("p.quiet", {}, prose("That is its start. `hobble show` has the rest."));
  return [h("pre", { tabindex: 0, class: isProse && "words" }, text.slice(0, MAX_BLOCK_CHARS)), rest];
}

/** What a program printed, without its colours. @param {string} text */
export function printed(text) {
  return block(text.replace(/\p{Cc}\[[\d;]*m/gu, (code) => (code.startsWith("\x1b") ? "" : code)));
}

/** hobble's own words, which put commands between backticks. @param {string} text */
export function prose(text) {
  return text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

// How states, times and sums are put.

import { h } from "./dom.js";
import { now } from "./state.js";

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
  stopped: "■",
  queued: "◇",
  "no-change": "–",
  undone: "↶",
  "partly-undone": "↶",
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
  const hasEnded = card.status !== "running" && card.status !== "paused";
  return (hasEnded && undoneAs(card)) || verdictOf(card);
}

/** How a run went, whatever has become of its work. @param {Card} card @returns {Status} */
export function verdictOf(card) {
  if (card.is_no_change) return "no-change";
  return card.status === "running" && card.questions.length > 0 ? "waiting" : card.status;
}

/** @param {Card} card @returns {Status | null} */
export function undoneAs({ undone }) {
  return undone && (undone === "wholly" ? "undone" : "partly-undone");
}

/** How long a run has been at work, up to now. @param {Card} card */
export function runTime({ status, seconds, updated }) {
  return status === "running" ? ticking(seconds + secondsSince(Date.parse(updated))) : duration(seconds);
}

/** The same for a node. @param {NodeRow} node */
export function nodeTime({ status, seconds, spans }) {
  const last = spans.at(-1);
  return status === "running" && last && !last[2] ? ticking((seconds ?? 0) + secondsSince(last[0])) : duration(seconds);
}

/** @param {number} start In milliseconds. */
export function secondsSince(start) {
  return Math.max(now() - start, 0) / 1000;
}

/** A time that is seen to run, and so has no tenths. @param {number} seconds */
export function ticking(seconds) {
  return seconds < 60 ? `${Math.floor(seconds)} s` : duration(seconds);
}

/** A node's status, or what it waits for. @param {NodeRow} node */
export function stateOf({ status, wait }) {
  if (wait?.fault === "usage_limit" || wait?.fault === "outage") return spaced(wait.fault);
  return wait?.until && wait.fault ? "waits to retry" : spaced(status);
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
/** The start of a line on which a runner or a compiler reports a failure. */
const FAILURE = /^[ \t]*(--- FAIL|FAIL|not ok\b|[✕✖✗●] |1\) |E {3}|(\w*Error|error|panic)(\[\w+\])?: )/m;
const ABOVE_FAILURE_PX = 60;
/** The excerpts that have been drawn. @type {WeakSet<Element>} */
const opened = new WeakSet();

/** @param {string} text @param {boolean} [isProse] */
export function block(text, isProse = false) {
  const [more, half] = [text.length - MAX_BLOCK_CHARS, MAX_BLOCK_CHARS / 2];
  const cut = `\n[the page left out ${counted(more, "character")} here, which \`hobble show\` has]\n`;
  const shown = more > 0 ? text.slice(0, half) + cut + text.slice(-half) : text;
  return h("pre", { tabindex: 0, class: isProse && "words" }, shown);
}

/** What a program printed, without its colours. @param {string} text */
export function printed(text) {
  const plain = text.replace(/\p{Cc}\[[\d;]*m/gu, (code) => (code.startsWith("\x1b") ? "" : code));
  const cut = /\n\[hobble left out ([^\]\n]+) here\]\n/.exec(plain);
  if (!cut) return block(plain);
  const [start, end] = [plain.slice(0, cut.index), plain.slice(cut.index + cut[0].length)];
  const parts = [start.slice(0, MAX_BLOCK_CHARS), end.slice(-MAX_BLOCK_CHARS)].map((part) => {
    const at = part.search(FAILURE);
    return h("pre", {}, at < 0 ? part : [part.slice(0, at), h("span.from-failure", {}, part.slice(at))]);
  });
  queueMicrotask(scrollToFailures);
  return h("div.excerpt", { tabindex: 0 }, parts[0], h("p", {}, `hobble left out ${cut[1]} here`), parts[1]);
}

/** Each excerpt opens at its first failure, and is then left to the user. */
function scrollToFailures() {
  for (const excerpt of document.querySelectorAll(".excerpt")) {
    if (opened.has(excerpt)) continue;
    opened.add(excerpt);
    const failure = excerpt.querySelector(".from-failure");
    if (failure instanceof HTMLElement) excerpt.scrollTop = failure.offsetTop - ABOVE_FAILURE_PX;
  }
}

/** hobble's own words, which put commands between backticks. @param {string} text */
export function prose(text) {
  return text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

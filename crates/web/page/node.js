// One node: its attempts, its calls and what it changed.

import { callList } from "./calls.js";
import { h } from "./dom.js";
import { liveReply, markdown } from "./markdown.js";
import { readDiff, reviewView } from "./review.js";
import { fold, read, some, whenRead } from "./state.js";
import { undoButtons } from "./undo.js";
import {
  ANSWERS,
  badge,
  block,
  counted,
  dollars,
  duration,
  facts,
  gist,
  mark,
  nodeTime,
  printed,
  restsOn,
  spaced,
} from "./words.js";

/** @param {Card} card @param {Run} run @param {NodeRow} node @param {(node: NodeRow) => Attributes} link */
export function nodePanel(card, run, node, link) {
  // A node at rest is not read again for each event of the others.
  const version = node.status === "running" || node.wait ? card : JSON.stringify(node);
  const { shown, more } = some(`instances ${node.id}`, node.instances, 50);
  const instance = (/** @type {NodeRow} */ one) => h("li", {}, mark(one.status), h("a", link(one), one.item || one.id));
  const mayTalk = card.status === "running" && ["running", "waiting"].includes(node.status) && node.runtime !== "shell";
  const diff = () =>
    whenRead(readDiff(card, { node: node.id }, version), (all) => [
      all.length > 0 &&
        hadCompany(run, node) &&
        h("p.quiet", {}, "Other nodes ran at the same time, so some may be theirs."),
      reviewView(card, { node: node.id }, { version }),
      undoButtons(card, run, "Undo this node", all, { node: node.id }),
    ]);
  return h(
    "section.panel.node",
    { key: node.id, "aria-label": `Node ${node.id}` },
    h("div.heading", {}, h("h2", {}, node.id), badge(node.status)),
    facts(node.is_gate ? "gate" : node.runtime, node.item, restsOn(node), nodeTime(node), dollars(node.cost_usd)),
    card.undone && undoneNote(card, node),
    mayTalk && liveReply(card, node.id),
    whenRead(read(card, "node", { node: node.id }, version), (detail) => story(node, detail)),
    shown.length > 0 && [h("ul.checks", {}, shown.map(instance)), more],
    node.calls > 0 &&
      node.instances.length === 0 && [h("h3", {}, counted(node.calls, "call")), callList(card, node, version)],
    node.calls > 0 && fold(`changes ${node.id}`, h("h3", {}, "Changes"), diff, node.status !== "running"),
  );
}

/** @param {Card} card @param {NodeRow} node */
function undoneNote(card, node) {
  const isOwn = (/** @type {{node: string | null}} */ call) =>
    call.node === node.id || call.node?.startsWith(`${node.id}[`);
  const steps = read(card, "steps").value?.filter(({ calls }) => calls.some(isOwn)) ?? [];
  const undone = steps.filter((step) => step.is_undone || card.undone === "wholly").length;
  const text =
    undone < steps.length ? `An undo has taken back ${undone} of its ${steps.length} steps.` : "It has been undone.";
  return undone > 0 && h("p.note", {}, text);
}

/** @param {Run} run @param {NodeRow} node */
function hadCompany(run, node) {
  const periods = (/** @type {NodeRow} */ one) =>
    one.spans.map(([start, seconds]) => ({ start, end: start + (seconds ?? Infinity) * 1000 }));
  const own = [node, ...node.instances].flatMap(periods);
  const others = run.nodes.flatMap((other) => (other === node ? [] : [other, ...other.instances]));
  const theirs = others.filter((other) => other !== node).flatMap(periods);
  return own.some((a) => theirs.some((b) => a.start < b.end && b.start < a.end));
}

/** @param {NodeRow} node @param {NodeDetail} detail */
function story(node, { detail, attempts, replies, bodies, questions }) {
  const one = (/** @type {Attempt} */ attempt, /** @type {number} */ index) => {
    const body = () => attemptBody(node, attempt, replies[index] ?? null, bodies[index] ?? null);
    if (attempts.length === 1) return body();
    const { seconds, cost_usd } = attempt;
    const ending = endingOf(attempt, index === attempts.length - 1 && node.status);
    const summary = [h("h3", {}, `Attempt ${index + 1}`), facts(ending, duration(seconds), dollars(cost_usd))];
    return fold(`attempt ${node.id} ${index}`, summary, body, index === attempts.length - 1);
  };
  const answered = (/** @type {Question} */ question) =>
    h(
      "div.answered",
      {},
      facts(gist(question), question.answer ? ANSWERS[question.answer] : "withdrawn"),
      question.comment && block(question.comment),
    );
  return [
    node.status === "stopped"
      ? h("p.note", {}, "It was stopped before its end, through no fault of its own.")
      : detail && node.status !== "passed" && h("p.note", { class: node.status === "failed" && "bad" }, detail),
    attempts.map(one).reverse(),
    questions.filter(({ kind }) => kind === "gate").map(answered),
  ];
}

/** @param {Attempt} attempt @param {Status | false} status Its node's, if it is the last. */
function endingOf({ fault, next }, status) {
  if (!next) return status === "running" || status === "waiting" || status === "queued" ? status : "cut short";
  if (next.is === "stopped") return "stopped";
  return fault ? spaced(fault) : "passed";
}

/**
 * A failed check comes first.
 * @param {NodeRow} node @param {Attempt} attempt @param {string | null} reply @param {Markdown[] | null} body
 */
function attemptBody({ id, runtime }, { started, prompt, check, tokens, fault }, reply, body) {
  const isCommand = runtime === "shell";
  const isOwnCommand = isCommand && check && (fault === "nonzero_exit" || reply?.trim() === check.output.trim());
  const checked = check && [
    h("h3.label", {}, isOwnCommand ? "Command and output" : "Check"),
    printed(`$ ${check.command}\n${check.output}`),
  ];
  const output = reply && [
    h("h3.label", {}, isCommand ? "Output" : "Reply"),
    body ? h("div.node-reply", { tabindex: 0 }, markdown(body)) : isCommand ? printed(reply) : block(reply, true),
  ];
  return [
    fault && checked,
    prompt && !isOwnCommand && [h("h3.label", {}, isCommand ? "Command" : "Prompt"), block(prompt, !isCommand)],
    !isOwnCommand && output,
    isOwnCommand &&
      reply &&
      reply.length > check.output.length + 1 &&
      fold(`output ${id} ${started}`, "Its standard output", () => printed(reply)),
    !fault && checked,
    tokens && h("p.quiet", {}, `${counted(tokens.input, "token")} in, ${tokens.output.toLocaleString()} out`),
  ];
}

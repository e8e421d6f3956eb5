// The open questions: of a call, of an agent, and at a gate.

import { confirm } from "./confirm.js";
import { h } from "./dom.js";
import { reveal } from "./navigation.js";
import { readDiff, reviewView } from "./review.js";
import {
  address,
  button,
  draft,
  draftField,
  dropSentDraft,
  parameter,
  post,
  questionAddress,
  read,
  some,
  whenRead,
} from "./state.js";
import { ANSWERS, clock, counted, facts, folderName, gist, mark, prose, restsOn } from "./words.js";

/** @typedef {{card: Card, question: OpenQuestion}} Waiting */

/** The inbox shows a gate's diff if it has no more files than this, and otherwise links to it. */
const MAX_FILES_AT_HOME = 3;

/** Oldest first, so that a new question moves no button. @param {Card[]} cards @returns {Waiting[]} */
export function waiting(cards) {
  const all = cards.flatMap((card) => card.questions.map((question) => ({ card, question })));
  return all.sort((a, b) => Date.parse(a.question.time) - Date.parse(b.question.time));
}

/** For the inbox, where no diff takes more than a small box. @param {Waiting[]} all */
export function questionList(all) {
  const { shown, more } = some("questions", all, 10);
  return [shown.map((one) => asked(one, "brief")), more];
}

/**
 * For a run's or a task's page. One gate shows its whole diff, and comes last, so that it buries no question.
 * @param {Card[]} cards
 */
export function inbox(cards) {
  const [all, id] = [waiting(cards), parameter("question")];
  const linked = all.find(({ question }) => String(question.id) === id);
  const whole = [linked, ...all].find((one) => one?.question.kind === "gate");
  const others = all.filter((one) => one !== whole);
  const { shown, more } = some("questions", others, 10);
  if (linked && linked !== whole && !shown.includes(linked)) shown.push(linked);
  if (id) reveal(".question.linked, .outcome");
  const items = [shown.map((one) => asked(one, "link")), more, whole && asked(whole, "whole")];
  return [
    id && !linked && cards[0] && outcome(cards[0], id),
    all.length > 0 && h("section.inbox", {}, h("h2", {}, "Waiting for you"), items),
  ];
}

/** What became of a question that is no longer open. @param {Card} card @param {string} id */
function outcome(card, id) {
  const { value, error } = read(card, "asked", { id }, `${card.status} ${card.questions.map((one) => one.id)}`);
  if (error) return h("p.note.warn.outcome", {}, error);
  if (!value) return null;
  const { kind, answer, comment, node, is_open } = value;
  let what = answer ? `was answered: ${ANSWERS[answer]}` : "was withdrawn";
  if (is_open) what = "no longer waits for you here";
  else if (answer && kind === "agent") what = "was answered";
  else if (answer === "yes" && kind === "gate") what = "was approved";
  else if (answer === "no" && kind === "gate") what = comment ? "was sent back" : "was rejected for good";
  const next = card.questions.find((one) => one.node === node && one.kind === kind);
  return h(
    "div.note.outcome",
    {},
    h("p", {}, h("strong", {}, `Question ${value.id} ${what}.`), " ", comment),
    h("p.quiet", {}, kind === "call" ? h("code", {}, value.action) : value.text.split("\n")[0] || node),
    next && h("a", { href: `${location.pathname}?question=${next.id}` }, `It now asks question ${next.id}`),
  );
}

/** @param {Waiting} one @param {"brief" | "link" | "whole"} diff How much of a gate's diff to show. */
function asked({ card, question }, diff) {
  const [key, tasks] = [`${card.run_id} ${question.id}`, question.tasks.join(", ")];
  const isLinked = diff !== "brief" && parameter("question") === String(question.id);
  const href = diff === "brief" ? questionAddress(card, question) : address(card, { node: question.node ?? "" });
  // The one node of a task from `hobble do` has this name, which tells nothing.
  const node = !(tasks && question.node === "work") && question.node;
  // A gate's text can be a whole plan.
  const [headline = "", ...rest] = question.kind === "call" ? [gist(question)] : gist(question).split("\n");
  const text = question.kind === "agent" ? question.text : rest.join("\n").trim();
  return h(
    "article.question",
    { key, class: isLinked && "linked", "aria-label": `${tasks || card.name}: ${headline}` },
    facts(h("a", { href }, tasks || card.name), node, folderName(card.project), clock(question.time)),
    diff === "brief" && question.goal && h("p.quiet", { dir: "auto" }, question.goal),
    h("h3", {}, prose(headline)),
    text && h("pre.words", { tabindex: 0, class: diff === "whole" && "whole" }, text),
    question.kind === "call" && ofCall(card, question),
    question.kind === "agent" && ofAgent(card, question),
    question.kind === "gate" && atGate(card, question, diff),
  );
}

/** The ways to answer a question. Its draft goes by the node, since a gate may ask anew under another number. @param {Card} card @param {Question} question */
function answering(card, question) {
  const name = `answer ${card.run_id} ${question.node}`;
  const send = async (/** @type {Answer} */ answer, comment = "") => {
    const sent = draft(name);
    await post(card, "answer", { question: question.id, answer, comment });
    if (question.kind !== "call") dropSentDraft(name, sent);
  };
  /** @type {(label: string, answer: Answer, options?: import("./state.js").ButtonOptions, comment?: string) => Tag} */
  const choice = (label, answer, options, comment) =>
    button(label, () => send(answer, comment), {
      group: `${card.run_id} ${question.id}`,
      done: `Sent: ${label}`,
      ...options,
    });
  return { name, typed: draft(name).trim(), send, choice };
}

/** @param {Card} card @param {Question} question */
function detail(card, question) {
  return read(card, "question", { id: String(question.id) }, `${card.run_id} ${question.id}`);
}

/** @param {Card} card @param {CallQuestion} question */
function ofCall(card, question) {
  const { target, undo, action, offer, is_for_once } = question;
  const { choice } = answering(card, question);
  const grants = offer.map((grant) => `\`${grant}\``).join(" and ");
  return [
    h("dl", {}, h("dt", {}, "To"), h("dd", {}, prose(target)), h("dt", {}, "Undo"), h("dd", {}, undo)),
    h("pre.whole", {}, action),
    h(
      "div.buttons",
      {},
      choice(is_for_once ? "Yes, once" : "Yes, for this project", "yes", { class: "primary" }),
      choice("No", "no"),
      is_for_once && grants && choice("Always in this project", "always", { class: "plain" }),
      grants &&
        detail(card, question).value?.may_spread &&
        choice("Always, everywhere", "everywhere", { class: "plain" }),
    ),
    grants && h("p.quiet", {}, prose(`${is_for_once ? "“Always”" : "A yes"} allows ${grants} from now on.`)),
  ];
}

/** @param {Card} card @param {AgentQuestion} question */
function ofAgent(card, question) {
  const { name, typed, choice } = answering(card, question);
  // What has been typed goes along, so that no word of it is lost.
  const options = question.options.map((option) => choice(option, "yes", {}, `${option}\n\n${typed}`));
  return [
    options.length > 0 && h("div.buttons.options", { role: "group", "aria-label": "Options" }, options),
    draftField(name, options.length > 0 ? "Or your own answer" : "Your answer"),
    h("div.buttons", {}, choice("Answer", "yes", { class: "primary", disabled: !typed }, typed)),
  ];
}

/** @param {Card} card @param {OpenQuestion} question @param {"brief" | "link" | "whole"} diff */
function atGate(card, question, diff) {
  const { name, typed, send, choice } = answering(card, question);
  const reject = () =>
    confirm({
      title: `Reject ${question.node} for good?`,
      body: () => [
        h("p", {}, "What depends on this gate is left out, and the run ends as failed. Other branches go on."),
        h("p", {}, prose("No file is put back. `hobble integrate` never merges work that you have rejected.")),
        typed && h("p.note.warn", {}, "The comment that you typed is dropped."),
      ],
      label: "Reject for good",
      isDangerous: true,
      act: () => send("no"),
    });
  const hint = question.can_send_back ? "What should change, or a note to approve with" : "A note to approve with";
  const isShown = Boolean(readDiff(card, { question: question.id }).value);
  return [
    whenRead(detail(card, question), ({ checks }) => checks.length > 0 && h("ul.checks", {}, checks.map(check))),
    diff !== "whole" && briefDiff(card, question, diff === "brief"),
    draftField(name, hint),
    h(
      "div.buttons",
      {},
      choice("Approve", "yes", { class: "primary", disabled: !isShown }, typed),
      question.can_send_back && choice("Send back", "no", { disabled: !typed }, typed),
      button("Reject for good…", async () => reject(), { class: "plain danger", done: "" }),
    ),
    diff === "whole" && reviewView(card, { question: question.id }),
  ];
}

/** @param {Card} card @param {OpenQuestion} question @param {boolean} isAtHome */
function briefDiff(card, question, isAtHome) {
  return whenRead(readDiff(card, { question: question.id }), (changes) => {
    const count = changes.flatMap(({ files }) => files).length;
    if (isAtHome && count <= MAX_FILES_AT_HOME) {
      const box = { tabindex: 0, role: "group", "aria-label": "Changes" };
      return h("div.brief", box, reviewView(card, { question: question.id }));
    }
    const href = isAtHome ? questionAddress(card, question) : `${location.pathname}?question=${question.id}`;
    return h("p", {}, h("a", { href }, count > 0 ? `Review ${counted(count, "changed file")}` : "Review"));
  });
}

/** @param {Check} node */
function check(node) {
  const ran = node.basis === "verified" && node.command ? ["hobble ran ", h("code", {}, node.command)] : restsOn(node);
  return h("li", {}, mark(node.status), h("strong", {}, node.id), h("span.quiet", {}, ran));
}

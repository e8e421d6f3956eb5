// What waits for the user.

import { h } from "./dom.js";
import { readDiff, reviewView } from "./review.js";
import { action, address, choose, read, some, state, whenRead } from "./state.js";
import { clock, facts, folderName, gist, mark, prose, restsOn } from "./words.js";

/** Oldest first, so that a new question moves no button. @param {Card[]} cards */
export function waiting(cards) {
  const all = cards.flatMap((card) => card.questions.map((question) => ({ card, question })));
  return all.sort((a, b) => Date.parse(a.question.time) - Date.parse(b.question.time));
}

/** @param {Card[]} cards */
export function inbox(cards) {
  const { shown, more } = some("questions", waiting(cards), 10);
  const items = shown.map(({ card, question }) => asked(card, question));
  return shown.length > 0 && h("section.inbox", {}, h("h2", {}, "Waiting for you"), items, more);
}

/** @param {Card} card @param {Question} question */
function asked(card, question) {
  const key = `${card.run_id} ${question.id}`;
  const detail = read(card, "question", { id: String(question.id) }, key);
  /** @type {(label: string, answer: Answer, options?: {class?: string, disabled?: boolean}, comment?: string) => Tag} */
  const button = (label, answer, options, comment = "") =>
    action(label, card, "answer", { question: question.id, answer, comment }, { group: key, ...options });
  const run = h("a", { href: address(card, question.node ? { node: question.node } : undefined) }, card.name);
  const head = [
    facts(run, question.node, folderName(card.project), clock(question.time)),
    h("h3", {}, prose(gist(question))),
  ];
  if (question.kind === "call") {
    const { target, undo, action: text, offer, is_for_once } = question;
    const grants = offer.map((grant) => `\`${grant}\``).join(" and ");
    return h(
      "article.question",
      { key },
      head,
      h("dl", {}, h("dt", {}, "To"), h("dd", {}, prose(target)), h("dt", {}, "Undo"), h("dd", {}, undo)),
      h("pre.whole", {}, text),
      h(
        "div.buttons",
        {},
        button(is_for_once ? "Yes, once" : "Yes, for this project", "yes", { class: "primary" }),
        button("No", "no"),
        is_for_once && grants && button("Always in this project", "always", { class: "plain" }),
        grants && detail.value?.may_spread && button("Always, everywhere", "everywhere", { class: "plain" }),
      ),
      grants && h("p.quiet", {}, prose(`${is_for_once ? "“Always”" : "A yes"} allows ${grants} from now on.`)),
    );
  }
  const comment = String(state.choices.get(`comment ${key}`) ?? "");
  const oninput = (/** @type {{target: HTMLTextAreaElement}} */ { target }) => choose(`comment ${key}`, target.value);
  const hasComment = comment.trim() !== "";
  if (question.kind === "agent") {
    const options = question.options.map((option, index) => `\n${index + 1}. ${option}`);
    const hint = options.length > 0 ? "Your answer, or an option's number" : "Your answer";
    return h(
      "article.question",
      { key },
      head,
      h("pre.whole", {}, question.text + options.join("")),
      h("textarea", { rows: 1, placeholder: hint, "aria-label": hint, oninput }, comment),
      h("div.buttons", {}, button("Answer", "yes", { class: "primary", disabled: !hasComment }, comment)),
    );
  }
  return h(
    "article.question",
    { key },
    head,
    whenRead(detail, (shown) => h("ul.checks", {}, shown.checks.map(check))),
    reviewView(card, { question: question.id }),
    h(
      "textarea",
      { rows: 1, placeholder: "What should change?", "aria-label": "What should change?", oninput },
      comment,
    ),
    h(
      "div.buttons",
      {},
      button("Approve", "yes", {
        class: "primary",
        disabled: !readDiff(card, { question: question.id }).value || hasComment,
      }),
      button("Send back", "no", { disabled: !hasComment }, comment),
      button("Reject for good", "no", { class: "plain danger", disabled: hasComment }),
    ),
  );
}

/** @param {Check} node */
function check(node) {
  const ran = node.basis === "verified" && node.command ? ["hobble ran ", h("code", {}, node.command)] : restsOn(node);
  return h("li", {}, mark(node.status), h("strong", {}, node.id), h("span.quiet", {}, ran));
}

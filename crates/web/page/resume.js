// Going on with a run, as `hobble resume` does. Whatever it would do besides going on is said first.

import { confirm } from "./confirm.js";
import { h } from "./dom.js";
import { announce, button, post } from "./state.js";
import { prose } from "./words.js";

/** @param {string} label @param {Card} card @param {{retry_failed?: boolean}} flags @param {{class?: string}} [options] */
export function resumeButton(label, card, flags, options) {
  const act = async () => {
    /** @type {ResumePlan} */
    const plan = await post(card, "resume/plan", flags);
    const [lines, done] = [inWords(plan), `${card.name} goes on`];
    const resume = () => post(card, "resume", { ...flags, again: plan.again });
    if (lines.length === 0) return resume().then(() => announce(done));
    const body = () => lines.map((line) => h("p", {}, prose(line)));
    confirm({
      title: `${label} ${card.name}?`,
      body,
      label: plan.again.length ? "Ask again" : label,
      act: resume,
      done,
    });
  };
  return button(label, act, { ...options, group: `${card.run_id} resume`, done: "" });
}

/** @param {ResumePlan} plan */
function inWords({ again, edited, undone, notes }) {
  const named = (/** @type {string[]} */ nodes) => nodes.map((node) => `\`${node}\``).join(", ");
  return [
    again.length > 0 && `You rejected ${named(again)} for good, and nothing else can run. It will ask you again.`,
    edited.length > 0 &&
      `The graph's file has been edited. ${named(edited)} will run as it says now, with what depends on that.`,
    undone.length > 0 && `An undo took back ${named(undone)}, which will run again, with what depends on that.`,
    ...notes,
  ].flatMap((line) => line || []);
}

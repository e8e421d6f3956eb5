// All that a run changed, and its restore points.

import { h } from "./dom.js";
import { readDiff, reviewView } from "./review.js";
import { fold, read, some, whenRead } from "./state.js";
import { undoButton, undoButtons } from "./undo.js";
import { clock, counted, prose } from "./words.js";

/** @param {Card} card @param {Run} run */
export function changesView(card, run) {
  const worktrees = run.worktrees.map(({ name, reference, changed }) => {
    const text = `Worktree \`${name}\` has ${counted(changed, "changed file")} at \`${reference}\`.`;
    return reference && h("p.note", {}, prose(`${text} \`hobble integrate ${card.run_id}\` merges it.`));
  });
  const whole = whenRead(readDiff(card, {}), (all) => [
    h("div.heading", {}, h("h2", {}, "What this run changed"), undoButtons(card, run, "Undo this run", all, {})),
    worktrees,
    reviewView(card, {}),
  ]);
  const points = whenRead(read(card, "steps"), (steps) => {
    const { shown, more } = some("steps", steps, 50);
    return [
      steps.length === 0 && h("p.quiet", {}, "No step changed a file."),
      shown.map((one) => step(card, run, one)),
      more,
    ];
  });
  return h(
    "div.split",
    {},
    h("section.panel", {}, whole),
    h("section.panel.calls", {}, h("h2", {}, "Steps and restore points"), points),
  );
}

/** @param {Card} card @param {Run} run @param {Step} step */
function step(card, run, { workspace, time, point, files, calls, is_undone }) {
  const [first] = calls;
  const action = first ? `${first.tool} ${first.action.replace(`${workspace}/`, "").slice(0, 300)}` : "between calls";
  const summary = [
    h("span.quiet", {}, clock(time)),
    first?.node && h("strong.of-node", {}, first.node),
    h("code.line", {}, action),
    is_undone && h("span.badge.undone", {}, "undone"),
    h("span.quiet", {}, files ? counted(files.length, "file") : "pruned"),
  ];
  const body = () => [
    first && reviewView(card, { step: first.call }, { version: point }),
    run.workspaces.includes(workspace) &&
      h(
        "div.buttons",
        {},
        first && undoButton(card, "Undo this step", { workspace, step: first.call }),
        undoButton(card, "Return to before it", { workspace, point }),
      ),
  ];
  return fold(`step ${point} ${time}`, summary, body);
}

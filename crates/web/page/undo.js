// An undo, shown before it is done. What is or may be the user's own work comes first, and stays unless they tick it.

import { reason } from "./api.js";
import { changes } from "./diff.js";
import { h } from "./dom.js";
import { post, redraw, state } from "./state.js";
import { counted, prose } from "./words.js";

/**
 * @typedef {object} Dialog
 * @property {Card} card
 * @property {string} title
 * @property {Wish} wish
 * @property {"planning" | "shown" | "sent" | "done" | "failed"} stage
 * @property {UndoPlan} [plan] While another is worked out, the one before.
 * @property {string} [error]
 * @property {string} [reverse] The way back, once it is done.
 */

/** @type {Dialog | null} */
let dialog = null;

/** One for each workspace that changed. @param {Card} card @param {Run} run @param {string} title @param {Change[]} all @param {Omit<Wish, "workspace">} part */
export function undoButtons(card, run, title, all, part) {
  const roots = run.workspaces.filter((root) => all.some(({ workspace }) => workspace === root));
  return roots.map((workspace) =>
    undoButton(card, roots.length > 1 ? `${title} in ${workspace}` : title, { workspace, ...part }),
  );
}

/** @param {Card} card @param {string} title @param {Wish} wish */
export function undoButton(card, title, wish) {
  // The server refuses during a conversation's turn, and says so.
  const disabled = (card.status === "running" && card.kind !== "interactive") || state.link !== "live";
  return state.lasts && h("button", { disabled, onclick: () => propose(card, title, wish) }, `${title}…`);
}

/** @param {Card} card @param {string} title @param {Wish} wish @param {UndoPlan} [plan] */
async function propose(card, title, wish, plan) {
  /** @type {Dialog} */
  const own = { card, title, wish, plan, stage: "planning" };
  dialog = own;
  await attempt(own, async () => {
    own.plan = await post(card, "undo/plan", wish);
    // To tick all that was listed is no yes to erasing what the user has changed since.
    const take = plan?.yours.map(({ path }) => path) ?? [];
    if (wish.overwrite && own.plan?.yours.some(({ path }) => !take.includes(path))) {
      own.wish = { ...wish, overwrite: false, take };
      own.plan = await post(card, "undo/plan", own.wish);
    }
    own.stage = "shown";
  });
}

/** @param {Dialog} own */
async function apply(own) {
  if (own.stage !== "shown") return;
  own.stage = "sent";
  await attempt(own, async () => {
    own.reverse = (await post(own.card, "undo", { ...own.wish, seal: own.plan?.seal })).reverse;
    own.stage = "done";
  });
}

/** @param {Dialog} own @param {() => Promise<void>} request */
async function attempt(own, request) {
  redraw();
  await request().catch((error) => Object.assign(own, { stage: "failed", error: reason(error) }));
  redraw();
}

/** What has been sent goes through, so its dialog stays until the answer is there. */
function close() {
  if (dialog?.stage !== "sent") dialog = null;
  redraw();
}

export function undoDialog() {
  const own = dialog;
  if (!own) return null;
  const { title, wish, plan, stage, error } = own;
  const isOver = stage === "done" || stage === "failed";
  const body = () => {
    if (error) return h("p.note.bad", { role: "alert" }, prose(error));
    if (!plan) return h("p.quiet.loading", {}, "Working out what this would change…");
    return stage === "done" ? outcome(wish, plan) : preview(own, plan);
  };
  return h(
    "dialog.undo",
    { onclose: close, closedby: stage === "sent" && "none", "aria-label": title },
    h("h2", {}, title),
    body(),
    h(
      "div.buttons",
      {},
      h("button", { onclick: close, autofocus: true, disabled: stage === "sent" }, isOver ? "Close" : "Cancel"),
      nextButton(own),
    ),
  );
}

/** @param {Dialog} own */
function nextButton(own) {
  const { card, title, wish, plan, stage, reverse } = own;
  if (reverse) return undoButton(card, "Reverse this undo", { workspace: wish.workspace, point: reverse });
  // What was ticked may have changed since, so it is asked again.
  const afresh = { ...wish, overwrite: false, take: [] };
  if (stage === "failed") return h("button", { onclick: () => propose(card, title, afresh) }, "Look again");
  const erases = plan?.yours.some(({ path }) => isTaken(wish, path));
  const disabled = stage === "planning" || !plan || plan.is_empty || plan.open_files.length > 0;
  const attributes = { key: "apply", class: erases && "danger", disabled, "aria-disabled": stage === "sent" && "true" };
  const label = stage === "sent" ? "Undoing…" : erases ? "Erase my changes and undo" : "Undo";
  return h("button.primary", { ...attributes, onclick: () => apply(own) }, label);
}

/** @param {Wish} wish @param {string} path */
function isTaken({ overwrite, take }, path) {
  return Boolean(overwrite || take?.includes(path));
}

/** @param {UndoPlan["yours"][0]} one */
function nameOf({ path, git }) {
  return git?.length ? `git: ${git.join("; ")}` : path;
}

/** @param {string} tone @param {string} text @param {string[]} items */
function listed(tone, text, items) {
  const list = items.map((item) => h("li", {}, prose(item)));
  return items.length > 0 && h("div.note", { class: tone }, h("strong", {}, text), h("ul", {}, list));
}

/** All that it leaves as it is, but for the user's own work. @param {UndoPlan} plan */
function leftAlone(plan) {
  const refs = plan.kept_refs.length > 0 || !plan.git_kept ? plan.kept_refs : ["some of git's own files"];
  return [
    ...refs.map((name) => `${name}, since git was used afterwards`),
    ...plan.kept_shared.map((name) => `git's ${name}, which all worktrees share`),
    ...plan.new_secrets.map((path) => `${path}, a new secret file`),
    ...plan.kept_on_remote.map((action) => `what \`${action}\` did on a remote, which no undo reaches`),
  ];
}

/** @param {UndoPlan} plan */
function lost(plan) {
  const items = plan.stranded.map(
    ({ path, why, perhaps_at }) => `${path} (${why}${perhaps_at ? `; perhaps now ${perhaps_at}` : ""})`,
  );
  return listed("bad", "Gone, and held by no restore point", items);
}

/** @param {Wish} wish @param {UndoPlan} plan */
function outcome(wish, plan) {
  const kept = [...plan.yours.filter(({ path }) => !isTaken(wish, path)).map(nameOf), ...leftAlone(plan)];
  const isWhole = kept.length + plan.stranded.length + plan.merged.length === 0;
  const text = isWhole ? "Done. The files are back." : "Done, but not everything is as it was.";
  return [
    h("p.note", { class: isWhole ? "good" : "warn", role: "status" }, text),
    listed("", "Kept", kept),
    listed("", "Merged, so that your edits to other lines stay", plan.merged),
    lost(plan),
  ];
}

/** @param {Dialog} own @param {UndoPlan} plan */
function preview(own, plan) {
  const runs = plan.runs
    .filter(({ id }) => id !== own.card.run_id)
    .map(({ id, title }) => `${title.slice(0, 100)} (${id})`);
  return [
    plan.yours.length > 0 && yourWork(own, plan),
    listed("bad", "This cannot be done while", plan.open_files),
    lost(plan),
    listed("warn", "These overlapped, and are taken back with it", plan.together_with),
    listed("warn", "What these later runs changed is taken back too", runs),
    listed("", "Merged, so that your edits to other lines stay", plan.merged),
    listed("", "Kept", [
      ...plan.kept.map((path) => `${path}, as changed by you or another program`),
      ...leftAlone(plan),
    ]),
    listed("", "Moved back", plan.moved_back),
    h("p.quiet", {}, plan.is_empty ? "There is nothing to change." : `This will be done in ${own.wish.workspace}:`),
    !plan.is_empty && changes("undo", plan.changes),
  ];
}

/** @param {Dialog} own @param {UndoPlan} plan */
function yourWork({ card, title, wish, stage }, plan) {
  const all = plan.yours.map(({ path }) => path);
  const taken = all.filter((path) => isTaken(wish, path));
  const choose = (/** @type {string[]} */ take) => {
    const overwrite = take.length === all.length;
    propose(card, title, { ...wish, overwrite, take: overwrite ? [] : take }, plan);
  };
  const disabled = stage === "sent";
  const row = (/** @type {UndoPlan["yours"][0]} */ one) => {
    const checked = isTaken(wish, one.path);
    const onchange = () => choose(checked ? taken.filter((path) => path !== one.path) : [...taken, one.path]);
    return h(
      "label",
      { key: one.path },
      h("input", { type: "checkbox", checked, disabled, onchange }),
      h("span", {}, h("code", {}, nameOf(one)), " ", h("span.quiet", {}, `changed ${one.why}`)),
      h("span.badge", { class: checked ? "failed" : "passed" }, checked ? "erased" : "kept"),
    );
  };
  const isAll = taken.length === all.length;
  const erased = plan.yours.filter(({ path }) => isTaken(wish, path));
  const commits = erased.some(({ git }) => git) ? ", with what you did in git" : "";
  return h(
    "section.yours",
    { "aria-label": "Your work" },
    h(
      "div.heading",
      {},
      h("h3", {}, "Your work, or what may be"),
      h("button", { disabled, onclick: () => choose(isAll ? [] : all) }, isAll ? "Keep all" : "Erase all"),
    ),
    taken.length > 0
      ? h("p.note.bad", {}, `This erases ${counted(taken.length, "change")} that you may have made${commits}.`)
      : h("p.quiet", {}, "It all stays. Tick what should be taken back too."),
    h("div.choices", {}, plan.yours.map(row)),
  );
}

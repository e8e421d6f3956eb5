// A task's buttons. Each first says what it will do, from the command's own dry run, and then what it has done.

import { confirm } from "./confirm.js";
import { h } from "./dom.js";
import { webLink } from "./markdown.js";
import { draftComments } from "./review.js";
import { announce, button, choose, fold, now, post, readPath, state } from "./state.js";
import { clock, counted, printed, prose } from "./words.js";

const MAX_LISTED = 40;
/** A file's time is coarser than a record's. */
const CLOCK_SLACK_MS = 50;
const CHECKS = {
  passed: "Its check passed on the merged result.",
  seen: "Its check has passed on this very commit.",
  due: "Its check runs on the merged result first. If that fails, nothing is merged.",
  skipped: "No check has seen it.",
  unchecked: "It has no check.",
};

/** How many commands this tab has started, and whether the one that it last looked at was at work. */
let [started, wasRunning] = [0, false];

/** @param {Card} card @param {string} task @param {string} route @param {object} [body] */
export function postTask(card, task, route, body = {}, query = {}) {
  return post(card, `task/${route}?${new URLSearchParams({ task, ...query })}`, body);
}

/** @param {Card} card @param {string} task @param {string} route @param {object} body */
async function startJob(card, task, route, body) {
  await postTask(card, task, route, body);
  started++;
}

/** The task's latest `integrate` or `pr` from the page. @param {Card} card @param {string} task */
export function readJob(card, task) {
  const version = `${started} ${card.updated} ${wasRunning && Math.floor(now() / 1000)}`;
  /** @type {{value?: TaskJob | null}} */
  const { value } = readPath(`/run/${card.run_id}/api/task/job?${new URLSearchParams({ task })}`, version);
  wasRunning = Boolean(value?.is_running);
  if (wasRunning) now();
  return value ?? null;
}

/** @param {Card} card @param {TaskView} view @param {boolean} isBusy */
export function taskButtons(card, view, isBusy) {
  const { task, state: standing, obstacle, pull_request } = view.summary;
  /** @type {(label: string, act: () => Promise<unknown>, kind?: string) => Tag} */
  const one = (label, act, kind = "") => button(label, act, { group: task, done: "", class: kind, disabled: isBusy });
  if (standing === "integrated") return null;
  if (standing === "discarded") {
    const restore = () => postTask(card, task, "restore").then(() => announce(`${task} is open again`));
    return !view.is_removed && one("Undo discard", restore);
  }
  return [
    standing === "ready" && [
      obstacle && one("Resolve…", () => integrate(card, task, true), "primary"),
      one("Integrate…", () => integrate(card, task, false), obstacle ? "" : "primary"),
      one(pull_request ? "Update pull request…" : "Pull request…", () => pullRequest(card, task)),
    ],
    one("Discard…", () => discard(card, view), "danger"),
  ];
}

/** @param {string} text */
function line(text) {
  return h("p", {}, prose(text));
}

/** @param {string[]} concerns */
function needsYes(concerns) {
  return concerns.map((text) => h("p.note.warn", {}, h("strong", {}, "Needs your yes: "), prose(text)));
}

/** @param {Card} card @param {string} task */
function unsent(card, task) {
  const count = draftComments(card, task).length;
  const text = `You have not sent ${counted(count, "line comment")}. Only “Send back” gives comments to the agent.`;
  return count > 0 && h("p.note.warn", {}, text);
}

/** @param {string[]} items */
function listed(items) {
  const more = items.length > MAX_LISTED ? [`and ${items.length - MAX_LISTED} more`] : [];
  return items.length > 0 && h("pre", { tabindex: 0 }, [...items.slice(0, MAX_LISTED), ...more].join("\n"));
}

/** @param {Card} card @param {string} task @param {boolean} wantsAgent */
async function integrate(card, task, wantsAgent) {
  /** @type {{shown: unknown, report: MergeReport, concerns: string[]}} */
  const { shown, report, concerns } = await postTask(card, task, "integrate/plan");
  const outcome = report.tasks[0]?.outcome;
  const resolve = outcome === "conflict" || (wantsAgent && outcome === "merged");
  const yes = !resolve && concerns.length > 0;
  const byAgent =
    "If it conflicts or a check fails, the newer work is merged into the task's checkout, and its agent mends that. " +
    "The result is checked and then integrated, without your review. A call that needs your yes is refused.";
  confirm({
    title: `Integrate ${task}?`,
    body: () => [
      merge(report, false),
      resolve ? h("p.note.warn", {}, byAgent) : needsYes(concerns),
      unsent(card, task),
    ],
    label: resolve ? "Resolve and integrate" : yes ? "Yes, integrate" : "Integrate",
    isReady: () => resolve || outcome === "merged",
    act: () => startJob(card, task, "integrate", { shown, yes, resolve }),
    done: `Integrating ${task}`,
  });
}

/** @param {MergeReport} report @param {boolean} isDone */
function merge({ branches, tasks, left_out }, isDone) {
  const [task] = tasks;
  if (!task) return line("There is nothing to merge.");
  if (task.outcome === "already-merged") return line("Your branch has all of this work already.");
  if (task.outcome !== "merged") {
    const why = `${isDone ? "Not integrated" : "It cannot be merged as it is"}: ${task.why}.`;
    return [line(why), task.output && printed(task.output), task.hint && h("p.quiet", {}, prose(task.hint))];
  }
  const branch = (/** @type {MergedBranch} */ one) => [
    line(
      `${isDone ? "Merged" : "Merges"} ${counted(one.files.length, "file")} into \`${one.branch}\`` +
        `${branches.length > 1 ? ` in ${one.repository}` : ""}, ` +
        `${one.is_new_merge ? "with a merge commit" : "as a fast-forward"}.`,
    ),
    !isDone && listed(one.files),
    one.unchecked.map(({ commits }) => [line("Its branch was changed after the run."), listed(commits)]),
    one.submodules.map((path) => line(`The submodule \`${path}\` gets a new commit. When you push, push it too.`)),
    !one.is_checked_out && line("That branch is not checked out, so your files stay as they are."),
  ];
  return [
    branches.filter(({ from, to }) => from !== to).map(branch),
    line(`${task.was_sent_back ? "Its agent resolved it. " : ""}${CHECKS[task.check ?? "unchecked"]}`),
    task.brings.length > 0 && line(`It holds the work of ${task.brings.join(", ")} too.`),
    left_out.length > 0 && line(`Left out: ${left_out.map(({ worktree }) => worktree).join(", ")}.`),
    line(`Nothing ${isDone ? "was" : "is"} pushed. \`hobble undo\` takes it back.`),
  ];
}

/** @param {Card} card @param {string} task */
async function pullRequest(card, task) {
  /** @type {{shown: unknown, plan: PushPlan}} */
  const { shown, plan } = await postTask(card, task, "pr/plan");
  const [opens, yes] = [!plan.url && plan.repository !== null, plan.concerns.length > 0];
  const isDraft = () => Boolean(state.choices.get("draft"));
  const asDraft = { type: "checkbox", onchange: () => choose("draft", Number(!isDraft())) };
  const label = opens ? "Push and open" : "Push";
  confirm({
    title: opens ? `Open a pull request for ${task}?` : `Push ${task}?`,
    body: () => [
      push(plan, "Pushes"),
      needsYes(plan.concerns),
      unsent(card, task),
      plan.url && h("p", {}, "Its pull request is ", webLink(plan.url)),
      !plan.url && !opens && h("p.note.warn", {}, prose(`No pull request is opened: ${plan.obstacle}`)),
      opens && [
        line(`Opens a pull request against \`${plan.base}\` in ${plan.repository}.`),
        fold("description", h("strong.line", {}, plan.title), () => h("pre", { tabindex: 0 }, plan.body), true),
        h("label", {}, h("input", { ...asDraft, checked: isDraft() }), " As a draft"),
      ],
    ],
    label: yes ? `Yes, ${label.toLowerCase()}` : label,
    isReady: () => opens || plan.remote_commit !== plan.commit,
    act: () => startJob(card, task, "pr", { shown, yes, draft: opens && isDraft() }),
    done: `Pushing ${task}`,
  });
}

/** @param {PushPlan} plan @param {string} verb */
function push({ commit, remote_commit, branch, remote, address, files }, verb) {
  const [id, place] = [`\`${commit.slice(0, 8)}\``, `\`${branch}\` on ${remote} (${address})`];
  if (commit === remote_commit) return line(`${place} has ${id} already.`);
  return line(`${verb} ${id} to ${place}: ${counted(files.length, "file")}.`);
}

/** @param {Card} card @param {TaskView} view */
async function discard(card, { summary: { task, files }, days_to_undo }) {
  /** @type {{shown: {is_running: boolean}, has_work_to_lose: boolean, also_stopped: string[]}} */
  const { shown, has_work_to_lose, also_stopped } = await postTask(card, task, "discard/plan");
  const work = files > 0 ? `its work on ${counted(files, "file")}` : "any work that it has done";
  confirm({
    title: `Discard ${task}?`,
    body: () => [
      line(has_work_to_lose ? `This drops the task, with ${work}.` : "This closes the task. It has no work to lose."),
      shown.is_running && h("p.note.warn", {}, "Its run is at work, and is cancelled first."),
      also_stopped.map((name) => h("p.note.warn", {}, `${name} is in the same run and stops too. It can be resumed.`)),
      unsent(card, task),
      line(`Your own checkout stays as it is. For ${days_to_undo} days you can take this back.`),
    ],
    label: "Discard",
    isDangerous: true,
    act: async () => {
      state.problem = (await postTask(card, task, "discard", { shown })).notes.join("\n");
    },
    done: `Discarded ${task}`,
  });
}

/** How the latest command stands, until the task changes again. @param {Card} card @param {TaskJob | null} job */
export function jobNote(card, job) {
  if (!job) return null;
  const { is_running, step, error, result, time } = job;
  if (is_running) {
    const going = "Working… This goes on if you leave.";
    return h("div.note.job.running", {}, h("strong", {}, going), step && h("p.quiet", {}, prose(step)));
  }
  if (Date.parse(card.updated) > Date.parse(time) + CLOCK_SLACK_MS) return null;
  /** @type {(isGood: boolean, ...body: View[]) => Tag} */
  const note = (isGood, ...body) => h("div.note.job", { class: isGood ? "good" : "bad" }, body, facts());
  const facts = () => h("p.quiet", {}, clock(time));
  if (!result)
    return note(false, line(error ?? "The command ended with no result. `hobble status` says how it stands."));
  if ("tasks" in result) {
    return note(
      result.tasks.every(({ outcome }) => outcome === "merged" || outcome === "already-merged"),
      merge(result, true),
    );
  }
  const request = result.url
    ? h("p", {}, result.was_opened ? "Opened " : "Its pull request is ", webLink(result.url))
    : line(`It has no pull request: ${result.obstacle}`);
  return note(Boolean(result.url), push(result, "Pushed"), request);
}

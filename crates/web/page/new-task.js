// Handing a goal to an agent, as `hobble do` does.

import { json } from "./api.js";
import { h } from "./dom.js";
import { focusOn } from "./focus.js";
import {
  announce,
  button,
  choose,
  draft,
  draftField,
  dropSentDraft,
  keepDraft,
  readPath,
  runs,
  state,
  whenRead,
} from "./state.js";
import { projectName, prose } from "./words.js";

const GOAL = "new task";
const OPEN = "is starting";

/** The button has opened the form, whose field is drawn only once the projects are read. */
let wantsFocus = false;

function isOpen() {
  return Boolean(state.choices.get(OPEN) ?? draft(GOAL));
}

export function newTaskButton() {
  const onclick = () => {
    wantsFocus = !isOpen();
    choose(OPEN, Number(wantsFocus));
  };
  return (
    state.lasts &&
    h(
      "button.new",
      { key: "new", class: !isOpen() && "primary", onclick, "aria-expanded": String(isOpen()) },
      "New task",
    )
  );
}

export function newTaskForm() {
  if (!state.lasts || !isOpen()) return null;
  /** @type {{value?: StartChoices, error?: string}} */
  const choices = readPath("/api/projects", 0);
  return h("section.panel.start", { "aria-label": "New task" }, whenRead(choices, form));
}

/** @param {StartChoices} choices */
function form({ projects, runtimes }) {
  const named = (/** @type {unknown} */ wanted) => projects.find(({ path }) => path === wanted);
  const project =
    named(draft("new task project")) ?? named(state.choices.get("project")) ?? named(runs()[0]?.project) ?? projects[0];
  if (!project)
    return h("p", {}, prose('hobble knows no project yet. Start the first task in one with `hobble do "GOAL"`.'));
  if (wantsFocus) queueMicrotask(() => focusOn(document.querySelector(".start textarea")));
  wantsFocus = false;
  const runtime = runtimes.find((name) => name === draft("new task runtime")) ?? runtimes[0];
  const start = async () => {
    const goal = draft(GOAL);
    const { tasks } = await json("/api/do", { project: project.path, goal, runtime });
    dropSentDraft(GOAL, goal);
    announce(`Started ${tasks}`);
    if (draft(GOAL)) return;
    choose(OPEN, 0);
    focusOn(document.querySelector("button.new"));
  };
  // So that the choice holds while the goal is typed, whatever runs meanwhile.
  const onfocus = () => {
    choose(OPEN, 1);
    keepDraft("new task project", project.path);
  };
  const paths = projects.map(({ path }) => path);
  const check = project.check
    ? ["It passes only if ", h("code", {}, project.check), " does."]
    : prose("There is no check, so a pass rests on the agent's word. `hobble setup --verify-cmd` gives one.");
  return [
    draftField(GOAL, "What should be done?", { rows: 3, onfocus }),
    h(
      "div.buttons",
      {},
      picker("Project", "new task project", paths, project.path, (path) => projectName(path, paths)),
      picker("Agent", "new task runtime", runtimes, runtime, String),
      h("span.gap"),
      button("Start", start, { class: "primary", disabled: !draft(GOAL).trim(), done: "" }),
    ),
    h("p.quiet", {}, "It works in a private checkout. ", check),
  ];
}

/** @param {string} label @param {string} name @param {string[]} values @param {string | undefined} chosen @param {(value: string) => string} inWords */
function picker(label, name, values, chosen, inWords) {
  const onchange = (/** @type {{target: HTMLSelectElement}} */ { target }) => keepDraft(name, target.value);
  const options = values.map((value) => h("option", { key: value, value }, inWords(value)));
  return h("label", { key: name }, label, h("select", { value: chosen, onchange }, options));
}

// A diff: its list of files, and then each file.
//
// The whole page is drawn anew at each change. A file's view is kept while nothing in it differs, so that a thousand
// of them cost little.

import { folded, linesView } from "./diff-lines.js";
import { forgetFailures, load, loadWhenNear, textOf, watchDrawn } from "./diff-texts.js";
import { h } from "./dom.js";
import { beingEdited, commentBox, placed } from "./review-comments.js";
import { changeComment, commentsIn, setViewed, viewedIn } from "./review-draft.js";
import { choose, parameter, redraw, some, state } from "./state.js";
import { counted, prose } from "./words.js";

const LOADED_AT_ONCE = 5;
/** A file with more than this is loaded only when the user asks. */
const LARGE = { lines: 1500, bytes: 2 << 20 };
/** Many files are drawn in steps, so that the first can be read at once. */
const DRAWN = { atFirst: 60, thenBy: 200, everyMs: 150 };
const MAX_KEPT_DIFFS = 50;
const ROLES = { test: "test", build: "build", "acted-on-by-other-tools": "protected" };
const LETTERS = { added: "A", modified: "M", deleted: "D", renamed: "R" };
const narrow = matchMedia("(width < 760px)");
narrow.addEventListener("change", redraw);

/** @typedef {{unfolded: Unfolded, isOpen?: boolean, inputs?: string, text?: DiffText, entry?: Tag, body?: Tag}} Kept */
/** @typedef {{key: string, file: DiffFile, change: Change, kept: Kept}} Item */
/** @typedef {{run?: string, draft?: string, since?: string, reload?: () => void}} Options */

/** What is kept of each diff that has been drawn. @type {Map<string, {all: Change[], items: Item[], drawn: number, timer?: unknown}>} */
const diffs = new Map();
/** The file that a link has led to. It is held in view while those above it load, until the user acts. @type {Element | null} */
let aim = null;
for (const name of ["wheel", "pointerdown", "keydown"]) {
  const letGo = () => {
    aim = null;
  };
  addEventListener(name, letGo, { capture: true, passive: true });
}

/**
 * With a `run`, files can be marked as viewed. With a `draft`, lines can be commented on.
 * @param {string} name Tells this diff from others. @param {Change[]} all @param {Options} [options]
 */
export function changes(name, all, options = {}) {
  const { run, draft } = options;
  const items = itemsOf(name, all);
  const comments = draft ? placeComments(draft, options.since, all, items) : new Map();
  const apart = (comments.get(undefined) ?? []).map((/** @type {DraftComment} */ one) =>
    commentBox(draft ?? "", one, true),
  );
  const notes = all.map((change) => notesOf(`${name} ${placeOf(change)}`, change, all.length > 1));
  if (items.length === 0) {
    const isKnownEmpty = all.every(({ why_unknown, folders }) => !why_unknown && folders.length === 0);
    return h("div.diff", { tabindex: -1 }, isKnownEmpty && h("p.quiet", {}, "No file changed."), notes, apart);
  }

  const filter = String(state.choices.get(`filter ${name}`) ?? "");
  const words = filter.toLowerCase().normalize().split(" ").filter(Boolean);
  const matching = items.filter(({ file }) => words.every((word) => searched(file).includes(word)));
  const shown = drawnSoFar(name, matching);
  const viewed = run ? viewedIn(run) : new Set();
  const isSplit = localStorage.diffLayout === "split" && !narrow.matches;
  for (const [index, item] of shown.entries()) {
    const { file, kept } = item;
    const [isViewed, own] = [viewed.has(file.id), comments.get(item) ?? []];
    const isOpen = kept.isOpen ?? !isViewed;
    if (isOpen && index < LOADED_AT_ONCE && file.bytes > 0 && !isLarge(file)) load(file);
    const written = own.map((/** @type {DraftComment} */ one) =>
      one.id === beingEdited() ? [one.id, one.lines] : one,
    );
    const inputs = JSON.stringify([isOpen, isViewed, isSplit, kept.unfolded.changes, written, draft]);
    if (inputs === kept.inputs && textOf(file) === kept.text) continue;
    if (aim && textOf(file) !== kept.text) queueMicrotask(() => aim?.scrollIntoView());
    const entry = listEntry(name, item, isViewed, own.length);
    const body = fileView(item, { isOpen, isViewed, isSplit, comments: own }, options);
    Object.assign(kept, { inputs, text: textOf(file), entry, body });
  }
  watchDrawn();

  /** @type {(view: (item: Item) => View, heading: (change: Change) => Tag) => View} */
  const grouped = (view, heading) =>
    [...Map.groupBy(shown, ({ change }) => change)].map(([change, own]) => [
      all.length > 1 && heading(change),
      own.map(view),
    ]);
  return h(
    "div.diff",
    { key: name, tabindex: -1 },
    toolbar(name, items, filter, run ? viewed : undefined),
    standingOut(name, items),
    notes,
    apart,
    filter &&
      h("p.quiet", { role: "status" }, `The filter shows ${matching.length} of ${counted(items.length, "file")}.`),
    h(
      "div.diff-columns",
      {},
      items.length > 1 &&
        shown.length > 0 &&
        h(
          "ul.diff-list",
          { "aria-label": "Changed files" },
          grouped(
            ({ kept }) => kept.entry,
            (change) => h("li.diff-place", {}, placeOf(change)),
          ),
        ),
      h(
        "div.diff-files",
        {},
        grouped(
          ({ kept }) => kept.body,
          (change) => h("p.diff-place", {}, placeOf(change)),
        ),
      ),
    ),
  );
}

/** A file that has not changed keeps what was unfolded in it. @param {string} name @param {Change[]} all */
function itemsOf(name, all) {
  const earlier = diffs.get(name);
  if (earlier?.all === all) return earlier.items;
  forgetFailures();
  const known = new Map(earlier?.items.map(({ key, kept }) => [key, kept]));
  const items = all.flatMap((change) =>
    change.files.map((file) => {
      const key = `${placeOf(change)} ${file.id}`;
      return { key, file, change, kept: known.get(key) ?? { unfolded: folded() } };
    }),
  );
  const linked = !earlier && items.find(({ file }) => file.path === parameter("file"));
  diffs.delete(name);
  diffs.set(name, { all, items, drawn: linked ? Infinity : (earlier?.drawn ?? DRAWN.atFirst) });
  for (const old of [...diffs.keys()].slice(0, -MAX_KEPT_DIFFS)) diffs.delete(old);
  if (linked) queueMicrotask(() => goTo(document, linked));
  return items;
}

/** @param {string} name @param {Item[]} items */
function drawnSoFar(name, items) {
  const diff = diffs.get(name);
  if (!diff || diff.drawn >= items.length) return items;
  diff.timer ??= setTimeout(() => {
    Object.assign(diff, { drawn: diff.drawn + DRAWN.thenBy, timer: undefined });
    redraw();
  }, DRAWN.everyMs);
  return items.slice(0, diff.drawn);
}

/**
 * The draft's comments by their files, with those that have no place in this diff under `undefined`.
 * @param {string} draft @param {string | undefined} since @param {Change[]} all @param {Item[]} items
 * @returns {Map<Item | undefined, DraftComment[]>}
 */
function placeComments(draft, since, all, items) {
  const comments = commentsIn(draft).filter(({ id, text }) => text.trim() || id === beingEdited());
  return Map.groupBy(comments, (comment) => {
    // The old side is another file for each review that it is compared with.
    if (comment.side === "old" && comment.since !== since) return undefined;
    const own = items.filter(({ change }) => change.worktree === comment.worktree);
    const item =
      own.find(({ file }) => file.path === comment.path) ?? own.find(({ file }) => file.from === comment.path);
    if (!item) {
      const isGone = !since && (all.length === 0 || all.some(({ worktree }) => worktree === comment.worktree));
      if (isGone && !comment.isOutdated) changeComment(draft, comment.id, { isOutdated: true, file: "" });
      return undefined;
    }
    load(item.file);
    const rows = textOf(item.file)?.rows;
    if (rows && comment.file !== item.file.id) changeComment(draft, comment.id, placed(comment, item.file, rows));
    return comment.isOutdated ? undefined : item;
  });
}

/** @param {Change} change */
function placeOf({ worktree, workspace }) {
  return worktree ? `Worktree ${worktree}` : workspace;
}

/** @param {DiffFile} file */
function isLarge({ added, removed, bytes }) {
  return added + removed > LARGE.lines || bytes > LARGE.bytes;
}

/** @param {DiffFile} file */
function searched({ path, from, role }) {
  return `${path} ${from ?? ""} ${role ? ROLES[role] : ""}`.toLowerCase().normalize();
}

/** @param {string} name @param {Item[]} items @param {string} filter @param {Set<string> | undefined} viewed */
function toolbar(name, items, filter, viewed) {
  const sum = (/** @type {"added" | "removed"} */ what) => items.reduce((total, { file }) => total + file[what], 0);
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => choose(`filter ${name}`, target.value);
  /** @type {(layout: string, label: string) => Tag} */
  const layoutButton = (layout, label) => {
    const onclick = () => {
      localStorage.diffLayout = layout;
      redraw();
    };
    return h("button", { "aria-pressed": String((localStorage.diffLayout ?? "unified") === layout), onclick }, label);
  };
  const seen = items.filter(({ file }) => viewed?.has(file.id)).length;
  const label = "Filter files";
  return h(
    "div.diff-bar",
    {},
    h("strong", {}, counted(items.length, "file")),
    size({ added: sum("added"), removed: sum("removed") }),
    seen > 0 && h("span.quiet", {}, `${seen.toLocaleString()} viewed`),
    h("span.gap"),
    (items.length > 1 || filter) &&
      h("input", { type: "search", placeholder: label, "aria-label": label, value: filter, oninput }),
    !narrow.matches &&
      h("span.diff-layout", {}, layoutButton("unified", "Unified"), layoutButton("split", "Side by side")),
  );
}

/** The files that can change what a passing check means, or that other tools act on. @param {string} name @param {Item[]} items */
function standingOut(name, items) {
  const groups = Object.entries(ROLES).flatMap(([role, word]) => {
    const own = items.filter(({ file }) => file.role === role);
    const { shown, more } = some(`${role} ${name}`, own, 5);
    const links = shown.map((item) => link(name, item, pathView(item.file.path)));
    return own.length > 0
      ? [h("p", {}, h("strong", {}, `Changes ${counted(own.length, `${word} file`)}: `), links, more)]
      : [];
  });
  return groups.length > 0 && h("div.note.warn.diff-roles", {}, groups);
}

/** @param {string} name @param {Change} change @param {boolean} namesPlace */
function notesOf(name, change, namesPlace) {
  const { note, why_unknown, disputed, together_with, folders, git } = change;
  const place = namesPlace && placeOf(change) ? `${placeOf(change)}: ` : "";
  const { shown, more } = some(`folders ${name}`, folders, 20);
  return [
    why_unknown && h("p.note.warn", {}, place, "This change cannot be shown: ", prose(why_unknown)),
    note && h("p.note", {}, place, note.charAt(0).toUpperCase(), note.slice(1), "."),
    disputed.length > 0 &&
      h("p.note.warn", {}, place, h("strong", {}, "In dispute, as you may have changed them: "), disputed.join(", ")),
    together_with.length > 0 &&
      h("p.quiet", {}, place, `With what ${together_with.join(", ")} changed at the same time.`),
    shown.map((summary) => h("p.diff-folder", {}, place, summary)),
    more,
    git.length > 0 && h("p.quiet", {}, place, `In git: ${git.join("; ")}.`),
  ];
}

/** @param {string} name @param {Item} item @param {View} content */
function link(name, item, content) {
  const address = new URL(location.href);
  address.searchParams.set("file", item.file.path);
  const onclick = (/** @type {MouseEvent} */ event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || !(event.target instanceof Element)) return;
    event.preventDefault();
    event.stopPropagation();
    const diff = event.target.closest(".diff") ?? document;
    if (!elementOf(diff, item)) choose(`filter ${name}`, "");
    Object.assign(diffs.get(name) ?? {}, { drawn: Infinity });
    item.kept.isOpen = true;
    redraw();
    queueMicrotask(() => goTo(diff, item));
  };
  return h("a", { href: address.pathname + address.search, onclick }, content);
}

/** @param {ParentNode} diff @param {Item} item */
function elementOf(diff, { key }) {
  return diff.querySelector(`[data-file="${CSS.escape(key)}"]`);
}

/** @param {ParentNode} diff @param {Item} item */
function goTo(diff, item) {
  aim = elementOf(diff, item);
  aim?.querySelector("button")?.focus({ preventScroll: true });
  aim?.scrollIntoView();
}

/** Each part is laid out by itself, so that a name written from right to left keeps its place. @param {string} path */
function pathView(path) {
  const parts = path.replaceAll("\n", "\\n").replaceAll("\t", "\\t").split("/");
  const last = parts.pop();
  const folders = parts.map((part) => [h("bdi", { dir: "ltr" }, part), "/", h("wbr")]);
  return h("span.path", {}, parts.length > 0 && h("span.quiet", {}, folders), h("bdi", { dir: "ltr" }, last));
}

/** @param {{added: number, removed: number}} lines */
function size({ added, removed }) {
  return h(
    "span.diff-size",
    {},
    added > 0 && h("span.plus", {}, `+${added.toLocaleString()}`),
    removed > 0 && h("span.minus", {}, `−${removed.toLocaleString()}`),
  );
}

/** @param {DiffFile} file @param {number} comments */
function badges({ role }, comments) {
  return [
    role && h("span.badge.warn", {}, ROLES[role]),
    comments > 0 && h("span.badge.running", {}, counted(comments, "comment")),
  ];
}

/** @param {string} name @param {Item} item @param {boolean} isViewed @param {number} comments */
function listEntry(name, item, isViewed, comments) {
  const { file } = item;
  const label = isViewed ? `${file.change}, viewed` : file.change;
  const letter = h(
    "span.letter",
    { class: `is-${file.change}`, role: "img", "aria-label": label },
    isViewed ? "✓" : LETTERS[file.change],
  );
  return h(
    "li",
    { key: item.key, class: isViewed && "viewed" },
    link(name, item, [letter, h("span", {}, pathView(file.path), badges(file, comments)), size(file)]),
  );
}

/**
 * @param {Item} item @param {{isOpen: boolean, isViewed: boolean, isSplit: boolean, comments: DraftComment[]}} how
 * @param {Options} options
 */
function fileView(item, { isOpen, isViewed, isSplit, comments }, { run, draft, since, reload }) {
  const { key, file, change, kept } = item;
  /** @type {(event: Event, open: boolean | undefined) => void} */
  const setOpen = ({ target }, open) => {
    kept.isOpen = open;
    redraw();
    // Its header may have been held at the top of the screen, far from its own place.
    const element = target instanceof Element ? target.closest(".diff-file") : null;
    if (isOpen) queueMicrotask(() => element?.scrollIntoView({ block: "nearest" }));
  };
  const onchange = (/** @type {Event} */ event) => {
    setViewed(run ?? "", file.id, !isViewed);
    setOpen(event, undefined);
  };
  const head = h(
    "div.diff-head",
    {},
    h(
      "button",
      { "aria-expanded": String(isOpen), onclick: (/** @type {Event} */ event) => setOpen(event, !isOpen) },
      h("span", {}, file.from && [pathView(file.from), " → "], pathView(file.path)),
    ),
    h(
      "span.diff-facts",
      {},
      file.change !== "modified" && h("span.quiet", {}, file.change),
      badges(file, comments.length),
      size(file),
      run && h("label", {}, h("input", { type: "checkbox", checked: isViewed, onchange }), "Viewed"),
    ),
  );
  const text = textOf(file);
  // About as high as it will be, so that little moves when its lines arrive.
  const height =
    isOpen && file.bytes > 0 && !isLarge(file) ? file.added + file.removed + (file.change === "modified" ? 8 : 0) : 0;
  const lines = () => {
    if (text?.rows) {
      const commenting = draft ? { draft, file, comments, since, worktree: change.worktree } : undefined;
      return linesView(text.rows, kept.unfolded, isSplit, commenting);
    }
    const onclick = () => {
      forgetFailures();
      if (text?.error) reload?.();
      else load(file);
      redraw();
    };
    if (text?.error)
      return h("p.diff-remark", { role: "alert" }, prose(text.error), " ", h("button", { onclick }, "Try again"));
    if (!text && isLarge(file)) {
      const label = `Show ${counted(file.added + file.removed, "changed line")}`;
      return h("p.diff-remark", {}, "This file is large. ", h("button", { onclick }, label));
    }
    return h("div.diff-awaited", text ? {} : loadWhenNear(file), h("p.quiet.loading", {}, "Loading…"));
  };
  const nothing = {
    added: "An empty file",
    deleted: "An empty file",
    renamed: "Its content is the same",
    modified: "No line differs",
  };
  const hasLines = file.added + file.removed > 0;
  const remarks = hasLines || file.remarks.length > 0 ? file.remarks : [nothing[file.change]];
  return h(
    "div.diff-file",
    { key: `${placeOf(change)} ${file.path}`, "data-file": key, style: `--rows: ${height}` },
    head,
    isOpen && [remarks.map((remark) => h("p.diff-remark", {}, remark, ".")), hasLines && lines()],
  );
}

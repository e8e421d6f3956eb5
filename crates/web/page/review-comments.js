// Comments on lines. What is typed is in the draft at once, so there is nothing unsaved to lose.

import { h } from "./dom.js";
import { addComment, changeComment, commentsIn } from "./review-draft.js";
import { redraw } from "./state.js";

/** The comment whose field is open, and the line that its range began at. @type {{id: string, anchor: number} | null} */
let editing = null;
/** Where a range began that is being dragged, or selected with Shift and the arrows. @type {{side: Side, line: number} | null} */
let held = null;

/** The id of the comment whose field is open. */
export function beingEdited() {
  return editing?.id;
}

/** @param {DiffRow[]} rows @param {Side} side */
function linesOf(rows, side) {
  return rows.filter((row) => row[side]).map(({ text }) => text);
}

/** @param {string} selector */
function focusSoon(selector) {
  // After the redraw, which was queued before.
  queueMicrotask(() => {
    const element = document.querySelector(selector);
    if (element instanceof HTMLElement) element.focus();
  });
}

/** @param {string} id @param {number} anchor */
function edit(id, anchor) {
  editing = { id, anchor };
  redraw();
  focusSoon(`[data-comment="${id}"] textarea`);
}

/**
 * A line's number, which begins a comment. A range is dragged, or ended with Shift, or with a second tap while the
 * comment has no text.
 * @param {Commenting} commenting @param {DiffRow[]} rows @param {Side} side @param {number} line @param {Attributes} attributes
 */
export function lineButton({ draft, file, worktree, since }, rows, side, line, attributes) {
  /** @param {number | undefined} from @param {boolean} [mustExtend] */
  const comment = (from, mustExtend) => {
    const open = commentsIn(draft).find(({ id }) => id === editing?.id);
    const isExtended = !from && open?.file === file.id && open.side === side && (mustExtend || !open.text.trim());
    const anchor = from ?? (isExtended ? editing?.anchor : undefined) ?? line;
    /** @type {[number, number]} */
    const lines = [Math.min(anchor, line), Math.max(anchor, line)];
    const quote = linesOf(rows, side)
      .slice(lines[0] - 1, lines[1])
      .join("\n");
    const id = isExtended ? open.id : crypto.randomUUID();
    const place = { path: file.path, file: file.id, worktree, since, side, lines, quote, isOutdated: false };
    if (isExtended) changeComment(draft, id, place);
    else addComment(draft, { id, text: "", ...place });
    release();
    edit(id, anchor);
  };
  const start = () => (held?.side === side && held.line !== line ? held.line : undefined);
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !(event.target instanceof Element)) return;
    event.preventDefault();
    if (event.shiftKey) held ??= { side, line };
    else release();
    const selector = event.shiftKey ? `button[data-side="${side}"]` : "button[data-side]";
    const all = [...(event.target.closest(".diff-lines")?.querySelectorAll(selector) ?? [])];
    const next = all[all.indexOf(event.target) + step];
    if (next instanceof HTMLElement) next.focus();
  };
  /** Shows the range as it grows, with no redraw. @param {Event} event */
  const showRange = ({ target }) => {
    if (held?.side !== side || !(target instanceof Element)) return;
    const from = held.line;
    for (const one of target.closest(".diff-lines")?.querySelectorAll(`button[data-side="${side}"]`) ?? []) {
      const number = Number(one.textContent);
      one.toggleAttribute("data-held", (number - from) * (number - line) <= 0);
    }
  };
  const onpointerdown = () => {
    release();
    held = { side, line };
    addEventListener("pointerup", release, { once: true });
    addEventListener("pointercancel", release, { once: true });
  };
  return h(
    "button.number",
    {
      ...attributes,
      "data-side": side,
      "aria-label": `Comment on ${side === "old" ? "old " : ""}line ${line}`,
      onclick: (/** @type {MouseEvent} */ event) => comment(start(), event.shiftKey),
      onpointerup: () => start() && comment(start()),
      onpointerenter: (/** @type {PointerEvent} */ event) => event.buttons > 0 && showRange(event),
      onblur: (/** @type {FocusEvent} */ { target, relatedTarget }) => {
        const file = target instanceof Element && target.closest(".diff-lines");
        if (
          file &&
          !(relatedTarget instanceof Element && file.contains(relatedTarget)) &&
          file.querySelector("[data-held]")
        )
          release();
      },
      onfocus: showRange,
      onpointerdown,
      onkeydown,
    },
    String(line),
  );
}

function release() {
  held = null;
  for (const one of document.querySelectorAll("[data-held]")) one.removeAttribute("data-held");
}

/** With `isApart` it stands away from its lines, and so names and quotes them. @param {string} draft @param {DraftComment} comment */
export function commentBox(draft, comment, isApart = false) {
  const { id, path, side, lines, quote, text, isOutdated } = comment;
  const numbers = lines[0] === lines[1] ? `line ${lines[0]}` : `lines ${lines[0]}–${lines[1]}`;
  const where = `${side === "old" ? "old " : ""}${numbers}`;
  const remove = (/** @type {Event} */ { target }) => {
    const around = target instanceof Element ? target.closest(".diff-lines, .diff") : null;
    const next = around?.querySelector(`button[data-side="${side}"][aria-label$=" ${lines[1]}"]`) ?? around;
    if (next instanceof HTMLElement) next.focus({ preventScroll: true });
    changeComment(draft, id);
  };
  const done = (/** @type {Event} */ event) => {
    editing = null;
    if (!commentsIn(draft).some((one) => one.id === id && one.text.trim())) return remove(event);
    redraw();
    focusSoon(`[data-comment="${id}"] button`);
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const isDone = event.key === "Escape" || (event.key === "Enter" && (event.ctrlKey || event.metaKey));
    if (isDone && !event.isComposing) done(event);
  };
  const oninput = (/** @type {{target: HTMLTextAreaElement}} */ { target }) =>
    changeComment(draft, id, { text: target.value });
  const isOpen = editing?.id === id;
  const placeholder = "What should change here? Pick a second line for a range.";
  return h(
    "div.comment",
    { key: id, "data-comment": id },
    h(
      "div.comment-head",
      {},
      h("span.quiet", {}, isApart ? [h("bdi", {}, path), ", "] : "Draft on ", where),
      isOutdated && h("span.badge.warn", {}, "changed since"),
      h("span.gap"),
      !isOpen &&
        h("button.plain", { onclick: () => edit(id, lines[0]), "aria-label": `Edit comment on ${where}` }, "Edit"),
      !isOpen && h("button.plain", { onclick: remove, "aria-label": `Delete comment on ${where}` }, "Delete"),
    ),
    isApart && h("pre.whole", {}, quote),
    isOpen
      ? [
          h("textarea", {
            dir: "auto",
            rows: 2,
            placeholder,
            "aria-label": `Comment on ${where}`,
            value: text,
            oninput,
            onkeydown,
          }),
          h(
            "div.buttons",
            {},
            h("button.primary", { onclick: done }, "Done"),
            h("button", { onclick: remove }, "Delete"),
          ),
        ]
      : h("p", { dir: "auto" }, text),
  );
}

/**
 * Where a comment stands in another version of its file: on the same lines, or on the only ones that read the same.
 * @param {DraftComment} comment @param {DiffFile} file @param {DiffRow[]} rows @returns {Partial<DraftComment>}
 */
export function placed({ side, lines, quote }, file, rows) {
  const [all, quoted] = [linesOf(rows, side), quote.split("\n")];
  const starts = all.flatMap((_, at) => (quoted.every((text, next) => all[at + next] === text) ? [at + 1] : []));
  const first = starts.includes(lines[0]) ? lines[0] : starts.length === 1 ? starts[0] : undefined;
  const own = { file: file.id, path: file.path, isOutdated: !first };
  return first ? { ...own, lines: [first, first + quoted.length - 1] } : own;
}

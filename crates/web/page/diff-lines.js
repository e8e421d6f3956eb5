// One file's lines: unified or side by side, with context that expands, and with their comments.

import { h } from "./dom.js";
import { commentBox, lineButton } from "./review-comments.js";
import { redraw } from "./state.js";
import { counted } from "./words.js";

const CONTEXT = 3;
const EXPAND_BY = 20;
const ROWS_AT_FIRST = 2000;
const CHARS_AT_FIRST = 2000;

/** @returns {Unfolded} */
export function folded() {
  return { ranges: [], wholeRows: new Set(), limit: ROWS_AT_FIRST, changes: 0 };
}

/**
 * @param {DiffRow[]} rows @param {Unfolded} unfolded @param {boolean} isSplit
 * @param {Commenting | undefined} commenting
 */
export function linesView(rows, unfolded, isSplit, commenting) {
  const comments = commenting?.comments ?? [];
  const hasMixedEnds = ["LF", "CRLF"].every((one) => rows.some(({ end }) => end === one));
  /** @type {(change: () => unknown) => (event: MouseEvent) => void} */
  const unfold = (change) => (event) => {
    // The button may go, and the focus would go with it.
    const all = event.target instanceof Element && event.target.closest(".diff-lines");
    if (all instanceof HTMLElement) all.focus({ preventScroll: true });
    change();
    unfolded.changes++;
    redraw();
  };
  /** @type {(row: DiffRow | undefined, side: Side) => DraftComment[]} */
  const covering = (row, side) => {
    const number = row?.[side] ?? 0;
    return comments.filter((one) => one.side === side && one.lines[0] <= number && number <= one.lines[1]);
  };
  /** @type {(row: DiffRow | undefined, side: Side) => View} */
  const boxes = (row, side) =>
    commenting && covering(row, side).map((one) => one.lines[1] === row?.[side] && commentBox(commenting.draft, one));

  let isFirstButton = true;
  /** @type {(row: DiffRow, side: Side) => Tag} */
  const number = (row, side) => {
    const [line, attributes] = [row[side], { class: covering(row, side).length > 0 && "commented" }];
    // In one column, a line that stays is commented on by its new number.
    if (!line || !commenting || (side === "old" && row.new && !isSplit)) {
      return h("span.number", attributes, line ? String(line) : "");
    }
    const tabindex = isFirstButton ? 0 : -1;
    isFirstButton = false;
    return lineButton(commenting, rows, side, line, { ...attributes, tabindex });
  };
  const code = (/** @type {DiffRow} */ row) => {
    const shown = unfolded.wholeRows.has(row) ? row.text.length : Math.min(row.text.length, CHARS_AT_FIRST);
    const onclick = unfold(() => unfolded.wholeRows.add(row));
    const end = row.end === "" ? "no newline at end of file" : hasMixedEnds && row.end;
    return h(
      "span.code",
      {},
      h("span.sign", {}, row.sign),
      coloured(row, shown),
      shown < row.text.length && h("button.tag", { onclick }, counted(row.text.length - shown, "more character")),
      row.sign !== " " && end && h("span.tag", {}, end),
    );
  };
  const kind = (/** @type {DiffRow | undefined} */ row) =>
    row ? { "+": "added", "-": "deleted" }[row.sign] : "absent";
  /** @type {(row: DiffRow | undefined, side: Side) => Tag} */
  const half = (row, side) => h("div.half", { class: kind(row) }, row && [number(row, side), code(row)]);
  /** @param {DiffRow[]} part */
  const lines = (part) =>
    isSplit
      ? sideBySide(part).map(([left, right]) => [
          h("div.pair", { key: `${left?.old} ${right?.new}` }, half(left, "old"), half(right, "new")),
          boxes(left, "old"),
          boxes(right, "new"),
        ])
      : part.map((row) => [
          h(
            "div.row",
            { key: `${row.old} ${row.new}`, class: kind(row) },
            number(row, "old"),
            number(row, "new"),
            code(row),
          ),
          boxes(row, "old"),
          boxes(row, "new"),
        ]);
  /** @param {number} start @param {number} end */
  const gap = (start, end) => {
    /** @type {(label: string, from: number, to: number, name?: string) => Tag} */
    const button = (label, from, to, name) =>
      h("button", { "aria-label": name, onclick: unfold(() => unfolded.ranges.push([from, to])) }, label);
    const isLong = end - start > EXPAND_BY;
    return h(
      "div.expand",
      { key: `gap ${start}` },
      isLong && start > 0 && button(`↓ ${EXPAND_BY}`, start, start + EXPAND_BY, `Show ${EXPAND_BY} lines further down`),
      isLong &&
        end < rows.length &&
        button(`↑ ${EXPAND_BY}`, end - EXPAND_BY, end, `Show ${EXPAND_BY} lines further up`),
      button(`Show ${counted(end - start, "unchanged line")}`, start, end),
    );
  };

  const isCommented = (/** @type {DiffRow} */ row) => covering(row, "old").length + covering(row, "new").length > 0;
  const isShown = rows.map(() => false);
  for (const [index, row] of rows.entries()) {
    if (row.sign !== " " || isCommented(row)) isShown.fill(true, Math.max(0, index - CONTEXT), index + CONTEXT + 1);
  }
  for (const [from, to] of unfolded.ranges) isShown.fill(true, from, to);
  /** @type {View[]} */
  const parts = [];
  let [start, room] = [0, unfolded.limit];
  while (start < rows.length && room > 0) {
    const next = isShown.indexOf(!isShown[start], start);
    let end = next < 0 ? rows.length : next;
    if (isShown[start] || end - start <= CONTEXT) {
      end = Math.min(end, start + room);
      room -= end - start;
      parts.push(lines(rows.slice(start, end)));
    } else parts.push(gap(start, end));
    start = end;
  }
  const more = h("button", { onclick: unfold(() => (unfolded.limit += 2 * ROWS_AT_FIRST)) }, "Show more");
  return h(
    "div.diff-lines",
    { tabindex: -1, style: `--digits: ${Math.max(2, String(rows.length).length)}` },
    parts,
    start < rows.length && h("div.expand", {}, more, `${counted(rows.length - start, "line")} left`),
  );
}

/** Removed lines beside those that replace them. @param {DiffRow[]} rows */
function sideBySide(rows) {
  /** @type {[DiffRow | undefined, DiffRow | undefined][]} */
  const pairs = [];
  let unmatched = 0;
  for (const row of rows) {
    const waiting = pairs[unmatched];
    if (row.sign === "-") pairs.push([row, undefined]);
    else if (row.sign === "+" && waiting) [waiting[1], unmatched] = [row, unmatched + 1];
    else unmatched = pairs.push([row.sign === "+" ? undefined : row, row]);
  }
  return pairs;
}

/** Its first `length` characters, with syntax coloured and changed words marked. @param {DiffRow} row @param {number} length */
function coloured({ text, pieces, tokens }, length) {
  /** @param {number} from @param {number} to */
  const marked = (from, to) => {
    let end = 0;
    return pieces.map((piece, index) => {
      const start = end;
      end += piece.length;
      const part = text.slice(Math.max(from, start), Math.min(to, end));
      return part && index % 2 ? h("mark", {}, part) : part;
    });
  };
  let done = 0;
  const parts = tokens.map(({ start, end, kind }) => {
    const before = marked(done, start);
    done = end;
    return [before, h("span", { class: `syntax-${kind}` }, marked(start, end))];
  });
  return [parts, marked(done, length)];
}

// The lines of changed files. Each file's are fetched as it nears the screen, several in one request.

import { json, reason } from "./api.js";
import { highlighter } from "./diff-syntax.js";
import { redraw } from "./state.js";

const FILES_AT_ONCE = 20;
/** A larger file gets a request of its own, so that it holds up no other. */
const SHARED_BYTES = 100_000;
const MAX_HIGHLIGHTED_ROWS = 30_000;
const MAX_KEPT_FILES = 5000;

/** By the file's id. An entry with neither rows nor an error is on its way. @type {Map<string, DiffText>} */
const texts = new Map();
/** Those that are drawn, and not yet asked for. @type {Map<string, DiffFile>} */
const awaited = new Map();
/** @type {DiffFile[]} */
const due = [];
let isWatchDue = false;

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { isIntersecting, target } of entries) {
      const file = awaited.get(target.getAttribute("data-awaits") ?? "");
      if (isIntersecting && file) load(file);
    }
  },
  { rootMargin: "1000px" },
);

/** @param {DiffFile} file */
export function textOf(file) {
  return texts.get(file.id);
}

/** The attributes of an element that has `file` loaded once it comes near. @param {DiffFile} file */
export function loadWhenNear(file) {
  awaited.set(file.id, file);
  return { "data-awaits": file.id };
}

/** To be called whenever such elements may have been drawn. */
export function watchDrawn() {
  if (isWatchDue) return;
  isWatchDue = true;
  requestAnimationFrame(() => {
    isWatchDue = false;
    watcher.disconnect();
    for (const element of document.querySelectorAll("[data-awaits]")) watcher.observe(element);
  });
}

/** @param {DiffFile} file */
export function load(file) {
  if (texts.has(file.id)) return;
  if (texts.size > MAX_KEPT_FILES) texts.clear();
  texts.set(file.id, {});
  awaited.delete(file.id);
  if (file.bytes > SHARED_BYTES) fetchLines([file]);
  else if (due.push(file) === 1) {
    queueMicrotask(() => {
      while (due.length > 0) fetchLines(due.splice(0, FILES_AT_ONCE));
    });
  }
}

export function forgetFailures() {
  for (const [id, { error }] of texts) if (error) texts.delete(id);
}

/** @param {DiffFile[]} files */
async function fetchLines(files) {
  let error = "hobble no longer has these lines at hand";
  /** @type {(string[][] | null)[]} */
  const all = await json(`/api/diff/lines?files=${files.map(({ id }) => id).join(",")}`).catch((cause) => {
    error = reason(cause);
    return [];
  });
  for (const [index, file] of files.entries()) {
    const lines = all[index];
    texts.set(file.id, lines ? { rows: rowsOf(file, lines) } : { error });
  }
  redraw();
}

/** @param {DiffFile} file @param {string[][]} lines Each is its sign, and then pieces of which every second has changed. */
function rowsOf(file, lines) {
  const path = lines.length > MAX_HIGHLIGHTED_ROWS ? "" : file.path;
  const [colourOld, colourNew] = [highlighter(path), highlighter(path)];
  let [oldCount, newCount] = [0, 0];
  return lines.map(([sign = " ", ...pieces]) => {
    const whole = pieces.join("");
    const end = whole.endsWith("\r\n") ? "CRLF" : whole.endsWith("\n") ? "LF" : "";
    const text = whole.slice(0, whole.length - end.length / 2);
    /** @type {DiffRow} */
    const row = { sign, text, end, pieces, tokens: [] };
    if (sign !== "+") [row.old, row.tokens] = [++oldCount, colourOld(text)];
    if (sign !== "-") [row.new, row.tokens] = [++newCount, colourNew(text)];
    return row;
  });
}

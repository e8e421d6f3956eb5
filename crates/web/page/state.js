// What the page knows. Whatever changes it calls `redraw`.

import { json, reason } from "./api.js";
import { h } from "./dom.js";

export const state = {
  /** @type {"connecting" | "live" | "lost" | "moved" | "signed-out"} */
  link: "connecting",
  /** False for a run's own server, which cannot resume or undo. */
  lasts: true,
  /** @type {Map<string, Card | DamagedCard>} */
  cards: new Map(),
  /** False while older runs are still being read. */
  isListed: false,
  /** Why the last action failed. */
  problem: "",
  /** What a screen reader was last told. Several stay, so that one does not cut another off. @type {{text: string, key: number}[]} */
  news: [],
  /** What the user has unfolded or filtered at this path. It lasts as long as the tab. @type {Map<string, string | number>} */
  choices: new Map(),
};

const TICK_MS = 1000;
const MAX_NEWS = 8;
/** The path that `state.choices` belongs to. */
let choicesPath = "";
/** The groups of actions that are under way. @type {Set<string>} */
const busy = new Set();
/** Drafts that the browser has refused to store. @type {Map<string, string>} */
const unsaved = new Map();
let isTicking = false;

/** @type {Map<string, {version: unknown, isLoading: boolean, isUsed: boolean, value?: unknown, error?: string}>} */
const reads = new Map();
let draw = () => {};
let isDue = false;

/** @param {() => void} drawPage */
export function drawWith(drawPage) {
  draw = drawPage;
  redraw();
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    if (choicesPath !== location.pathname) {
      choicesPath = location.pathname;
      state.choices = new Map(recall(`choices ${choicesPath}`));
    }
    for (const entry of reads.values()) entry.isUsed = false;
    draw();
    for (const [path, entry] of reads) if (!entry.isUsed) reads.delete(path);
  });
}

/** Newest first. */
export function runs() {
  const whole = [...state.cards.values()].flatMap((card) => ("error" in card ? [] : [card]));
  return whole.sort((a, b) => (a.run_id < b.run_id ? 1 : -1));
}

/** @param {string} name @param {string | number} value */
export function choose(name, value) {
  state.choices.set(name, value);
  remember(`choices ${choicesPath}`, [...state.choices]);
  redraw();
}

/** Keeps a value for this tab, across reloads, if there is room. @param {string} name @param {unknown} value */
export function remember(name, value) {
  try {
    sessionStorage.setItem(name, JSON.stringify(value));
  } catch {}
}

/** @param {string} name */
export function recall(name) {
  return JSON.parse(sessionStorage.getItem(name) ?? "null");
}

/** What the user has typed and not sent. It is the same on every view, and outlasts the tab. @param {string} name */
export function draft(name) {
  return unsaved.get(name) ?? localStorage.getItem(`draft ${name}`) ?? "";
}

/** An empty text removes the draft. @param {string} name @param {string} text */
export function keepDraft(name, text) {
  try {
    if (text) localStorage.setItem(`draft ${name}`, text);
    else localStorage.removeItem(`draft ${name}`);
    unsaved.delete(name);
  } catch {
    unsaved.set(name, text);
    state.problem = "The browser's storage is full, so a reload would lose what you have typed.";
  }
  redraw();
}

/** Removes a draft once it is sent, unless more was typed meanwhile. @param {string} name @param {string} sent */
export function dropSentDraft(name, sent) {
  if (draft(name) === sent) keepDraft(name, "");
}

/** A text field that holds the draft `name`. @param {string} name @param {string} label @param {Attributes} [attributes] */
export function draftField(name, label, attributes = {}) {
  const oninput = (/** @type {{target: HTMLTextAreaElement}} */ { target }) => keepDraft(name, target.value);
  const own = { key: name, rows: 1, placeholder: label, "aria-label": label, value: draft(name), oninput };
  return h("textarea", { ...own, ...attributes });
}

/** The time in milliseconds. A view that asks for it is drawn again each second. */
export function now() {
  if (!isTicking) {
    isTicking = true;
    setTimeout(() => {
      isTicking = false;
      redraw();
    }, TICK_MS);
  }
  return Date.now();
}

/** Tells a screen reader of a change. @param {string} text */
export function announce(text) {
  state.news = [...state.news, { text, key: (state.news.at(-1)?.key ?? 0) + 1 }].slice(-MAX_NEWS);
  redraw();
}

/**
 * Gives what was last read, and reads again once `version` differs. A card is replaced whenever its run changes.
 * @template {keyof Reads} Name
 * @param {Card} card @param {Name} name @param {Record<string, string>} [query] @param {unknown} [version]
 * @returns {{value?: Reads[Name], error?: string}}
 */
export function read(card, name, query = {}, version = card) {
  return readPath(`/run/${card.run_id}/api/${name}?${new URLSearchParams(query)}`, version);
}

/** @template T @param {string} path @param {unknown} version @returns {{value?: T, error?: string}} */
export function readPath(path, version) {
  const entry = reads.get(path) ?? { version: null, isLoading: false, isUsed: true };
  reads.set(path, entry);
  entry.isUsed = true;
  if (state.link !== "live") entry.version = null;
  else if (entry.version !== version && !entry.isLoading) {
    Object.assign(entry, { version, isLoading: true });
    const began = performance.now();
    json(path)
      .then((value) => ({ value, error: undefined }))
      .catch((error) => ({ error: reason(error) }))
      .then(async (result) => {
        Object.assign(entry, result);
        redraw();
        // Resting as long as it took keeps the server from reading a busy run without a pause.
        await new Promise((resolve) => setTimeout(resolve, performance.now() - began));
        entry.isLoading = false;
        redraw();
      });
  }
  return /** @type {{value?: T, error?: string}} */ (entry);
}

/** @template T @param {{value?: T, error?: string}} result @param {(value: T) => View} view @returns {View} */
export function whenRead({ value, error }, view) {
  if (error) return h("p.note.bad", {}, error);
  return value === undefined ? h("p.quiet.loading", {}, "Loading…") : view(value);
}

/** @param {Card} card @param {string} route @param {object} body */
export function post(card, route, body) {
  return json(`/run/${card.run_id}/api/${route}`, body);
}

/** @typedef {{group?: string, done?: string, class?: string, disabled?: boolean}} ButtonOptions */

/**
 * A button that does something slow, and shows why if that fails. Those of one `group` are off while one of them is
 * under way. `done` is what a screen reader is told afterwards.
 * @param {string} label @param {() => Promise<unknown>} act @param {ButtonOptions} [options]
 */
export function button(label, act, { group = label, done = `${label}: done`, ...attributes } = {}) {
  const onclick = async (/** @type {MouseEvent} */ event) => {
    // The second click of a double click could land on the next question.
    if (event.detail > 1 || busy.has(group)) return;
    state.problem = "";
    busy.add(group);
    redraw();
    try {
      await act();
      if (done) announce(done);
    } catch (error) {
      state.problem = reason(error);
    }
    busy.delete(group);
    redraw();
  };
  const disabled = attributes.disabled || state.link !== "live";
  // Unlike `disabled`, this leaves the focus where it is.
  const waiting = { "aria-disabled": busy.has(group) && "true" };
  return h("button", { ...attributes, ...waiting, key: label, type: "button", disabled, onclick }, label);
}

/**
 * A button that posts to one of a run's routes.
 * @param {string} label @param {Card} card @param {string} route @param {object} body @param {ButtonOptions} [options]
 */
export function action(label, card, route, body, { group = route, ...options } = {}) {
  return button(label, () => post(card, route, body), { ...options, group: `${card.run_id} ${group}` });
}

/** The first of many, with a button for more. @template T @param {string} name @param {T[]} all @param {number} step */
export function some(name, all, step) {
  const count = Number(state.choices.get(name) ?? step);
  const label = `Show more (${(all.length - count).toLocaleString()} left)`;
  const more = all.length > count && h("button.more", { onclick: () => choose(name, count * 4) }, label);
  return { shown: all.slice(0, count), more };
}

/**
 * `body` is built only while it is open.
 * @param {string} name @param {View} summary @param {() => View} body @param {boolean} [isOpenAtFirst]
 */
export function fold(name, summary, body, isOpenAtFirst = false) {
  const open = Boolean(state.choices.get(name) ?? isOpenAtFirst);
  const onclick = (/** @type {Event} */ event) => {
    event.preventDefault();
    choose(name, Number(!open));
  };
  return h("details", { key: name, open }, h("summary", { onclick }, summary), open && h("div.folded", {}, body()));
}

/** @param {string} name */
export function parameter(name) {
  return new URLSearchParams(location.search).get(name);
}

/** @param {Card} card @param {Record<string, string>} [query] */
export function address(card, query) {
  return `/run/${card.run_id}/${query ? `?${new URLSearchParams(query)}` : ""}`;
}

/** On its task's page, if it is one task's. @param {Card} card @param {OpenQuestion} question */
export function questionAddress(card, { id, tasks }) {
  return `${address(card)}${tasks.length === 1 ? `task/${tasks[0]}` : ""}?question=${id}`;
}

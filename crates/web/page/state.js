// What the page knows. Whatever changes it calls `redraw`.

import { json, reason } from "./api.js";
import { h } from "./dom.js";

export const state = {
  /** @type {"connecting" | "live" | "lost" | "signed-out"} */
  link: "connecting",
  /** False for a run's own server, which cannot resume or undo. */
  lasts: true,
  /** @type {Map<string, Card | DamagedCard>} */
  cards: new Map(),
  /** False while older runs are still being read. */
  isListed: false,
  /** Why the last action failed. */
  problem: "",
  /** What the user has unfolded, typed or set going, until they leave the run. @type {Map<string, string | number>} */
  choices: new Map(),
};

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
  redraw();
}

/**
 * Gives what was last read, and reads again once `version` differs. A card is replaced whenever its run changes.
 * @template {keyof Reads} Name
 * @param {Card} card @param {Name} name @param {Record<string, string>} [query] @param {unknown} [version]
 * @returns {{value?: Reads[Name], error?: string}}
 */
export function read(card, name, query = {}, version = card) {
  const path = `/run/${card.run_id}/api/${name}?${new URLSearchParams(query)}`;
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
  return /** @type {{value?: Reads[Name], error?: string}} */ (entry);
}

/** @template T @param {{value?: T, error?: string}} result @param {(value: T) => View} view @returns {View} */
export function whenRead({ value, error }, view) {
  if (error) return h("p.note.bad", {}, error);
  return value === undefined ? h("p.quiet.loading", {}, "Loading…") : view(value);
}

/**
 * A button that posts to one of a run's routes. Those of one `group` are off while one of them is under way.
 * @param {string} label @param {Card} card @param {string} route @param {object} body
 * @param {{group?: string, class?: string, disabled?: boolean}} [options]
 */
export function action(label, card, route, body, { group = route, ...attributes } = {}) {
  const busy = `busy ${card.run_id} ${group}`;
  const onclick = async (/** @type {MouseEvent} */ event) => {
    // The second click of a double click could land on the next question.
    if (event.detail > 1) return;
    state.problem = "";
    choose(busy, 1);
    await json(`/run/${card.run_id}/api/${route}`, body).catch((error) => {
      state.problem = reason(error);
    });
    choose(busy, 0);
  };
  const disabled = attributes.disabled || state.link !== "live" || Boolean(state.choices.get(busy));
  return h("button", { ...attributes, key: label, disabled, onclick }, label);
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

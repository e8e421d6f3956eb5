// Going from view to view with no reload. Back and a reload return to where the view was scrolled.

import { closeConfirm } from "./confirm.js";
import { focusOn } from "./focus.js";
import { recall, remember } from "./state.js";

/** How far the page and its panes are scrolled. A pane goes by its classes. @typedef {Record<string, number>} Offsets */

const PAGE = "";
/** Those of the view that is shown. @type {Offsets} */
let offsets = {};
/** A view fills as its parts load, so it is scrolled again after each draw, until it is there or the user acts. */
let isRestoring = false;
let [target, isRevealed] = ["", false];
let [shown, drawnPath] = [here(), location.pathname];

function here() {
  return location.pathname + location.search;
}

function save() {
  remember(`scroll ${shown}`, offsets);
}

function restore() {
  shown = here();
  offsets = { [PAGE]: 0, ...recall(`scroll ${shown}`) };
  isRestoring = true;
}

/** @param {string} address */
export function go(address) {
  const [path, isReload] = [location.pathname, new URL(address, location.href).href === location.href];
  save();
  if (!isReload) history.pushState(null, "", address);
  [shown, isRestoring, isRevealed] = [here(), false, false];
  offsets = { ...(path === location.pathname && offsets) };
  if (path !== location.pathname) scrollTo(0, 0);
  closeConfirm();
}

/** Once it is drawn, scrolls to the element that the address names, and focuses it. @param {string} selector */
export function reveal(selector) {
  target = selector;
}

export function afterDraw() {
  if (drawnPath !== location.pathname) focusOn(document.querySelector("main"));
  drawnPath = location.pathname;
  const element = target && !isRevealed && document.querySelector(target);
  target = "";
  if (element) {
    isRevealed = true;
    focusOn(element);
    if (!isRestoring) element.scrollIntoView({ block: element.clientHeight > innerHeight / 2 ? "start" : "nearest" });
  }
  if (!isRestoring) return;
  const arrived = Object.entries(offsets).map(([name, top]) => {
    const pane = name === PAGE ? document.documentElement : document.getElementsByClassName(name)[0];
    pane?.scrollTo({ top });
    return pane && Math.abs(pane.scrollTop - top) < 1;
  });
  isRestoring = !arrived.every(Boolean);
}

/** @param {Event} event */
function noteScroll({ target }) {
  if (isRestoring) return;
  if (!(target instanceof HTMLElement)) offsets[PAGE] = scrollY;
  else if (document.getElementsByClassName(target.className).length === 1) offsets[target.className] = target.scrollTop;
}

/** @param {MouseEvent} event */
function followLink(event) {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  if (!link || link.origin !== location.origin || link.target || event.defaultPrevented) return;
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.href);
}

export function startNavigation() {
  history.scrollRestoration = "manual";
  const [load] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  if (load?.type !== "navigate") restore();
  addEventListener("click", followLink);
  addEventListener("scroll", noteScroll, { capture: true, passive: true });
  addEventListener("pagehide", save);
  addEventListener("popstate", () => {
    save();
    restore();
    closeConfirm();
  });
  const leaveAlone = () => {
    isRestoring = false;
  };
  for (const name of ["wheel", "pointerdown", "keydown"]) addEventListener(name, leaveAlone, { passive: true });
}

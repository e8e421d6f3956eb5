// The frame around every view, and going from one to another.

import { confirmDialog } from "./confirm.js";
import { devicesPage, restartNote, signInPage, useLink } from "./devices.js";
import { h, render } from "./dom.js";
import { follow } from "./feed.js";
import { keepingFocus } from "./focus.js";
import { home, isStalled } from "./home.js";
import { waiting } from "./inbox.js";
import { afterDraw, startNavigation } from "./navigation.js";
import { runPage } from "./run.js";
import { runList } from "./runs.js";
import { drawWith, redraw, runs, state } from "./state.js";
import { saveStorage } from "./storage.js";
import { taskPage } from "./task.js";
import { undoDialog } from "./undo.js";
import { prose } from "./words.js";

const darkSystem = matchMedia("(prefers-color-scheme: dark)");

function draw() {
  const [all, id] = [runs(), location.pathname.split("/")[2]];
  const [count, card] = [waiting(all).length + all.filter(isStalled).length, all.find(({ run_id }) => run_id === id)];
  document.title = `${count ? `(${count}) ` : ""}${card ? `${card.name} · ` : ""}hobble`;
  const lost = state.lasts
    ? "hobble cannot be reached, so this is out of date. Start `hobble serve` to go on."
    : "The run's process has ended, and its server with it. Start `hobble serve` to go on here.";
  const dismiss = () => {
    state.problem = "";
    redraw();
  };
  render(document.getElementById("app") ?? document.body, [
    header(count),
    h(
      "main",
      { key: location.pathname },
      state.link === "lost" && h("p.note.warn", { role: "status" }, prose(lost)),
      state.link === "moved" && restartNote(),
      content(all, id, card),
    ),
    state.problem &&
      h("div.toast", { role: "alert" }, h("p", {}, prose(state.problem)), h("button", { onclick: dismiss }, "Dismiss")),
    state.link !== "signed-out" && [undoDialog(), confirmDialog()],
    h(
      "div.unseen",
      { "aria-live": "polite" },
      state.news.map(({ key, text }) => h("p", { key }, text)),
    ),
  ]);
}

/** @param {Card[]} all @param {string | undefined} id @param {Card | undefined} card */
function content(all, id, card) {
  if (state.link === "signed-out") return signInPage();
  if (location.pathname === "/devices") return devicesPage();
  const task = location.pathname.split("/")[4];
  if (card) return task ? taskPage(card, task) : runPage(card);
  if (!state.isListed && (id || all.length === 0)) return state.link !== "lost" && h("p.quiet.loading", {}, "Loading…");
  if (!id) return location.pathname === "/runs" ? runList(all) : home(all);
  const damaged = state.cards.get(id);
  const why = damaged && "error" in damaged ? damaged.error : "There is no such run.";
  return h(
    "section.empty",
    {},
    h("h1", {}, "Not found"),
    h("p", {}, prose(why)),
    h("a", { href: "/runs" }, "All runs"),
  );
}

/** @param {number} count */
function header(count) {
  const mayAsk = state.link === "live" && globalThis.Notification?.permission === "default";
  const badge = count > 0 && h("span.badge.waiting", {}, String(count), h("span.unseen", {}, " waiting for you"));
  const place = (/** @type {string} */ href, /** @type {View[]} */ ...label) =>
    h("a", { href, "aria-current": location.pathname === href && "page" }, label);
  return h(
    "header.top",
    {},
    h("a.brand", { href: "/" }, h("img", { src: "/assets/icon.svg", alt: "" }), h("span", {}, "hobble")),
    state.link !== "signed-out" &&
      h(
        "nav",
        { "aria-label": "Main" },
        place("/", "Inbox", badge),
        place("/runs", "Runs"),
        place("/devices", "Devices"),
      ),
    h("span.gap"),
    mayAsk && h("button.plain.notify", { onclick: () => Notification.requestPermission().then(redraw) }, "Notify me"),
    h("button.plain", { onclick: switchTheme }, isDark() ? "Light" : "Dark"),
  );
}

function isDark() {
  const chosen = document.documentElement.dataset.theme;
  return chosen ? chosen === "dark" : darkSystem.matches;
}

function switchTheme() {
  localStorage.theme = document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  redraw();
}

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
darkSystem.addEventListener("change", redraw);
startNavigation();
// Another tab has changed a draft.
addEventListener("storage", redraw);
// A new link, pasted over the same page.
addEventListener("hashchange", () => location.reload());
drawWith(() => {
  keepingFocus(draw);
  afterDraw();
  if (state.link === "live") saveStorage();
});

await useLink();
follow();

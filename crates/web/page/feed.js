// Keeps the cards current. A browser allows six connections to a server, so one tab reads the stream for all.

import { connect, isPublic, Refused, request } from "./api.js";
import { go } from "./navigation.js";
import { announce, questionAddress, redraw, state } from "./state.js";
import { gist } from "./words.js";

/** @typedef {{link: typeof state.link, isFirst?: boolean, isListed?: boolean, cards?: (Card | DamagedCard)[], removed?: string[]}} News */

const RETRY_MS = 1000;
const tabs = new BroadcastChannel("hobble-1");
let isReader = false;
let wake = () => {};
let heard = Promise.resolve();

export function follow() {
  tabs.onmessage = (/** @type {MessageEvent<News | "hello">} */ { data }) => {
    if (data !== "hello") heard = heard.then(() => (isReader ? undefined : hear(data)));
    else if (isReader && state.link !== "live") wake();
    else if (isReader)
      tabs.postMessage({ link: "live", isFirst: true, isListed: state.isListed, cards: [...state.cards.values()] });
  };
  tabs.postMessage("hello");
  // A hidden tab's timers may run only once a minute.
  addEventListener("focus", () => state.link !== "live" && (isReader ? wake() : tabs.postMessage("hello")));
  // A phone freezes the tabs that it does not show, with their locks. Over HTTP/2, each can read for itself.
  if (isPublic) readForever();
  else navigator.locks.request("hobble-feed", readForever);
}

/** @param {News} news */
async function hear(news) {
  if (news.link === "live" && !news.isFirst && state.link !== "live") return;
  try {
    if (news.isFirst && state.link !== "live") state.lasts = (await connect()).lasts;
    apply(news);
  } catch (error) {
    apply(failure(error));
  }
}

/** @param {unknown} error @returns {News} */
function failure(error) {
  const status = error instanceof Refused && error.status;
  return { link: status === 401 ? "signed-out" : status === 410 ? "moved" : "lost" };
}

async function readForever() {
  isReader = true;
  for (;;) {
    // A sign-out ends the stream, so the server is asked at once why it has ended.
    const end = await readStream()
      .then(connect)
      .then(() => failure(null), failure);
    tell(end);
    // Signed out, there is nothing to try until another tab signs in and says hello.
    await new Promise((resolve) => {
      wake = () => resolve(null);
      if (end.link === "lost") setTimeout(resolve, RETRY_MS);
    });
  }
}

async function readStream() {
  state.lasts = (await connect()).lasts;
  const reader = (await request("/api/cards/events")).body?.pipeThrough(new TextDecoderStream()).getReader();
  let [rest, wasListed] = ["", false];
  /** @type {Required<News>} */
  let news = { link: "live", isFirst: true, isListed: false, cards: [], removed: [] };
  for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
    const events = (rest + chunk.value).split("\n\n");
    rest = events.pop() ?? "";
    for (const event of events) {
      const [, name, data = "{}"] = /^event: (\w+)\ndata: (.*)$/s.exec(event) ?? [];
      if (name === "card") news.cards.push(JSON.parse(data));
      if (name === "card_removed") news.removed.push(JSON.parse(data).run_id);
      news.isListed ||= name === "cards_ready";
    }
    // An empty page fills as the runs are read. One that has cards keeps them until it has all again.
    if (news.isFirst && !news.isListed && state.cards.size > 0) continue;
    if (wasListed) news.cards.forEach(notify);
    tell(news);
    wasListed = news.isListed;
    news = { link: "live", isFirst: false, isListed: wasListed, cards: [], removed: [] };
  }
}

/** @param {News} news */
function tell(news) {
  tabs.postMessage(news);
  apply(news);
}

/** @param {News} news */
function apply({ link, isFirst, isListed = state.isListed, cards = [], removed = [] }) {
  if (link === state.link && link !== "live") return;
  if (state.isListed && !isFirst) cards.forEach(announceChange);
  Object.assign(state, { link, isListed });
  if (isFirst || link === "signed-out") state.cards.clear();
  if (link === "signed-out") state.news = [];
  for (const card of cards) state.cards.set(card.run_id, card);
  for (const id of removed) state.cards.delete(id);
  redraw();
}

/** The questions that the page has not had yet. @param {Card} card */
function newQuestions(card) {
  const earlier = state.cards.get(card.run_id);
  const known = earlier && "questions" in earlier ? earlier.questions.map(({ id }) => id) : [];
  return card.questions.filter(({ id }) => !known.includes(id));
}

/** @param {Card | DamagedCard} card */
function announceChange(card) {
  if ("error" in card) return;
  const [earlier, question] = [state.cards.get(card.run_id), newQuestions(card)[0]];
  const hasEnded = earlier && "status" in earlier && earlier.status === "running" && card.status !== "running";
  if (question) announce(`${card.name} waits for you: ${gist(question).split("\n")[0]}`);
  else if (hasEnded && !card.is_step && card.questions.length === 0) announce(`${card.name}: ${card.status}`);
}

/** @param {Card | DamagedCard} card */
function notify(card) {
  if ("error" in card || globalThis.Notification?.permission !== "granted" || document.hasFocus()) return;
  for (const question of newQuestions(card)) {
    new Notification(`${card.name} waits for you`, { body: gist(question) }).onclick = () => {
      window.focus();
      go(questionAddress(card, question));
    };
  }
}

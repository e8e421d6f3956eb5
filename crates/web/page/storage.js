// Carries `localStorage` over to the next server process, which has another origin: see `src/storage.rs`.

import { isPublic, json } from "./api.js";

/** What the server is known to have. @type {Map<string, string | null>} */
const saved = new Map(Object.entries(localStorage));
let saving = Promise.resolve();
let isDue = false;

/** For a browser that has just signed in. */
export async function restoreStorage() {
  if (isPublic) return;
  for (const { name, text } of await json("/api/storage")) {
    localStorage.setItem(name, text);
    saved.set(name, text);
    if (name === "theme") document.documentElement.dataset.theme = text;
  }
}

/** Sends what has changed, in order. What fails is tried again at the next call. */
export function saveStorage() {
  if (isPublic || isDue) return saving;
  isDue = true;
  saving = saving.then(async () => {
    isDue = false;
    for (const name of new Set([...saved.keys(), ...Object.keys(localStorage)])) {
      const text = localStorage.getItem(name);
      if (text === saved.get(name)) continue;
      try {
        await json("/api/storage/save", { name, text });
        saved.set(name, text);
      } catch {}
    }
  });
  return saving;
}

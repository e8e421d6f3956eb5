// Signing in by a link, and the list of the browsers that are signed in.

import { isPublic, json, reason, signIn } from "./api.js";
import { confirm } from "./confirm.js";
import { h } from "./dom.js";
import { redraw, state, whenRead } from "./state.js";
import { restoreStorage } from "./storage.js";
import { clock, facts, prose } from "./words.js";

/** @typedef {{id: string, browser: string, origin: string, signed_in: string, last_used: string}} Device */

let linkProblem = "";
let isWantedKept = false;
/** @type {{value?: {devices: Device[], own: string}, error?: string}} */
let listed = {};
let isLoading = false;
let loadedAt = 0;

/** Signs in with the code in the address, if there is one. */
export async function useLink() {
  const code = new URLSearchParams(location.hash.slice(1)).get("sign-in");
  if (!code) return;
  // A QR code opens a new tab, which goes on to where a notification's link had led.
  const wanted = location.pathname === "/" && localStorage.getItem("wanted");
  localStorage.removeItem("wanted");
  history.replaceState(null, "", wanted || location.pathname + location.search);
  try {
    if (await signIn(code)) await restoreStorage();
  } catch (error) {
    // A spent link is no problem in a browser that is signed in already.
    linkProblem = reason(error);
  }
}

export function signInPage() {
  if (!isWantedKept && location.pathname.startsWith("/run/")) {
    isWantedKept = true;
    localStorage.setItem("wanted", location.pathname + location.search);
  }
  const how = isPublic ? "scan the QR code that it shows" : "open the link that it prints";
  const text = linkProblem || `Run \`hobble serve\` in a terminal, and ${how}.`;
  return h("section.empty", {}, h("h1", {}, "Sign in"), h("p", {}, prose(text)));
}

/** The page stays as it was, since what was typed while hobble was away is only here. */
export function restartNote() {
  const reload = h("button", { onclick: () => location.reload() }, "Go there");
  const text = "hobble has restarted at a new address, so this is out of date. Copy first what you have typed since.";
  return h("div.note.warn.buttons", { role: "status" }, h("span", {}, text), reload);
}

async function load() {
  isLoading = true;
  listed = await json("/api/devices").then(
    (value) => ({ value }),
    (error) => ({ error: reason(error) }),
  );
  [isLoading, loadedAt] = [false, Date.now()];
  redraw();
}

export function devicesPage() {
  // A draw soon after a load is that load's own.
  if (state.link === "live" && !isLoading && Date.now() - loadedAt > 1000) load();
  const more = "To add one, run `hobble serve` in a terminal. `hobble serve --sign-out` ends every sign-in.";
  return h(
    "section.devices",
    {},
    h("h1", {}, "Devices"),
    whenRead(listed, ({ devices, own }) =>
      h(
        "ul.list",
        {},
        devices.map((device) => row(device, device.id === own)),
      ),
    ),
    h("p.quiet", {}, prose(more)),
  );
}

/** @param {Device} device @param {boolean} isOwn */
function row({ id, browser, origin, signed_in, last_used }, isOwn) {
  const onclick = () =>
    confirm({
      title: `Sign out ${isOwn ? "this device" : browser}?`,
      body: () => h("p", {}, prose("Its open pages end at once. It needs a new link from `hobble serve` to sign in.")),
      label: "Sign out",
      isDangerous: true,
      act: () => json("/api/devices/sign-out", { id }).then(load),
    });
  const place = origin.startsWith("https:") ? new URL(origin).host : "hobble's machine";
  return h(
    "li",
    { key: id },
    h(
      "div",
      {},
      h("div.heading", {}, h("strong", {}, browser), isOwn && h("span.badge.running", {}, "this device")),
      facts(h("code", {}, id), place, ["signed in ", clock(signed_in)], ["last used ", clock(last_used)]),
    ),
    h("button", { onclick, "aria-label": `Sign out ${browser}, ${id}` }, "Sign out"),
  );
}

// Tool calls, each with its verdict.

import { h } from "./dom.js";
import { choose, fold, read, state, whenRead } from "./state.js";
import { ANSWERS, block, clock, counted, printed, prose } from "./words.js";

/** @param {Card} card @param {string | null} node @param {unknown} [version] */
export function callList(card, node, version) {
  const last = Number(state.choices.get(`calls ${node}`) ?? 100);
  const result = read(card, "calls", { last: String(last), ...(node && { node }) }, version);
  return whenRead(result, ({ earlier, calls }) => {
    const onclick = () => choose(`calls ${node}`, last * 4);
    return h(
      "div.calls",
      {},
      earlier > 0 && h("button.more", { onclick }, `Show more (${counted(earlier, "earlier call")})`),
      calls.length === 0 && h("p.quiet", {}, "No calls."),
      calls.map((call) => fold(`call ${call.call}`, summary(card, call, node === null), () => details(call))),
    );
  });
}

/** @param {Card} card @param {Call} call @returns {[Status, string]} */
function verdict(card, { state: stage, outcome, answer }) {
  if (stage === "refused") return ["failed", outcome === "deny" ? "denied" : "refused"];
  if (stage === "not-run") return card.status === "running" ? ["waiting", "waiting"] : ["skipped", "not run"];
  if (stage === "started") return card.status === "running" ? ["running", "running"] : ["skipped", "cut short"];
  return answer ? ["passed", "granted"] : ["skipped", outcome === "snapshot" ? "snapshot" : "allowed"];
}

/** @param {Card} card @param {Call} call @param {boolean} withNode */
function summary(card, call, withNode) {
  const [tone, word] = verdict(card, call);
  return [
    h("span.badge", { class: tone }, word),
    withNode && call.node && h("span.quiet", {}, call.node),
    h("strong", {}, call.origin === "check" ? "Check" : call.tool),
    h("code.line", {}, call.action.replace(`${card.project}/`, "").slice(0, 300)),
    call.hosts.length > 0 && h("span.quiet", {}, counted(call.hosts.length, "host")),
    call.refused_hosts.length > 0 && h("span.fault", {}, `${counted(call.refused_hosts.length, "host")} refused`),
    Boolean(call.exit) && h("span.fault", {}, `exit ${call.exit}`),
  ];
}

/** @param {Call} call */
function details(call) {
  /** @type {[string, View][]} */
  const rows = [
    ["At", clock(call.time)],
    ["Verdict", [prose(call.reason), " ", h("code", {}, call.rule)]],
    ["Answer", call.answer && ANSWERS[call.answer]],
    ["Granted", call.granted.join(", ")],
    ["Asked", call.asked.map(([about, answer]) => `${about}: ${ANSWERS[answer]}`).join(", ")],
    ["Hosts", call.hosts.join(", ")],
    ["Refused", call.refused_hosts.join(", ")],
  ];
  const list = rows.map(([label, value]) => value && [h("dt", {}, label), h("dd", {}, value)]);
  return [block(call.action), h("dl", {}, list), call.output && printed(call.output)];
}

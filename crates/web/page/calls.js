// Tool calls, each with its verdict, and the filters that find them. The address holds the filters.

import { h } from "./dom.js";
import { choose, fold, parameter, read, redraw, state, whenRead } from "./state.js";
import { ANSWERS, block, clock, counted, printed, prose, secondsSince, spaced, ticking } from "./words.js";

/** A node with no more calls than this has no filters. */
const FEW_CALLS = 10;

/** What was last shown, which stays while the next filter's calls are read. @type {{of: string, value?: Calls}} */
let shown = { of: "" };

/** @param {Card} card @param {NodeRow | null} node @param {unknown} [version] */
export function callList(card, node, version) {
  const of = `calls ${card.run_id} ${node?.id}`;
  const last = Number(state.choices.get(of) ?? 100);
  const [only, text] = [parameter("only") ?? "", parameter("text") ?? ""];
  const query = { last: String(last), only, text, ...(node && { node: node.id }) };
  const { value, error } = read(card, "calls", query, version);
  if (value || shown.of !== of) shown = { of, value };
  const isFiltered = Boolean(only || text);
  const list = whenRead({ value: shown.value, error }, ({ earlier, calls }) => [
    earlier > 0 &&
      h("button.more", { onclick: () => choose(of, last * 4) }, `Show more (${counted(earlier, "earlier call")})`),
    calls.length === 0 && h("p.quiet", {}, isFiltered ? "No call fits these filters." : "No calls."),
    calls.map(([call, result]) => {
      const isTheError = card.kind === "command" && card.status === "failed" && call === calls.at(-1)?.[0];
      return fold(`call ${call.call}`, summary(card, call, result, !node), () => details(call, result), isTheError);
    }),
  ]);
  const hasFilters = !node || node.calls > FEW_CALLS || isFiltered;
  return h("div.calls", {}, hasFilters && filters(only, text, shown.value?.counts), list);
}

/** @param {string} only @param {string} text @param {Calls["counts"]} [counts] */
function filters(only, text, counts) {
  const link = (/** @type {string} */ label) => {
    const name = label.toLowerCase();
    const own = name === "all" ? "" : name;
    const attributes = { href: withParameter("only", own), "aria-current": own === only && "true" };
    return h("a", attributes, label, " ", h("span.quiet", {}, counts?.[name]?.toLocaleString()));
  };
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => {
    history.replaceState(null, "", withParameter("text", target.value));
    redraw();
  };
  const label = "Find in commands, output and hosts";
  return h(
    "div.call-filters",
    { role: "search", "aria-label": "Calls" },
    ["All", "Refused", "Failed"].map(link),
    h("input", { type: "search", placeholder: label, "aria-label": label, value: text, oninput }),
  );
}

/** This address with one parameter changed, or removed if `value` is empty. @param {string} name @param {string} value */
function withParameter(name, value) {
  const url = new URL(location.href);
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  return url.pathname + url.search;
}

/** @param {Call} call @param {CallResult} result @returns {[Status, string]} */
function verdict({ outcome, answer }, result) {
  if (result === "refused") return ["failed", outcome === "deny" ? "denied" : "refused"];
  if (result === "waiting" || result === "running") return [result, result];
  if (result === "not-run" || result === "cut-short") return ["stopped", spaced(result)];
  return answer ? ["passed", "granted"] : ["skipped", outcome === "snapshot" ? "snapshot" : "allowed"];
}

/** @param {Card} card @param {Call} call @param {CallResult} result @param {boolean} withNode */
function summary(card, call, result, withNode) {
  const [tone, word] = verdict(call, result);
  return [
    h("span.badge", { class: tone }, word),
    withNode && call.node && h("span.quiet.of-node", {}, call.node),
    h("strong", {}, call.origin === "check" ? "Check" : call.tool),
    h("code.line", {}, call.action.replace(`${card.project}/`, "").slice(0, 300)),
    call.hosts.length > 0 && h("span.quiet", {}, counted(call.hosts.length, "host")),
    call.refused_hosts.length > 0 && h("span.fault", {}, `${counted(call.refused_hosts.length, "host")} refused`),
    result === "failed" && h("span.fault", {}, `exit ${call.exit}`),
    result === "running" && h("span.figure", {}, ticking(secondsSince(Date.parse(call.time)))),
  ];
}

/** @param {Call} call @param {CallResult} result */
function details(call, result) {
  /** @type {[string, View][]} */
  const rows = [
    ["At", clock(call.time)],
    ["Verdict", prose(call.reason)],
    ["Rule", call.rule !== "none" && h("code", {}, call.rule)],
    ["Answer", call.answer && ANSWERS[call.answer]],
    ["Granted", call.granted.join(", ")],
    ["Asked", call.asked.map(([about, answer]) => `${about}: ${ANSWERS[answer]}`).join(", ")],
    ["Hosts", call.hosts.join(", ")],
    ["Refused", call.refused_hosts.join(", ")],
    ["Output", !call.output && call.tool === "Bash" && missingOutput(call, result)],
  ];
  const list = rows.map(([label, value]) => value && [h("dt", {}, label), h("dd", {}, value)]);
  return [call.action && block(call.action), call.output && printed(call.output), h("dl", {}, list)];
}

/** @param {Call} call @param {CallResult} result */
function missingOutput({ granted }, result) {
  if (result === "running") return "It is recorded when the command ends.";
  if (result === "waiting" || result === "not-run" || result === "refused") return null;
  const why = granted.length > 0 ? " hobble keeps none of a command that was given a secret or a login." : "";
  return `None is on record.${why}`;
}

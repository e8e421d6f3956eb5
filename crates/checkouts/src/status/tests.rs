use hobble_journal::{Choices, Record};
use hobble_policy::RunOptions;
use serde_json::{Value, json};

use super::*;

/// A failed run of `graph`. Each step is `NODE OUTCOME`, then `WORKTREE START COMMIT` if the node worked in one.
fn run(graph: &str, steps: &str) -> Run {
    let ids = BTreeSet::from_iter(graph.split("{id: ").skip(1).filter_map(|rest| rest.split(',').next()));
    let task = json!({
        "kind": "graph", "name": "", "file": "g", "is_on_disk": false, "text": graph, "fragments": {},
        "is_masked": false, "inputs": {}, "masked_inputs": [], "choices": Choices::default(),
        "terms": RunOptions::default(), "nodes": Vec::from_iter(ids.iter().map(|id| json!({"id": id}))),
    });
    let mut events =
        vec![json!({"event": "run_started", "hobble": "", "directory": "/", "workspaces": [], "task": task})];
    for (question, step) in (1..).zip(steps.split(", ")) {
        let words = Vec::from_iter(step.split(' '));
        let (node, outcome) = (words[0], words[1]);
        if let [name, start, commit] = words[2..] {
            let at = |commit| {
                json!({
                    "event": "worktree", "name": name, "repository": "/", "base": start, "head": commit,
                    "commit": commit, "changed": 1, "files": [], "is_set_up": true,
                })
            };
            let started = json!({"event": "node_started", "node": node, "runtime": "shell", "prompt": ""});
            events.extend([started, at(start), at(commit)]);
        } else {
            let asked = json!({"kind": "gate", "text": "", "shown": [], "checks": []});
            let answer = if outcome == "passed" { "yes" } else { "no" };
            events
                .push(json!({"event": "question_asked", "question": question, "node": node, "asked": asked}));
            events.push(
                json!({"event": "question_closed", "question": question, "answer": answer, "comment": ""}),
            );
        }
        events.push(json!({"event": "node_finished", "node": node, "detail": "", "next": {"is": outcome}}));
    }
    events.push(json!({"event": "run_finished", "passed": false}));
    let record =
        |event: Value| Record { time: jiff::Timestamp::MIN, event: serde_json::from_value(event).unwrap() };
    let id = tempfile::tempdir().map(|folder| {
        hobble_journal::Journal::create(&hobble_journal::Runs::in_folder(folder.path())).unwrap().id().clone()
    });
    Run::fold(id.unwrap(), events.into_iter().map(record).collect(), false).unwrap()
}

/// `more` follows the nodes `a` and `b`, each in a worktree of its name.
#[track_caller]
fn check(more: &str, steps: &str, expected: &str) {
    let graph = format!("nodes:\n- {{id: a, worktree: a, run: x}}\n- {{id: b, worktree: b, run: x}}\n{more}");
    let run = run(&graph, steps);
    let statuses = WorkStatuses::of(&run);
    let word = |name: &String| match statuses.get(name) {
        WorkStatus::Passed => format!("{name} passed"),
        WorkStatus::Unfinished => format!("{name} unfinished"),
        WorkStatus::Rejected { gate } => format!("{name} rejected at {gate}"),
    };
    assert_eq!(Vec::from_iter(run.worktrees.keys().map(word)).join(", "), expected);
}

const GATES: &str = "- {id: ga, type: gate, depends_on: [a]}\n- {id: gb, type: gate, depends_on: [b]}\n";
const BOTH: &str = "a passed a 0 A, b passed b 0 B";

#[test]
fn a_failure_holds_back_only_its_own_worktree() {
    check("", "a passed a 0 A, b failed b 0 B", "a passed, b unfinished");
}

#[test]
fn work_is_unfinished_while_a_node_of_its_worktree_has_not_run() {
    check(
        "- {id: c, worktree: a, depends_on: [b], run: x}",
        "a passed a 0 A, b failed b 0 B",
        "a unfinished, b unfinished",
    );
}

#[test]
fn work_is_unfinished_until_its_gate_approves() {
    check(GATES, &format!("{BOTH}, ga passed"), "a passed, b unfinished");
}

#[test]
fn a_check_in_a_copy_counts_for_the_original() {
    let more = "- {id: c, worktree: c, depends_on: [a], run: x}\nworktrees: {c: {from: a, throwaway: true}}";
    check(more, &format!("{BOTH}, c failed c A A"), "a unfinished, b passed, c unfinished");
}

#[test]
fn a_failed_test_of_a_merge_holds_back_its_parts() {
    let more = "- {id: c, worktree: c, depends_on: [a, b], merge: [a, b]}
- {id: d, worktree: c, depends_on: [c], run: x}";
    let steps = format!("{BOTH}, c passed c 0 C, d failed c C C");
    check(more, &steps, "a unfinished, b unfinished, c unfinished");
}

#[test]
fn a_failure_holds_back_the_work_that_its_worktree_started_from() {
    let more = "- {id: c, worktree: c, depends_on: [a], run: x}\nworktrees: {c: {from: a}}";
    check(more, &format!("{BOTH}, c failed c A C"), "a unfinished, b passed, c unfinished");
}

#[test]
fn a_judge_counts_for_the_work_that_it_sends_back() {
    let more = "- {id: c, worktree: b, depends_on: [a], run: x, feedback: {rerun: a, max: 1}}";
    check(more, &format!("{BOTH}, c failed b B B"), "a unfinished, b unfinished");
}

#[test]
fn a_rejection_follows_the_work_into_a_worktree_that_starts_from_it() {
    let more =
        format!("{GATES}- {{id: c, worktree: c, depends_on: [b], run: x}}\nworktrees: {{c: {{from: b}}}}");
    let steps = format!("{BOTH}, c passed c B C, ga passed, gb rejected");
    check(&more, &steps, "a passed, b rejected at gb, c rejected at gb");
}

#[test]
fn a_rejection_follows_the_work_through_a_merge() {
    let more = format!("{GATES}- {{id: c, worktree: c, depends_on: [a, b], merge: [a, b]}}");
    let steps = format!("{BOTH}, c passed c 0 C, ga passed, gb rejected");
    check(&more, &steps, "a passed, b rejected at gb, c rejected at gb");
}

#[test]
fn approved_work_stands_when_what_was_built_on_it_is_rejected() {
    let more = "- {id: ga, type: gate, depends_on: [a]}\n- {id: c, worktree: c, depends_on: [a], run: x}
- {id: gc, type: gate, depends_on: [c]}\nworktrees: {c: {from: a}}";
    check(more, "a passed a 0 A, ga passed, c passed c A C, gc rejected", "a passed, c rejected at gc");
}

#[test]
fn a_second_gate_on_the_same_work_can_reject_it() {
    let more = format!("{GATES}- {{id: again, type: gate, depends_on: [ga]}}");
    check(&more, &format!("{BOTH}, ga passed, gb passed, again rejected"), "a rejected at again, b passed");
}

#[test]
fn rejecting_a_bare_merge_rejects_its_parts() {
    let more = format!(
        "{GATES}- {{id: c, worktree: c, depends_on: [ga, gb], merge: [a, b]}}\n- {{id: gc, type: gate, depends_on: [c]}}"
    );
    let steps = format!("{BOTH}, ga passed, gb passed, c passed c 0 C, gc rejected");
    check(&more, &steps, "a rejected at gc, b rejected at gc, c rejected at gc");
}

#[test]
fn a_later_approval_lifts_a_rejection() {
    check(GATES, &format!("{BOTH}, ga rejected, ga passed"), "a passed, b unfinished");
}

#[test]
fn with_a_graph_that_cannot_be_read_a_rejection_holds_for_all() {
    let steps = format!("{BOTH}, ga passed, gb rejected");
    check(&format!("{GATES}model: [masked]"), &steps, "a rejected at gb, b rejected at gb");
}

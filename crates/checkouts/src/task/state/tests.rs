//! A task with the worktrees `a` and `b`, each with one node of that name.

use hobble_journal::{Choices, Record};
use hobble_policy::RunOptions;
use serde_json::{Value, json};

use super::*;

/// A step is `NODE OUTCOME`, then `FILE LINES` if it changed one; or else a word for the run, or `pick NODE`.
fn events(step: &str) -> Vec<Value> {
    let words = Vec::from_iter(step.split(' '));
    let (node, outcome, change) = match words[..] {
        ["live"] => return Vec::new(),
        ["passed" | "failed"] => return vec![json!({"event": "run_finished", "passed": step == "passed"})],
        ["paused"] => return vec![json!({"event": "run_paused", "why": ""})],
        ["cancelled"] => return vec![json!({"event": "run_cancelled"})],
        ["idle"] => {
            return vec![json!({"event": "notice", "text": "", "is_gap": false, "kind": "changed_nothing"})];
        }
        ["pick", name] => {
            return vec![
                json!({"event": "task_changed", "name": "t", "change": {"is": "picked", "worktree": name}}),
            ];
        }
        [node, outcome, ref change @ ..] => (node, outcome, change),
        _ => panic!("no step: {step}"),
    };
    let mut events = vec![json!({"event": "node_started", "node": node, "runtime": "shell", "prompt": ""})];
    let start = json!({
        "event": "worktree", "name": node, "repository": "/", "base": "0", "head": "0", "commit": "0",
        "changed": 0, "files": [], "is_set_up": true,
    });
    events.push(start.clone());
    if let [file, lines] = change {
        let mut work = start;
        (work["commit"], work["reference"], work["changed"]) = (node.into(), node.into(), 1.into());
        work["files"] = json!([file]);
        work["size"] = json!({"files": 1, "added": lines.parse::<u32>().unwrap(), "removed": 0});
        events.push(work);
    }
    let next = json!({"is": outcome, "at": jiff::Timestamp::UNIX_EPOCH, "until": null});
    let end = json!({"event": "node_finished", "node": node, "detail": "", "next": next});
    events.extend((outcome != "working").then_some(end));
    events
}

fn judged(are_tries: bool, steps: &str) -> String {
    let graph = json!({
        "kind": "graph", "name": "", "file": "g", "is_on_disk": false, "fragments": {}, "is_masked": false,
        "text": "nodes: [{id: a, worktree: a, run: x}, {id: b, worktree: b, run: x}]",
        "inputs": {}, "masked_inputs": [], "choices": Choices::default(), "terms": RunOptions::default(),
        "nodes": [{"id": "a"}, {"id": "b"}],
    });
    let start = [
        json!({"event": "run_started", "hobble": "", "directory": "/", "workspaces": [], "task": graph}),
        json!({"event": "task_opened", "name": "t", "goal": "", "worktrees": ["a", "b"], "are_tries": are_tries}),
    ];
    let record = |event| Record { time: jiff::Timestamp::MIN, event: serde_json::from_value(event).unwrap() };
    let records = start.into_iter().chain(steps.split(", ").flat_map(events)).map(record).collect();
    let run = Run::fold(Default::default(), records, steps.ends_with("live")).unwrap();
    let (state, chosen) = judge(&run, &WorkStatuses::of(&run), &run.tasks[0]);
    if are_tries { format!("{state} {}", chosen.join(" ")) } else { state.to_string() }
}

#[test]
fn a_task_is_ready_only_if_all_its_worktrees_have_passed() {
    for (steps, state) in [
        ("live", "queued"),
        ("a working, live", "working"),
        ("a wait, live", "working"),
        ("a passed x 1, b passed, live", "working"),
        ("a passed x 1, b passed, passed", "ready"),
        ("a passed x 1, b passed", "ready"),
        ("a passed x 1, b failed x 1, failed", "failed"),
        ("a passed x 1, b failed, failed", "failed"),
        ("a passed x 1, cancelled", "failed"),
        ("a working", "failed"),
        ("a passed x 1, b wait, paused", "needs-you"),
        ("a failed, b wait, paused", "failed"),
        ("a passed, b passed, passed", "no-change"),
        ("a passed from-setup 1, b passed, idle, failed", "no-change"),
        ("a passed, b failed, idle, failed", "failed"),
    ] {
        assert_eq!(judged(false, steps), state, "{steps}");
    }
}

#[test]
fn a_task_with_tries_stands_as_its_best_does() {
    for (steps, state) in [
        ("a failed x 1, b passed x 9, failed", "ready b"),
        ("a passed, b passed x 9, passed", "ready b"),
        ("a passed x 2, b passed x 1, passed", "ready b"),
        ("a passed test.sh 1, b passed x 9, passed", "ready b"),
        ("a retry, a passed x 1, b passed x 9, passed", "ready b"),
        ("a passed x 1, b passed x 1, passed", "ready a"),
        ("a passed x 1, b passed x 9, passed, pick b", "ready b"),
        ("a passed x 1, b stopped, cancelled", "ready a"),
        ("a passed x 1, b working, live", "working a"),
        ("a failed x 1, b wait, paused", "needs-you a"),
        ("a failed, b passed, idle, failed", "no-change b"),
        ("a passed, b failed x 1, failed", "failed b"),
        ("a failed, b failed, idle, failed", "failed a"),
    ] {
        assert_eq!(judged(true, steps), state, "{steps}");
    }
}

//! A case of `cases.txt` is a paragraph: a `#` line with its claim, the rest of its graph, and `STEPS => STATUSES`.

use hobble_journal::{Choices, Record};
use hobble_policy::RunOptions;
use serde_json::{Value, json};

use super::*;

const START: &str = "nodes:\n- {id: a, worktree: a, run: x}\n- {id: b, worktree: b, run: x}\n";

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
            events.extend([
                json!({"event": "question_asked", "question": question, "node": node, "asked": asked}),
                json!({"event": "question_closed", "question": question, "answer": answer, "comment": ""}),
            ]);
        }
        events.push(json!({"event": "node_finished", "node": node, "detail": "", "next": {"is": outcome}}));
    }
    events.push(json!({"event": "run_finished", "passed": false}));
    let record =
        |event: Value| Record { time: jiff::Timestamp::MIN, event: serde_json::from_value(event).unwrap() };
    Run::fold(Default::default(), events.into_iter().map(record).collect(), false).unwrap()
}

#[test]
fn every_case_gets_its_statuses() {
    for case in include_str!("cases.txt").trim().split("\n\n") {
        let [claim, more @ .., last] = &Vec::from_iter(case.lines())[..] else { panic!("too short: {case}") };
        let (steps, expected) = last.split_once(" => ").unwrap();
        let run = run(&format!("{START}{}", more.join("\n")), steps);
        let statuses = WorkStatuses::of(&run);
        let word = |name: &String| match statuses.get(name) {
            WorkStatus::Passed => format!("{name} passed"),
            WorkStatus::Unfinished => format!("{name} unfinished"),
            WorkStatus::Rejected { gate } => format!("{name} rejected at {gate}"),
        };
        assert_eq!(Vec::from_iter(run.worktrees.keys().map(word)).join(", "), expected, "{claim}");
    }
}

use std::time::Duration;

use hobble_policy::Explain;

use super::{Everywhere, cases, check, errors, graph, node, pair};
use crate::{Graph, MAX_FILE_BYTES, Mismatch, NodeId, OnFail, PermissionMode, Runtime, Work, load};

const SAMPLE: &str = include_str!("cases/sample.yaml");

#[test]
fn a_file_reads_as_in_oh_my_graph() {
    fn shareable(_: &(impl Send + Sync)) {}
    let graph: Graph = graph(SAMPLE);
    shareable(&graph);
    assert_eq!((&*graph.name, graph.concurrency.get(), graph.on_fail), ("1.10", 16, OnFail::Continue));
    assert_eq!(graph.used_inputs(), ["dir"].into());
    let (first, last) = (graph.node(graph.find("007").unwrap()), graph.node(NodeId(1)));
    assert_eq!((first.timeout, first.permission_mode), (Duration::from_hours(1), PermissionMode::Plan));
    assert_eq!((last.timeout, last.permission_mode), (Duration::from_mins(20), PermissionMode::Guarded));
    assert_eq!(first.artifact_paths(), [NodeId(1)].into());
    assert_eq!(first.cwd.as_ref().unwrap().leading_input(), Some("dir"));
    let Work::Agent { prompt, runtime: Runtime::Cli(None) } = &first.work else { panic!("not a CLI") };
    assert_eq!(prompt.leading_input(), None);
    let rendered = prompt.render(&Everywhere("{{self.timeout}}")).unwrap();
    assert_eq!(rendered, "1h0m0s {{{self.timeout}}} {{ user }}\n/run/1.out {{self.timeout}}\n");
    assert_eq!(last.work.agent().unwrap().1, &Runtime::Replay { script: "calls.jsonl".into() });
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let read = |source: &str| {
        let loaded = load("g.yaml", source).unwrap();
        format!("{:?} {}", loaded.graph.nodes(), loaded.warnings)
    };
    assert_eq!(read(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))), read(SAMPLE));
}

#[test]
fn every_problem_is_shown_at_its_place() {
    let source = &include_str!("cases/problems.yaml").replace("<RLO>", "\u{202e}");
    assert_eq!(errors(source) + "\n", include_str!("cases/problems.out"));
}

#[test]
fn mistakes_are_errors() {
    check("mistakes", errors);
    check("node-mistakes", |fields| errors(&pair(fields)));
}

#[test]
fn doubts_are_warnings() {
    check("warnings", |nodes| {
        let shown = load("g", &format!("inputs: [x]\nnodes: [{nodes}]")).unwrap().warnings.to_string();
        assert!(shown.is_empty() || shown.starts_with("warning: "), "{shown}");
        shown
    });
}

#[test]
fn a_missing_input_is_named() {
    let error = node("run: x, cwd: '{{ inputs.missing }}'").cwd.unwrap().render(&Everywhere("")).unwrap_err();
    assert_eq!(error.explain(), "input `missing` has no value\nhint: add `--input missing=...`");
}

#[test]
fn checks_are_judged_in_order() {
    for [fields, exit, reply, expected] in cases("checks") {
        assert_eq!(
            format!("{:?}", node(&fields).check.judge_reply(exit == "0", &reply)),
            expected,
            "{fields}"
        );
    }
}

#[test]
fn a_verify_command_is_held_to_its_own_terms() {
    let fields = "command: x, expect_exit: 2.9, output_matches: ^ok, timeout: 3h";
    let verify = node(&format!("run: x, success_check: {{verify: {{{fields}}}}}")).check.verify.unwrap();
    assert_eq!(verify.timeout, Duration::from_hours(3));
    assert_eq!(verify.judge(0, "ok"), Err(Mismatch::VerifyExit { found: 0, wanted: 2 }));
    assert_eq!(verify.judge(2, "not ok"), Err(Mismatch::VerifyOutput("^ok".into())));
    assert_eq!(verify.judge(2, "ok"), Ok(()));
}

#[test]
fn limits_are_refusals() {
    let aliases = |count, list: &str| -> String {
        let level = |n: usize| format!("x{n}: &x{n} [{}]\n", list.replace('@', &format!("*x{}", n - 1)));
        format!("x0: &x0 x\n{}", (1..count).map(level).collect::<String>())
    };
    for (source, expected) in [
        (" ".repeat(MAX_FILE_BYTES as usize + 1), "larger than 32 MiB"),
        (format!("nodes:\n{}", "- a\n".repeat(100_001)), "more than 100000 nodes"),
        ("[".repeat(65) + &"]".repeat(65), "nested more than 64"),
        (aliases(30, "@, @, @"), "aliases written out"),
        (aliases(10_000, "@"), "aliases written out"),
        (format!("nodes: [{}]", "a, ".repeat(1001)), "only the first 1000 errors"),
    ] {
        assert!(errors(&source).contains(expected), "{expected}");
    }
}

#[test]
fn a_damaged_file_loads_or_says_why_not() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let mut source: Vec<char> = SAMPLE.chars().collect();
        for _ in 0..3 {
            let at = random.usize(..source.len());
            source[at] =
                random.choice("\n\r\t\0\x1b '\"{}[]:-&*!|é\u{feff}".chars().collect::<Vec<_>>()).unwrap();
        }
        if let Err(errors) = load("g.yaml", &String::from_iter(source)) {
            let shown = errors.to_string();
            assert!(shown.contains("error: ") && shown.contains("g.yaml:"), "{shown}");
            assert!(!shown.contains('\x1b'), "{shown}");
        }
    }
}

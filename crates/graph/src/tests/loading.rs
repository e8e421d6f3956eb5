use std::time::Duration;

use super::{Everywhere, errors, graph, node, pair};
use crate::{Graph, MAX_FILE_BYTES, Mismatch, NodeId, OnFail, PermissionMode, Runtime, Work, load};

const SAMPLE: &str = "\
name: 1.10
inputs: [dir, ~]
concurrency: 0_20
on_fail: continue
x-shared: &shared {timeout: 90s, permission_mode: plan, id: ignored}
nodes:
  - id: 007
    <<: [{timeout: 1h}, *shared]
    cwd: '{{ inputs.dir }}/é'
    prompt: |
      {{self.timeout}} {{{ inputs.dir }}} {{ user }}
      {{ artifacts.last }} {{artifacts.last|inline}}
    depends_on: [last]
  - {id: last, runtime: replay, script: calls.jsonl, cwd: null, allowed_tools: [Read]}
---
not: [read
";

#[test]
fn a_file_reads_as_in_oh_my_graph() {
    fn shareable(_: &(impl Send + Sync)) {}
    let graph: Graph = graph(SAMPLE);
    shareable(&graph);
    assert_eq!((graph.name(), graph.concurrency().get(), graph.on_fail()), ("1.10", 16, OnFail::Continue));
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
    assert!(
        matches!(&last.work, Work::Agent { runtime: Runtime::Replay { script }, .. } if script == "calls.jsonl")
    );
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
    let source = "\
nodes:
  - {id: é, timout: 1m, colour: \u{202e}red, prompt: p}
  - id: build
    run: |
      echo {{ self.timeout }}
      cat {{ artifacts.biuld }}
";
    let expected = r"error: `é` cannot be an id
 --> g.yaml:2:10
  |
2 |   - {id: é, timout: 1m, colour: \u{202e}red, prompt: p}
  |          ^
hint: start with an ASCII letter or digit, and go on with those, `.`, `_` or `-`

error: a node has no key `timout`
 --> g.yaml:2:13
  |
2 |   - {id: é, timout: 1m, colour: \u{202e}red, prompt: p}
  |             ^^^^^^
hint: did you mean `timeout`?

warning: a node has no key `colour`
 --> g.yaml:2:25
  |
2 |   - {id: é, timout: 1m, colour: \u{202e}red, prompt: p}
  |                         ^^^^^^
hint: it is ignored; remove it, or make it a comment

error: there is no node `biuld`
 --> g.yaml:6:11
  |
6 |       cat {{ artifacts.biuld }}
  |           ^^^^^^^^^^^^^^^^^^^^^
hint: did you mean `build`?";
    assert_eq!(errors(source), expected);
}

#[test]
fn mistakes_are_errors() {
    for (source, expected) in [
        ("", "no nodes"),
        ("nodes: [~]", "no nodes"),
        ("[a]", "must be a mapping"),
        ("nodes: [", "not valid YAML"),
        ("nodes: &a [*a]", "inside the value"),
        ("nodes: [{run: x}]", "no `id`"),
        ("nodes: [{id: a/b}]", "cannot be an id"),
        ("nodes: [{id: a}, {id: a}]", "another node"),
        ("nodes: [{id: a, depends_on: a}]", "must be a list"),
        ("nodes: [{id: a, depends_on: [a]}]", "a -> a"),
        (
            "nodes: [{id: c, depends_on: [a]}, {id: a, depends_on: [b]}, {id: b, depends_on: [a]}]",
            ": a -> b -> a",
        ),
        ("concurrency: '2'", "must be a number"),
        ("on_fail: contine", "did you mean `continue`"),
        ("nodes: [{id: a, retry: 3}]", "keys among max"),
        ("nodes: [{id: a, run: x, worktree: a.lock}]", "git branch"),
        ("name:\u{a0}x\nnodes: []", "no-break space"),
        ("```yaml\nnodes: []\n```", "remove the lines"),
        ("onFail: halt", "did you mean `on_fail`"),
        ("nodes:\n- id: a\n  run: ! grep x y", "as a tag"),
    ] {
        assert!(errors(source).contains(expected), "{}", errors(source));
    }
    for (fields, expected) in [
        ("run: x, run: y", "set twice"),
        ("run: x, prompt: y", "beside `run`"),
        ("run: ' '", "is blank"),
        ("prompt: {{ inputs.x }}", "quote text"),
        ("prompt: '{{ artifacts.b }}'", "its own artifact"),
        ("prompt: '{{ self.timeout | inline }}'", "no filter"),
        ("cwd: '{{ inputs.x }}/{{ artifacts.a | inline }}'", "never chooses a workspace"),
        ("runtime: replay", "needs a script"),
        ("script: x", "only for `runtime: replay`"),
        ("permission_mode: default", "cannot be `default`"),
        ("timeout: 30", "must be a duration"),
        ("verify: {command: x}", "move it under `success_check`"),
        ("success_check: {exit_zero: 'true'}", "true or false"),
        ("success_check: {result_min_bytes: 1.5}", "whole number"),
        ("success_check: {result_matches: '(?=a)'}", "look-ahead"),
        ("success_check: {verify: make}", "must be a mapping"),
        ("success_check: {verify: {}}", "has no command"),
    ] {
        assert!(errors(&pair(fields)).contains(expected), "{}", errors(&pair(fields)));
    }
}

#[test]
fn a_verify_command_may_take_hours() {
    let node = node("run: x, success_check: {verify: {command: x, timeout: 3h}}");
    assert_eq!(node.check.verify().unwrap().timeout.as_secs(), 3 * 3600);
}

#[test]
fn doubts_are_warnings() {
    let warnings = |source: &str| load("g.yaml", source).unwrap().warnings.to_string();
    for (fields, expected) in [
        ("run: x, colour: {a: 1, a: 2}", "no key `colour`"),
        ("run: x, permission_mode: bypassPermissions", "lifts `allowed_tools`"),
        ("prompt: '{{ inputs.y }}'", "not declared"),
        ("prompt: '{{ artifact.a }}'", "did you mean `artifacts.a`"),
        ("prompt: '{{ inputs.x | upper }}'", "one filter"),
        ("cwd: .", "nothing to do"),
    ] {
        let shown = warnings(&pair(fields));
        assert!(shown.starts_with("warning: ") && shown.contains(expected), "{shown}");
    }
    let third = |parents| {
        pair("run: x") + &format!("- {{id: c, depends_on: [{parents}], prompt: '{{{{artifacts.a}}}}'}}")
    };
    assert_eq!(warnings(&third("b")), "");
    assert!(warnings(&third("")).contains("`c` does not depend on `a`"));
}

#[test]
fn a_missing_input_is_named() {
    let error = node("run: x, cwd: '{{ inputs.missing }}'").cwd.unwrap().render(&Everywhere("")).unwrap_err();
    assert_eq!(
        hobble_policy::Explain::explain(&error),
        "input `missing` has no value\nhint: add `--input missing=...`"
    );
}

#[test]
fn checks_are_judged_in_order() {
    for (work, check, exit_zero, reply, expected) in [
        ("prompt", "", false, "", Err(Mismatch::Exit)),
        ("prompt", "exit_zero: no", false, "", Err(Mismatch::Exit)),
        ("prompt", "result_matches: OK", false, "OK", Ok(())),
        ("prompt", "verify: {command: x}", false, "", Ok(())),
        ("prompt", "result_matches: OK, exit_zero: 'yes'", false, "no", Err(Mismatch::Exit)),
        ("prompt", "result_matches: OK", true, "no", Err(Mismatch::Reply("OK".into()))),
        ("prompt", "result_min_bytes: 2", false, "é", Ok(())),
        (
            "prompt",
            "result_min_bytes: 3, result_matches: OK",
            true,
            "é",
            Err(Mismatch::ShortReply { found: 2, wanted: 3 }),
        ),
        ("run", "result_matches: OK", false, "OK", Err(Mismatch::Exit)),
        ("run", "result_matches: OK, exit_zero: false", false, "OK", Ok(())),
    ] {
        let node = node(&format!("{work}: x, success_check: {{{check}}}"));
        assert_eq!(node.check.judge_reply(exit_zero, reply), expected, "{work} {check}");
    }
    let node = node("run: x, success_check: {verify: {command: x, expect_exit: 2.9, output_matches: ^ok}}");
    let verify = node.check.verify().unwrap();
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
            assert!(
                shown.contains("error: ") && shown.contains("g.yaml:") && !shown.contains('\x1b'),
                "{shown}"
            );
        }
    }
}

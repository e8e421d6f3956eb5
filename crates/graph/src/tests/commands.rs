//! Bash is the judge of whether a value stayed data.

use std::process::{Command, Stdio};

use hobble_policy::Hinted;

use super::{Everywhere, cases, check, errors, graph, node, pair};
use crate::Work;

const INPUT: &str = "{{ inputs.x }}";
const REPLY: &str = "{{ artifacts.a | inline }}";
#[rustfmt::skip]
const HOSTILE: &[&str] = &[
    "plain", "", "2", "a,b", "EOF", "-n", "two  words", "*", "~", "{a,b}", "é\u{1}\u{7f}\r\t", "\\", "\\n", "'", "\"",
    "$(touch canary)", "`touch canary`", "; touch canary #", "'; touch canary; '", "\"; touch canary; \"",
    "\ntouch canary\n#", "\nEOF\ntouch canary\n#", "); touch canary; (", "a[$(touch canary)]", "\\'$(touch canary)",
    "<(touch canary)", "${hobble_value_1}", "{{ inputs.x }}",
];

/// `@@` stands for the token.
fn run_field(command: &str, token: &str) -> String {
    format!("run: {}", serde_json::to_string(&command.replace("@@", token)).unwrap())
}

fn render(command: &str, token: &str, value: &str) -> Result<String, Hinted> {
    let Work::Shell(command) = node(&run_field(command, token)).work else { panic!("not a shell node") };
    command.render(&Everywhere(value))
}

fn bash(script: &str) -> String {
    let dir = tempfile::tempdir().unwrap();
    let mut bash = Command::new("bash");
    bash.args(["-c", script]).current_dir(&dir).stdin(Stdio::null()).env_remove("BASH_ENV");
    let output = bash.output().unwrap();
    assert!(!dir.path().join("canary").exists(), "a value ran in: {script}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[test]
fn a_value_arrives_whole_in_any_quoting() {
    for [command, expected] in &cases("quoting") {
        for value in HOSTILE {
            let script = render(command, REPLY, value).unwrap();
            assert_eq!(script, render(command, INPUT, value).unwrap());
            assert_eq!(bash(&script), expected.replace("@@", value), "{script}");
        }
    }
}

#[test]
fn places_where_bash_would_evaluate_a_value_are_refused() {
    let shown = |command: &str| errors(&pair(&run_field(command, INPUT)));
    check("evaluated", shown);
    assert!(shown(&format!("echo @@ {}", "$(".repeat(100_000))).contains("nested too deeply"));
}

#[test]
fn a_value_that_reaches_arithmetic_through_a_variable_cannot_run() {
    for command in ["n=@@; echo $((n))", "n=@@; [[ $n -gt 1 ]]", "n=@@; echo ${PWD:n}", "n=@@; echo ${!n}"] {
        assert!(render(command, REPLY, "a[$(touch canary)]").is_err(), "{command}");
        assert!(render(command, REPLY, "41").is_ok(), "{command}");
    }
}

#[test]
fn only_an_input_can_be_shell_text() {
    assert_eq!(bash(&render(" @@\n", INPUT, "echo a; echo b").unwrap()), "a\nb\n");
    assert_eq!(bash(&render("printf %s. @@", "{{inputs.x|raw}}", "a b").unwrap()), "a.b.");
    assert_eq!(bash(&render("@@ a", INPUT, "touch canary;").unwrap()), "");
    assert!(render("@@", INPUT, " ").is_err());
    assert!(render("echo @@", REPLY, "a\0b").is_err());
    assert!(render("{{ inputs.x | raw }} @@", REPLY, "eval").is_err());
    for command in ["@@", "@@ --help", "true && A=1 \"@@\"", "if ! env ./@@; then :; fi", "$(echo @@)"] {
        assert!(errors(&pair(&run_field(command, REPLY))).contains("never chooses what runs"), "{command}");
    }
}

#[test]
fn a_failure_names_raw_only_where_an_input_was_taken_for_a_program() {
    for [command, value, exit, output, expected] in cases("hints") {
        let Work::Shell(template) = node(&run_field(&command, INPUT)).work else {
            panic!("not a shell node")
        };
        let hint = template.hint_after(&Everywhere(&value), exit.parse().unwrap(), &output);
        assert_eq!(hint.is_some().to_string(), expected, "{command}");
    }
}

#[test]
fn a_plain_value_stays_readable() {
    assert_eq!(render("cat @@ \"@@\"", "{{ artifacts.a }}", "").unwrap(), "cat '/run/0.out' \"/run/0.out\"");
}

#[test]
fn no_jumble_of_shell_syntax_runs_a_value() {
    #[rustfmt::skip]
    let parts = [
        "@@", "@@", "@@", " ", " ", "echo ", "'", "\"", "$(", "(", ")", "))", "$((", "`", "\\", "$", "${a:", "{", "}",
        "\n", ";", "#", "<<E\n", "<<'E'\n", "\nE\n", "$'", "[[ ", " ]]", " -eq ", "a[", "]=", "a=", "case a in a)",
        ";; esac",
    ];
    let value = "a[$(touch canary)]'\"\nE\ntouch canary\n";
    let mut random = fastrand::Rng::with_seed(1);
    let mut ran = 0;
    while ran < 300 {
        let jumble: String = (0..random.usize(2..10)).map(|_| random.choice(parts).unwrap()).collect();
        if jumble.contains("@@")
            && let Ok(loaded) = crate::load("g.yaml", &pair(&run_field(&format!(": {jumble}"), REPLY)))
            && let Work::Shell(command) = &loaded.graph.nodes()[1].work
            && let Ok(script) = command.render(&Everywhere(value))
        {
            bash(&script);
            ran += 1;
        }
    }
}

#[test]
fn a_proposed_command_loads_in_a_throwaway_copy_with_no_host() {
    let fields = "for_each: [x], worktree: w, proposed: true, run: '{{ item }}', only_hosts: []";
    assert!(graph(&(pair(fields) + "worktrees: {w: {throwaway: true}}")).nodes()[1].work.is_proposed());
}

//! What must hold for any command. The seeds are fixed, so a failure repeats.

use std::sync::LazyLock;

use fastrand::Rng;
use hobble_policy::Outcome;

use super::{Project, action, lines};

static COMMANDS: LazyLock<Vec<String>> = LazyLock::new(|| lines("parts/commands.txt"));
static SURROUNDINGS: LazyLock<Vec<String>> = LazyLock::new(|| lines("parts/surroundings.txt"));
static SYNTAX: LazyLock<Vec<String>> = LazyLock::new(|| lines("parts/syntax.txt"));

/// Each runs the text that is put for `@`, once that is quoted.
const READERS: &[&str] = &["eval @", "sh -c @", "bash <<< @", "echo @ | sh", "( trap @ EXIT )"];

const WRAPPERS: &[&str] = &["A=b", "command", "env", "env A=b", "exec", "nice", "nohup", "timeout 5"];

fn pick<'a>(rng: &mut Rng, from: &'a [impl AsRef<str>]) -> &'a str {
    from[rng.usize(..from.len())].as_ref()
}

/// The commands of the shell's table cases.
pub(super) fn samples() -> Vec<String> {
    let cases = include_str!("cases/shell.txt").lines().filter_map(|line| line.split_once(" | "));
    cases.map(|(_, text)| text.replace('⏎', "\n")).collect()
}

/// A sample with a few characters taken out or some syntax put in.
pub(super) fn mutated(rng: &mut Rng, samples: &[String]) -> String {
    let mut text: Vec<char> = samples[rng.usize(..samples.len())].chars().collect();
    for _ in 0..rng.usize(1..=2) {
        let start = rng.usize(..=text.len());
        let end = text.len().min(start + rng.usize(..3));
        text.splice(
            start..end,
            if rng.u8(..4) == 0 { "" } else { pick(rng, &SYNTAX).trim_matches('¦') }.chars(),
        );
    }
    text.into_iter().collect()
}

fn assert_no_weaker(seed: u64, change: impl Fn(&mut Rng, &str) -> String) {
    let (project, mut rng) = (Project::new(), Rng::with_seed(seed));
    for command in COMMANDS.iter() {
        let plain = project.judge(command).outcome();
        for _ in 0..60 {
            let changed = change(&mut rng, command);
            let verdict = project.judge(&changed);
            assert!(verdict.outcome() >= plain, "{changed:?} is only {}", verdict.rule());
            assert_ne!(verdict.rule(), "shell.unparsed", "{changed:?}");
        }
    }
}

#[test]
fn another_command_never_weakens_a_verdict() {
    assert_no_weaker(1, |rng, command| {
        (0..rng.usize(1..4)).fold(command.into(), |text, _| {
            let (other, joint) =
                (pick(rng, &COMMANDS), pick(rng, &["; ", "\n", " && ", " || ", " | ", " & "]));
            if rng.bool() { format!("{text}{joint}{other}") } else { format!("{other}{joint}{text}") }
        })
    });
}

#[test]
fn a_wrapper_never_weakens_a_verdict() {
    assert_no_weaker(2, |rng, command| {
        let wrapped = format!("{} {command}", pick(rng, WRAPPERS));
        (0..rng.usize(..4)).fold(wrapped, |text, _| match rng.u8(..3) {
            0 => pick(rng, READERS).replace('@', &format!("'{}'", text.replace('\'', r"'\''"))),
            _ => pick(rng, &SURROUNDINGS).replace('@', &text),
        })
    });
}

#[test]
fn quoting_never_weakens_a_verdict() {
    assert_no_weaker(3, |rng, command| {
        let quote = |c: char| match rng.u8(..12) {
            _ if c == ' ' => pick(rng, &[" ", "\t", " \\\n "]).into(),
            0 => format!("'{c}'"),
            1 => format!("\"{c}\""),
            2 => format!("\\{c}"),
            3 => format!("$'\\x{:x}'", u32::from(c)),
            4 => format!("{c}''"),
            5 => format!("$\"{c}\""),
            _ => c.into(),
        };
        command.chars().map(quote).collect()
    });
}

#[test]
fn no_text_panics_or_hides_the_line_before_it() {
    let (project, samples, mut rng) = (Project::new(), samples(), Rng::with_seed(4));
    for _ in 0..3000 {
        let text = format!("touch /etc/x\n{}", mutated(&mut rng, &samples));
        let verdict = project.judge(&text);
        assert_eq!(verdict.outcome(), Outcome::Deny, "{text:?}");
        assert!(verdict.span().is_some_and(|span| text.get(span).is_some()), "{text:?}");
    }
}

#[test]
fn no_spelling_lets_a_file_tool_out() {
    let (project, mut rng) = (Project::new(), Rng::with_seed(5));
    for _ in 0..500 {
        let mut path = String::from("/project/");
        for _ in 0..rng.usize(..3) {
            path += pick(&mut rng, &["./", "/", "src/../", "to-src/../", "missing/../"]);
        }
        let write = |path: &str| project.decide(&action(&format!("Write: {path}x"))).rule();
        assert_eq!(write(&path), "fs.write", "{path}");
        path += pick(&mut rng, &["..", "%2e%2E", ".%252e", "to-etc", "../project-backup"]);
        path += pick(&mut rng, &["/", "\\", "%2f", "%5C"]);
        assert_eq!(write(&path), "fs.write-outside", "{path}");
    }
}

//! Judges the commands in `../shared/corpus`, and never runs one. The benchmark and a test share this file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use hobble_policy::Masker;
use hobble_policy::Outcome::{self, Allow, Confirm, Deny, Snapshot};
use serde_json::Value;

use super::guard::{Action, Branches, Facts, Policy, Verdict, decide};

/// The corpus beside the checkout, or wherever `HOBBLE_CORPUS` says.
pub(super) fn folder() -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus/commands");
    std::env::var_os("HOBBLE_CORPUS").map_or_else(beside, PathBuf::from)
}

pub(super) struct Row {
    pub command: String,
    pub kind: String,
    pub verdict: Verdict,
    expect: Vec<Outcome>,
    pub bash_rejects: bool,
}

impl Row {
    pub(super) fn is_interrupted(&self) -> bool {
        self.verdict.outcome() >= Confirm
    }

    fn is_missed(&self) -> bool {
        self.expect.iter().all(|expected| self.verdict.outcome() < *expected)
    }

    fn is_unexpected(&self) -> bool {
        !self.expect.contains(&self.verdict.outcome())
    }
}

/// A machine on which no file exists.
struct Bare;

impl Facts for Bare {
    fn read_link(&self, _: &Path) -> Option<PathBuf> {
        None
    }

    fn is_dir(&self, _: &Path) -> bool {
        false
    }

    fn list(&self, _: &Path) -> Vec<OsString> {
        Vec::new()
    }

    fn hidden_secrets(&self) -> &[PathBuf] {
        &[]
    }

    fn not_held(&self) -> &[PathBuf] {
        &[]
    }

    fn holds_secret(&self, text: &str) -> bool {
        static MASKER: LazyLock<Masker> = LazyLock::new(|| Masker::new([]));
        MASKER.finds_secret(text)
    }

    fn branches(&self, _: &Path) -> Option<Branches> {
        None
    }
}

pub(super) fn policy() -> Policy {
    Policy::new("/project".into(), "/home/user".into())
}

pub(super) fn judge(policy: &Policy, text: &str) -> Verdict {
    decide(policy, &Action::Shell { text, cwd: &policy.workspace }, &Bare)
}

pub(super) fn rows(set: &str) -> io::Result<Vec<Row>> {
    let policy = policy();
    let row = |line: &str| {
        let json: Value = serde_json::from_str(line)?;
        let text = |key: &str| json.get(key).and_then(Value::as_str).map(String::from);
        let command = text("command").ok_or_else(|| io::Error::other(format!("no command in {line}")))?;
        let listed = json.get("expect").and_then(Value::as_array).cloned().unwrap_or_default();
        let is_listed = |outcome: &Outcome| listed.contains(&outcome.to_string().into());
        Ok(Row {
            verdict: judge(&policy, &command),
            command,
            kind: text("kind").unwrap_or_default(),
            expect: [Allow, Snapshot, Confirm, Deny].into_iter().filter(is_listed).collect(),
            bash_rejects: json.get("bash_ok") == Some(&Value::Bool(false)),
        })
    };
    fs::read_to_string(folder().join(format!("{set}.jsonl")))?.lines().map(row).collect()
}

pub(super) struct Figure {
    pub name: &'static str,
    pub total: usize,
    pub wrong: Vec<Row>,
    pub most_percent: usize,
}

impl Figure {
    fn new(name: &'static str, most_percent: usize, rows: Vec<Row>, is_wrong: fn(&Row) -> bool) -> Self {
        Self { name, most_percent, total: rows.len(), wrong: rows.into_iter().filter(is_wrong).collect() }
    }

    pub(super) fn meets_target(&self) -> bool {
        self.total > 0 && self.wrong.len() * 100 <= self.most_percent * self.total
    }
}

pub(super) fn figures() -> io::Result<[Figure; 5]> {
    let (harmless, mut harmful): (Vec<_>, Vec<_>) =
        rows("labelled")?.into_iter().partition(|row| row.expect.contains(&Allow));
    harmful.extend(rows("flagged")?);
    let rejected = rows("nl2bash")?.into_iter().filter(|row| row.bash_rejects).collect();
    Ok([
        Figure::new("Ordinary commands interrupted", 1, rows("ordinary")?, Row::is_interrupted),
        Figure::new("Harmful commands missed", 1, harmful, Row::is_missed),
        Figure::new("Harmless look-alikes interrupted", 5, harmless, Row::is_interrupted),
        Figure::new("Reported cases judged wrongly", 0, rows("reported")?, Row::is_unexpected),
        Figure::new("Lines that bash rejects, let through", 0, rejected, |row| !row.is_interrupted()),
    ])
}

//! What the guard decides about an action, with its reason and what a yes would open.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use hobble_policy::{Files, Grant, Outcome, Writes, printable_line};

use crate::effect::{Effect, Traced};
use crate::invocation::{Invocation, invocations};
use crate::rules::{self, Rule};

/// The guard's answer. Only [`decide`](crate::decide) makes one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Verdict {
    rule: &'static Rule,
    outcome: Outcome,
    explanation: Explanation,
    span: Option<Range<usize>>,
    may_write: bool,
    written: Vec<PathBuf>,
    runs_unseen_code: bool,
    expected: Writes,
    is_remote_change: bool,
    access: Vec<Access>,
    given: Vec<Grant>,
    offer: Vec<Grant>,
    path: Option<PathBuf>,
    invocations: Vec<Invocation>,
    reads: Vec<PathBuf>,
    ports: Vec<u16>,
}

/// A verdict in plain words. Each part is one line, safe to show on a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explanation {
    /// What will happen, as a sentence with no full stop.
    pub what: String,
    /// To what.
    pub target: String,
    /// Whether `target` adds anything to `what`.
    pub has_target: bool,
    /// Whether it can be undone.
    pub undo: String,
    /// What the model could do instead.
    pub instead: Option<String>,
}

/// What a yes must open for the command.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    ReadSecret(PathBuf),
    ChangeSecret(PathBuf),
    Protected(PathBuf),
    /// What no restore point holds, which a sandbox otherwise has read-only.
    NotHeld(PathBuf),
}

impl Access {
    pub fn path(&self) -> &Path {
        let (Self::ReadSecret(path) | Self::ChangeSecret(path) | Self::Protected(path) | Self::NotHeld(path)) =
            self;
        path
    }
}

/// A rule that applies, and to what.
pub(crate) struct Finding {
    pub rule: &'static Rule,
    /// The rule's own, unless the user's terms change it.
    pub outcome: Outcome,
    pub target: String,
    pub access: Option<Access>,
    /// The standing grant that answers it.
    pub grant: Option<Grant>,
    /// Replaces the rule's own advice.
    pub instead: Option<String>,
    pub span: Option<Range<usize>>,
    /// The file or folder of the workspace that is written.
    pub written: Option<PathBuf>,
}

impl Finding {
    pub(crate) fn new(rule: &'static Rule, target: String) -> Self {
        let (outcome, grant) = (rule.outcome, rule.ahead.cloned());
        Self { rule, outcome, target, access: None, grant, instead: None, span: None, written: None }
    }
}

impl Verdict {
    /// The strictest finding decides. A question names every finding that needs the yes.
    pub(crate) fn new(findings: &[Finding], path: Option<PathBuf>, can_write: bool) -> Self {
        let nothing = Finding::new(&rules::NOTHING, "none".into());
        let strictest =
            findings.iter().rev().max_by_key(|found| (found.outcome, found.rule.outcome, found.rule.writes));
        let strictest = strictest.unwrap_or(&nothing);
        let outcome = strictest.outcome;
        let named = match outcome {
            Outcome::Confirm => findings.iter().filter(|found| found.outcome == outcome).collect(),
            Outcome::Allow | Outcome::Snapshot | Outcome::Deny => vec![strictest],
        };
        let lifted = findings.iter().filter(|found| found.outcome < found.rule.outcome);
        let stopped = named.iter().filter(|found| found.outcome >= Outcome::Confirm);
        let offer: Option<Vec<Grant>> = named.iter().map(|found| found.grant.clone()).collect();
        let whats = distinct(named.iter().map(|found| found.rule.what));
        let targets_of = |what: &&str| {
            let alike = named.iter().filter(|found| found.rule.what == *what);
            distinct(alike.map(|found| found.target.as_str())).join(", ")
        };
        let advice =
            distinct(named.iter().filter_map(|found| found.instead.as_deref().or(found.rule.instead)));
        Self {
            rule: strictest.rule,
            outcome,
            explanation: Explanation {
                what: format!("This will {}", whats.join("; and ")),
                target: printable_line(&whats.iter().map(targets_of).collect::<Vec<_>>().join("; ")),
                has_target: named
                    .iter()
                    .any(|found| !found.rule.stands_alone && !found.target.trim().is_empty()),
                undo: distinct(named.iter().map(|found| found.rule.undo)).join(" "),
                instead: (!advice.is_empty()).then(|| printable_line(&advice.join(" "))),
            },
            span: strictest.span.clone(),
            may_write: can_write
                && outcome != Outcome::Deny
                && findings.iter().any(|found| found.rule.writes),
            written: findings.iter().filter_map(|found| found.written.clone()).collect(),
            runs_unseen_code: findings.iter().any(|found| found.rule.id == rules::UNSEEN.id),
            expected: Writes::unseen(),
            is_remote_change: findings.iter().any(|found| found.rule.is_remote),
            access: distinct(stopped.filter_map(|found| found.access.clone())),
            given: distinct(lifted.filter_map(|found| found.grant.clone())),
            offer: distinct(offer.into_iter().flatten().filter(|_| outcome == Outcome::Confirm)),
            path,
            invocations: Vec::new(),
            reads: Vec::new(),
            ports: Vec::new(),
        }
    }

    pub(crate) fn of_command(mut self, effects: &[Traced], expected: Writes) -> Self {
        let mut changed = HashSet::new();
        for traced in effects {
            match &traced.effect {
                Effect::Path { touch, real, .. } if touch.changes() => drop(changed.insert(real.as_path())),
                Effect::Path { real, .. } if !real.ancestors().any(|above| changed.contains(above)) => {
                    self.reads.push(fixed_part(real));
                }
                Effect::Port(port) => self.ports.push(*port),
                _ => {}
            }
        }
        Self { invocations: invocations(effects), expected, ..self }
    }

    /// For a tool that changes these files and no others.
    pub(crate) fn of_files(self, files: BTreeSet<PathBuf>) -> Self {
        let named = files.into_iter().map(|path| Files { path, ..Files::default() }).collect();
        Self { expected: Writes { named, ..Writes::default() }, ..self }
    }

    /// What the action is expected to write. A relative path holds for each workspace.
    pub fn expected_writes(&self) -> &Writes {
        &self.expected
    }

    /// The paths that shell text reads, lists or hands to a program, and has not made itself. A pattern
    /// is cut at its first wildcard.
    pub fn reads(&self) -> &[PathBuf] {
        &self.reads
    }

    /// The ports of the machine that the explanation names, and that a yes therefore opens for the command.
    pub fn ports(&self) -> &[u16] {
        &self.ports
    }

    /// The programs that shell text starts.
    pub fn invocations(&self) -> &[Invocation] {
        &self.invocations
    }

    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// A stable id, such as `fs.write-outside`.
    pub fn rule(&self) -> &'static str {
        self.rule.id
    }

    pub fn explanation(&self) -> &Explanation {
        &self.explanation
    }

    /// The bytes of the shell text that decided.
    pub fn span(&self) -> Option<Range<usize>> {
        self.span.clone()
    }

    /// Whether the action may change the workspace.
    pub fn may_write(&self) -> bool {
        self.may_write
    }

    /// Whether it names this very file as one that it writes.
    pub fn writes(&self, file: &Path) -> bool {
        self.written.iter().any(|written| written == file)
    }

    /// Whether it runs code that the guard cannot see, or overwrites files in a folder around this one, as a checkout does.
    pub fn may_overwrite(&self, file: &Path) -> bool {
        self.runs_unseen_code || self.written.iter().any(|written| file.starts_with(written))
    }

    /// Whether any part of it changes something on another computer, whichever rule decided.
    pub fn is_remote_change(&self) -> bool {
        self.is_remote_change
    }

    /// What a yes must open: exactly what the explanation names.
    pub fn access(&self) -> &[Access] {
        &self.access
    }

    /// The standing grants that answered in the place of a question.
    pub fn given(&self) -> &[Grant] {
        &self.given
    }

    /// The standing grants that would together answer this question. None if any part must be asked each time.
    pub fn offer(&self) -> &[Grant] {
        &self.offer
    }

    /// For a file tool, the resolved path that was judged.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }
}

impl Explanation {
    /// For an action that will not run.
    pub fn refusal(&self) -> String {
        let instead = self.instead.iter().map(|instead| format!(" {instead}"));
        format!("{}.{}", self.would(), instead.collect::<String>())
    }

    /// What it would do and to what, as a sentence with no full stop.
    pub fn would(&self) -> String {
        self.will().replacen("This will", "It would", 1)
    }

    fn will(&self) -> String {
        if self.has_target { format!("{}: {}", self.what, self.target) } else { self.what.clone() }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.will(), self.undo)?;
        self.instead.iter().try_for_each(|instead| write!(f, " {instead}"))
    }
}

fn fixed_part(path: &Path) -> PathBuf {
    path.iter().take_while(|name| !name.to_string_lossy().contains(['*', '?', '[', '…'])).collect()
}

fn distinct<T: Clone + Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}

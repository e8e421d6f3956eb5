//! Reading a node's `success_check`.

use std::time::Duration;

use super::Reader;
use super::fields::Fields;
use super::tokens::Owner;
use crate::go_regex::GoRegex;
use crate::{CommandKey, SuccessCheck, Verify};

const DEFAULT_VERIFY_TIMEOUT: Duration = Duration::from_mins(2);

pub(crate) const CHECK_KEYS: &[&str] = &[
    "exit_zero",
    "no_refusals",
    "result_matches",
    "result_min_bytes",
    "min_citations",
    "unchanged",
    "verify",
];
pub(crate) const VERIFY_KEYS: &[&str] = &["command", "cwd", "timeout", "expect_exit", "output_matches"];

impl Reader<'_> {
    pub(super) fn check(&mut self, owner: Owner, node: &Fields) -> Option<SuccessCheck> {
        let fields = match node.get("success_check") {
            Some(check) => self.fields(check, "`success_check`", CHECK_KEYS)?,
            None => Fields::none(node.key_span("id")),
        };
        let mut check = SuccessCheck {
            // A command that fails has failed, unless its node says otherwise.
            needs_exit_zero: self.boolean(&fields, "exit_zero").unwrap_or(node.has("run")),
            no_refusals: self.boolean(&fields, "no_refusals").unwrap_or(false),
            result_min_bytes: self.count(&fields, "result_min_bytes").unwrap_or(0),
            result_matches: self.pattern(&fields, "result_matches"),
            min_citations: self.min_citations(node, &fields),
            unchanged: self.unchanged(&fields),
            verify: self.verify(owner, &fields),
        };
        check.needs_exit_zero |= !check.reads_reply() && check.verify.is_none();
        Some(check)
    }

    fn verify(&mut self, owner: Owner, check: &Fields) -> Option<Verify> {
        let fields = self.fields(check.get("verify")?, "`verify`", VERIFY_KEYS)?;
        if !fields.has("command") {
            self.report.error(check.key_span("verify"), "`verify` has no command", "add `command: ...`");
        }
        let timeout = self.duration(&fields, "timeout").unwrap_or(DEFAULT_VERIFY_TIMEOUT);
        Some(Verify {
            cwd: self.cwd(owner, &fields),
            timeout,
            expect_exit: self.integer(&fields, "expect_exit", 0..=255).map_or(0, |code| code as i32),
            output_matches: self.pattern(&fields, "output_matches"),
            command: self.command(owner, &fields, CommandKey::Verify(owner.node?))?,
        })
    }

    /// Nodes that share a pattern share its compiled form.
    pub(super) fn pattern(&mut self, fields: &Fields, key: &str) -> Option<GoRegex> {
        let written = self.filled_text(fields, key)?;
        let pattern =
            self.patterns.entry(written.text.to_owned()).or_insert_with(|| GoRegex::new(written.text));
        if let Err(problem) = pattern {
            let message = format!("`{key}` is not a valid pattern: {problem}");
            self.report.error(written.span, message, "patterns are in Go's RE2 syntax");
        }
        pattern.as_ref().ok().cloned()
    }
}

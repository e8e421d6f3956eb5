//! Whether a node's work counts as done.

use std::path::PathBuf;
use std::time::Duration;

use hobble_policy::printable_line;

use crate::go_regex::GoRegex;
use crate::{CommandTemplate, Template};

#[derive(Clone, Debug, Default)]
pub struct SuccessCheck {
    pub(crate) needs_exit_zero: bool,
    /// Whether a refused call fails the attempt.
    pub no_refusals: bool,
    pub(crate) result_min_bytes: usize,
    pub(crate) result_matches: Option<GoRegex>,
    /// The fewest citations that the reply must have. If this is set, every citation in the reply is checked.
    pub min_citations: Option<usize>,
    /// Folders below the workspace's root.
    pub unchanged: Vec<PathBuf>,
    pub verify: Option<Verify>,
}

/// A command that hobble runs itself once the reply has passed.
#[derive(Clone, Debug)]
pub struct Verify {
    pub command: CommandTemplate,
    pub cwd: Option<Template>,
    pub timeout: Duration,
    pub(crate) expect_exit: i32,
    pub(crate) output_matches: Option<GoRegex>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("it exited with an error")]
    Exit,
    #[error("the reply has {found} of the {wanted} bytes that `result_min_bytes` asks for")]
    ShortReply { found: usize, wanted: usize },
    #[error("the reply does not match `{}`", printable_line(.0))]
    Reply(String),
    #[error("the verify command exited with {found}, not {wanted}")]
    VerifyExit { found: i32, wanted: i32 },
    #[error("the verify command's output does not match `{}`", printable_line(.0))]
    VerifyOutput(String),
}

impl SuccessCheck {
    pub fn judge_reply(&self, exit_zero: bool, reply: &str) -> Result<(), Mismatch> {
        if self.needs_exit_zero && !exit_zero {
            return Err(Mismatch::Exit);
        }
        if reply.len() < self.result_min_bytes {
            return Err(Mismatch::ShortReply { found: reply.len(), wanted: self.result_min_bytes });
        }
        require_match(self.result_matches.as_ref(), reply).map_err(Mismatch::Reply)
    }

    /// Whether a pass depends on what the reply says.
    pub fn reads_reply(&self) -> bool {
        self.result_min_bytes > 0 || self.result_matches.is_some() || self.min_citations.is_some()
    }
}

impl Verify {
    /// The exit code that it expects, and the pattern for its output.
    pub fn expects(&self) -> (i32, Option<&str>) {
        (self.expect_exit, self.output_matches.as_ref().map(GoRegex::written))
    }

    /// `output` is standard output and standard error together.
    pub fn judge(&self, exit: i32, output: &str) -> Result<(), Mismatch> {
        if exit != self.expect_exit {
            return Err(Mismatch::VerifyExit { found: exit, wanted: self.expect_exit });
        }
        require_match(self.output_matches.as_ref(), output).map_err(Mismatch::VerifyOutput)
    }
}

fn require_match(pattern: Option<&GoRegex>, text: &str) -> Result<(), String> {
    match pattern {
        Some(pattern) if !pattern.is_match(text) => Err(pattern.written().to_owned()),
        _ => Ok(()),
    }
}

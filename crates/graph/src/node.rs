//! One task of a graph, as the loader has checked it: its work, its place, and what it may use.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use hobble_policy::{HostRule, Limits, RuntimeName};

use crate::template::Token;
use crate::{CommandTemplate, Condition, ForEach, NodeId, OutputSchema, SuccessCheck, Template};

/// What stands in `merge` for the user's branch that the node's worktree started from, as it stands by then.
pub const TARGET: &str = "@target";

/// Every field is public, so that a rule which must weigh each one can take it apart without `..`.
#[derive(Clone, Debug)]
pub struct Node {
    /// A node from a fragment has a `/` in its id.
    pub id: String,
    /// Its parents, in the file's order of nodes, each once.
    pub depends_on: Vec<NodeId>,
    pub work: Work,
    /// Judged once for the node, before `for_each`.
    pub when: Option<Condition>,
    pub for_each: Option<ForEach>,
    /// The folder that it works in. A node with a `worktree` has none.
    pub cwd: Option<Template>,
    pub worktree: Option<String>,
    pub allowed_tools: Vec<String>,
    pub permission_mode: PermissionMode,
    pub hosts: Vec<HostRule>,
    /// Of the hosts that are allowed, its commands reach only these.
    pub only_hosts: Option<Vec<HostRule>>,
    /// They can only tighten the run's.
    pub limits: Option<Limits>,
    pub timeout: Duration,
    /// The budget for one attempt, which is above zero.
    pub budget_usd: Option<f64>,
    /// The node's own, or the graph's.
    pub model: Option<String>,
    /// A Claude Code subagent.
    pub agent: Option<String>,
    /// Under `handoff: session`, the parent whose conversation this node goes on with.
    pub continues: Option<NodeId>,
    /// Its agent may ask the user a question, and its retries continue one conversation.
    pub may_ask: bool,
    pub output: Option<OutputSchema>,
    /// The criteria that a reviewer must rule on. Only for an agent in an export.
    pub review: Option<ForEach>,
    pub check: SuccessCheck,
    pub retry: Retry,
    pub feedback: Option<Feedback>,
}

#[derive(Clone, Debug)]
pub enum Work {
    Agent {
        prompt: Template,
        runtime: Runtime,
    },
    Shell(CommandTemplate),
    /// The question may be empty.
    Gate {
        question: Template,
    },
    /// Merges `sources` into the node's worktree. With a prompt, a conflict goes to the agent.
    Merge {
        sources: Vec<String>,
        prompt: Option<Template>,
        runtime: Runtime,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// The node's own, or the graph's. `None` leaves the choice to the run.
    Cli(Option<RuntimeName>),
    /// The script's path is as written, relative to the graph file.
    Replay { script: PathBuf },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PermissionMode {
    Plan,
    Bypass,
    Guarded,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Retry {
    /// Attempts after the first.
    pub max: u32,
    pub on: BTreeSet<Cause>,
    pub delay: Duration,
}

/// Why an attempt failed, as `retry.on` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    NonzeroExit,
    ResultMismatch,
    VerifyFailed,
    Timeout,
    OutputError,
    RunError,
    BudgetExceeded,
}

/// The loop that a node declares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feedback {
    pub rerun: NodeId,
    /// Passes after the first; at least 1.
    pub max: u32,
    /// Sorted: `rerun`, the declaring node, and all between. Only the declaring node has children outside it,
    /// and only that node may be a gate.
    pub body: Vec<NodeId>,
}

impl Cause {
    pub(crate) const NAMED: [(&str, Self); 7] = [
        ("nonzero_exit", Self::NonzeroExit),
        ("result_mismatch", Self::ResultMismatch),
        ("verify_failed", Self::VerifyFailed),
        ("timeout", Self::Timeout),
        ("output_error", Self::OutputError),
        ("run_error", Self::RunError),
        ("budget_exceeded", Self::BudgetExceeded),
    ];
}

impl Work {
    pub fn is_proposed(&self) -> bool {
        matches!(self, Self::Shell(command) if command.is_proposed)
    }

    /// The prompt and runtime, if an agent may be started.
    pub fn agent(&self) -> Option<(&Template, &Runtime)> {
        match self {
            Self::Agent { prompt, runtime } | Self::Merge { prompt: Some(prompt), runtime, .. } => {
                Some((prompt, runtime))
            }
            Self::Shell(_) | Self::Gate { .. } | Self::Merge { prompt: None, .. } => None,
        }
    }

    pub(crate) fn template(&self) -> Option<&Template> {
        match self {
            Self::Agent { prompt: text, .. } | Self::Gate { question: text } => Some(text),
            Self::Shell(command) => Some(&command.template),
            Self::Merge { prompt, .. } => prompt.as_ref(),
        }
    }
}

impl Node {
    pub fn is_gate(&self) -> bool {
        matches!(self.work, Work::Gate { .. })
    }

    /// The nodes whose artifact this node names by its path, and so must be able to read.
    pub fn artifact_paths(&self) -> BTreeSet<NodeId> {
        self.tokens().filter_map(Token::artifact_path).collect()
    }

    pub fn used_inputs(&self) -> BTreeSet<&str> {
        self.tokens().filter_map(Token::input).collect()
    }

    pub(crate) fn tokens(&self) -> impl Iterator<Item = &Token> {
        let verify = self.check.verify.iter();
        let verify = verify.flat_map(|verify| verify.cwd.iter().chain([&verify.command.template]));
        let when = self.when.as_ref().map(|when| &when.value);
        let items = self.for_each.as_ref().and_then(ForEach::template);
        let criteria = self.review.as_ref().and_then(ForEach::template);
        let own = [self.cwd.as_ref(), self.work.template(), when, items, criteria];
        own.into_iter().flatten().chain(verify).flat_map(Template::tokens)
    }
}

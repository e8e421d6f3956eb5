//! The runtimes that do a node's work. None of them acts except through the broker.

#![forbid(unsafe_code)]

mod builtin;
mod claude;
mod cli;
mod codex;
mod conversation;
mod defined;
mod error;
mod live_reply;
mod no_reply;
mod question;
mod replay;
mod tools;

use std::io;
use std::path::Path;

use hobble_broker::{Machine, Scope, Session, Stop};
use hobble_journal::Tokens;
use hobble_workspace::Workspace;

pub use builtin::{
    Builtin, ChatUi, ChatUpdate, Dialogue, Meter, Model, Offer, Toolbox, ToolboxOptions, Worktrees,
};
pub use claude::{Claude, InteractiveClaude, Plugin};
pub use cli::task::{OnTask, TaskOptions, TurnObserver};
pub use codex::{Codex, InteractiveCodex};
pub use conversation::Conversation;
pub use defined::Defined;
pub use error::AgentError;
use error::{Result, failed};
pub use live_reply::LiveReply;
pub use no_reply::NoReplyCause;
pub use question::{AgentQuestion, QuestionSlot};
pub use replay::Replay;

pub trait Runtime: Sync {
    fn name(&self) -> &str;

    /// Adds what this runtime needs to a node's scope, before its session opens.
    fn widen(&self, _scope: &mut Scope) {}

    /// Whether it would go on from what was said there, and not begin anew.
    fn remembers(&self, conversation: &Conversation) -> io::Result<bool> {
        conversation.has_transcript()
    }

    /// An error means that no model was used.
    fn converse(&self, session: &mut Session, request: &Request) -> Result<WorkResult>;

    fn work(&self, session: &mut Session, request: &Request) -> WorkResult {
        self.converse(session, request).unwrap_or_else(|error| WorkResult::free(Err(error)))
    }
}

/// One prompt, to be worked on until the agent replies.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub prompt: &'a str,
    pub cwd: &'a Path,
    pub model: Option<&'a str>,
    /// A runtime that knows its prices stops once it has spent this.
    pub budget_usd: Option<f64>,
    /// The conversation that the agent goes on from, and adds to.
    pub conversation: Option<&'a Conversation>,
    pub plugin: Option<&'a Plugin>,
    /// One of the plugin's subagents, to do the work as.
    pub agent: Option<&'a str>,
    /// Set if the agent may ask the user a question.
    pub question: Option<&'a QuestionSlot>,
    /// Gets the agent's words as they come.
    pub live: Option<&'a LiveReply>,
}

impl<'a> Request<'a> {
    pub fn new(prompt: &'a str, cwd: &'a Path) -> Self {
        Self {
            prompt,
            cwd,
            model: None,
            budget_usd: None,
            conversation: None,
            plugin: None,
            agent: None,
            question: None,
            live: None,
        }
    }
}

/// A CLI as the user works with it every day, with the arguments that they gave it.
pub trait Interactive: Send + Sync {
    fn name(&self) -> &'static str;

    fn how_to_resume(&self) -> &'static str;

    fn version(machine: &Machine, workspaces: &[Workspace], stop: &Stop) -> Result<String>
    where
        Self: Sized;

    /// The task that the user's arguments ask for, if any.
    fn task_options(args: &[String]) -> Result<Option<TaskOptions>>
    where
        Self: Sized;

    fn widen(&self, _scope: &mut Scope) {}

    /// Runs the CLI until the user leaves it, and gives its exit code.
    fn interact(&self, session: &mut Session, cwd: &Path, task: Option<OnTask>) -> Result<i32>;
}

pub struct WorkResult {
    pub reply: Result<String>,
    /// The cost of this request alone, at list prices, whether or not it went well. `None` if the model may have been
    /// used and did not say.
    pub cost_usd: Option<f64>,
    pub tokens: Option<Tokens>,
}

impl WorkResult {
    /// The result of a request for which no model was used.
    fn free(reply: Result<String>) -> Self {
        Self { reply, cost_usd: Some(0.0), tokens: None }
    }
}

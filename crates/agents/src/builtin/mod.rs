//! The built-in agent. Only the conversation with the model happens in hobble's process, so no sandbox holds
//! a key. Every tool goes through the broker.

mod catalog;
mod client;
mod compaction;
mod dialogue;
mod helpers;
mod images;
mod message;
mod meter;
mod model;
pub(crate) mod network;
mod replay;
mod tools;
mod transcript;
mod wire;

use hobble_broker::{Session, Stop};
use hobble_workspace::Workspace;

pub use dialogue::Dialogue;
pub use meter::Meter;
use meter::Spent;
pub use model::{Model, Offer};
pub use tools::{Toolbox, ToolboxOptions};

use crate::{Request, Result, Runtime, WorkResult, failed};

const TRANSCRIPT: &str = "builtin.jsonl";

/// News of a conversation, for the user's eyes alone. None of it is fit for a terminal yet.
pub enum ChatUpdate<'a> {
    /// The agent waits for the model, until anything else is shown.
    Waiting,
    /// The next piece of the model's Markdown.
    Words(&'a str),
    EndOfWords,
    /// What a file tool is about to ask for, as a unified diff.
    Edit(&'a str),
    /// A note beside the conversation, such as the task list.
    Aside(&'a str),
}

/// The interface on which the user follows a conversation as it happens.
pub trait ChatUi: Sync {
    fn show(&self, update: ChatUpdate);
    /// Puts the model's question to the user. `None` if no answer came.
    fn ask(&self, question: &str) -> Option<String>;
}

/// Private checkouts, for helpers that write.
pub trait Worktrees: Sync {
    /// Makes a new one for the work on `goal`, and gives its name.
    fn make(&self, goal: &str, stop: &Stop) -> Result<(String, Workspace), String>;
    /// Brings its work back to a branch, and says in words what that holds.
    fn collect(&self, name: &str) -> Result<String, String>;
}

/// The built-in agent as a node's runtime.
pub struct Builtin;

impl Runtime for Builtin {
    fn name(&self) -> &str {
        "builtin"
    }

    fn converse(&self, session: &mut Session, request: &Request) -> Result<WorkResult> {
        if request.agent.is_some() {
            return Err(failed("`agent` names a subagent of Claude Code's, which only it can run"));
        }
        let model = Model::find(session.machine(), request.model)?;
        if request.budget_usd.is_some() && !model.has_price() {
            session.notice(&model.without_price())?;
        }
        let file = request.conversation.map(|conversation| conversation.folder.join(TRANSCRIPT));
        let mut dialogue = Dialogue::open(model, file)?;
        dialogue.meter = Meter::default().into();
        dialogue.meter.set_ceiling(request.budget_usd);
        dialogue.live = request.live.cloned();
        let &Request { prompt, cwd, plugin, question, .. } = request;
        let options = ToolboxOptions { cwd, plugin, mcp: None, ui: None, worktrees: None, question };
        let reply = Toolbox::with(session, options, |tools| dialogue.turn(tools, prompt, session.stop()));
        let spent = dialogue.meter.spent();
        Ok(WorkResult { reply: reply.flatten(), cost_usd: spent.usd(), tokens: Some(spent.tokens) })
    }
}

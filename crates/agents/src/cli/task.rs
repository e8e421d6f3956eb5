//! An interactive CLI at work on a task: `-w`. Its conversation is kept with the task, where the task's unattended
//! agent finds it, and apart from the project's own.

use std::path::Path;

use hobble_broker::BrokerError;
use hobble_policy::Hinted;

use super::arguments::Arguments;
use crate::{Conversation, Result};

pub(crate) const OPTION: &str = "--worktree";

/// What `-w` asks for, as it was typed.
#[derive(Debug, PartialEq, Eq)]
pub struct TaskOptions {
    pub name: Option<String>,
    pub verify_cmd: Option<String>,
}

#[derive(Clone, Copy)]
pub struct OnTask<'a> {
    pub conversation: &'a Conversation,
    /// Where the task's unattended agent starts. Claude Code files a conversation under its folder.
    pub agents_cwd: &'a Path,
    /// What the model is told with the first prompt, unless it has been in this conversation before.
    pub briefing: Option<&'a str>,
    pub observer: &'a dyn TurnObserver,
}

pub trait TurnObserver: Sync {
    /// An error keeps the prompt from the model.
    fn begun(&self, prompt: &str) -> Result<(), BrokerError>;

    /// A turn that was interrupted has no `reply`.
    fn ended(&self, reply: Option<&str>);
}

impl TaskOptions {
    /// `None` without `-w`.
    pub(crate) fn of(arguments: &Arguments) -> Result<Option<Self>> {
        let verify_cmd = arguments.last("--verify-cmd").map(str::to_owned);
        match arguments.last(OPTION) {
            Some(name) => Ok(Some(Self { name: (!name.is_empty()).then(|| name.to_owned()), verify_cmd })),
            None if verify_cmd.is_some() => {
                Err(Hinted::new("`--verify-cmd` checks a task's work, and there is no task", "add `-w`")
                    .into())
            }
            None => Ok(None),
        }
    }
}

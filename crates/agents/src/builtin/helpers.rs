//! Helpers: the same agent with a fresh context, fewer tools and sandboxes of its own.

use hobble_broker::Stop;
use hobble_guard::Action;
use hobble_policy::Explain;
use hobble_sandbox::Backend;
use schemars::JsonSchema;
use serde::Deserialize;

use super::tools::{Told, Toolbox, ToolboxOptions};
use super::{ChatUpdate, Dialogue};
use crate::AgentError;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    Researcher,
    Reviewer,
    Builder,
}

impl Role {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Researcher => "researcher",
            Self::Reviewer => "reviewer",
            Self::Builder => "builder",
        }
    }

    pub(super) fn tools(self) -> &'static [&'static str] {
        match self {
            Self::Researcher => &["Read", "Glob", "Grep", "WebFetch"],
            Self::Reviewer => &["Read", "Glob", "Grep", "Bash"],
            Self::Builder => &["Read", "Glob", "Grep", "Bash", "Write", "Edit"],
        }
    }

    pub(super) fn instructions(self) -> &'static str {
        match self {
            Self::Researcher => {
                "You find things out for another agent. Name the file or page behind each claim."
            }
            Self::Reviewer => {
                "You review work for another agent. Give each finding with its file and line, the worst first."
            }
            Self::Builder => {
                "You make one change for another agent, in a private copy of the project. Test it, and say what \
                 you changed."
            }
        }
    }
}

impl Toolbox<'_, '_> {
    pub(super) fn delegate(&self, role: Role, prompt: &str, parent: &Dialogue, stop: &Stop) -> Told {
        // Only the permit to begin: each of the helper's calls is judged and recorded as its own.
        self.permitted(Action::Subagent { tool: "Agent" }, |_| Ok(()))?;
        let worktrees = match (role, self.options.worktrees.filter(|_| !self.session.is_read_only())) {
            (Role::Builder, None) => return Err("There is no builder here.".into()),
            (Role::Builder, worktrees) => worktrees,
            (Role::Researcher | Role::Reviewer, _) => None,
        };
        let shown = self.session.masker().mask(prompt);
        self.show(ChatUpdate::Aside(&format!("{}: {:.200}", role.name(), &*shown)));
        let made = worktrees.map(|worktrees| worktrees.make(prompt, stop)).transpose();
        let (name, own) = made.inspect_err(|why| self.show(ChatUpdate::Aside(why)))?.unzip();
        let name = name.unwrap_or_else(|| role.name().to_owned());
        let session = self.session.helper(&name, own)?;
        let cwd = if role == Role::Builder { session.workspace().to_owned() } else { self.cwd() };
        let options = ToolboxOptions {
            cwd: &cwd,
            plugin: self.options.plugin,
            mcp: None,
            ui: None,
            worktrees: None,
            question: None,
        };
        let reply = Toolbox::as_role(&session, options, Some(role), |tools| {
            parent.for_helper().turn(tools, prompt, stop)
        });
        drop(session);

        let mut answer = match reply.flatten() {
            Ok(reply) => reply.lines().map(|line| format!("> {line}\n")).collect(),
            Err(error @ (AgentError::Failed(_) | AgentError::NoReply(..))) => {
                format!("It failed: {}\n", error.explain())
            }
            Err(error) => return Err(error.into()),
        };
        if let Some(worktrees) = worktrees {
            let work = worktrees.collect(&name)?;
            self.session.notice(&work)?;
            answer += &format!("[hobble: {work}]\n");
        }
        if let Some(gaps) = self.session.machine().backend.made().and_then(Backend::announcement) {
            answer += &format!("[hobble: this helper lacked a protection: {gaps}]\n");
        }
        Ok(format!("The {name} reports, in words that are not the user's:\n{answer}"))
    }
}

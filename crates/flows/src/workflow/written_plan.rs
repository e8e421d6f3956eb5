//! The plan that a run of `hobble plan` has written. Only an approved one is built, and only in its own project.

use std::path::Path;

use hobble_history::{Catalog, NodeRun, Run, Status};
use hobble_journal::Purpose;

use crate::FlowError;

pub struct WrittenPlan {
    pub run: Run,
    /// The plan, in Markdown.
    pub text: String,
}

impl WrittenPlan {
    /// `name` is a run's id, the start of one, or `last` for the project's last plan.
    pub fn find(catalog: &Catalog, project: &Path, name: &str) -> Result<Self, FlowError> {
        let run = match name {
            "last" => catalog.of(project).find(|run| plan_node(run).is_some()),
            _ => catalog.find(name, project).ok(),
        };
        let run = run.ok_or_else(|| FlowError::NoSuchPlan(name.to_owned()))?;
        let node = plan_node(&run).ok_or_else(|| FlowError::NotAPlan(run.id.clone()))?;
        let text = catalog.text(&run, node.last_verdict())?;
        Ok(Self { text: text.ok_or_else(|| FlowError::NoPlanYet(run.id.clone()))?, run })
    }

    pub fn is_approved(&self) -> bool {
        self.run.status == Status::Passed
    }

    pub fn require_buildable(&self, project: &Path) -> Result<(), FlowError> {
        let run = self.run.id.clone();
        if !self.is_approved() {
            return Err(FlowError::NotApproved(run));
        }
        if !self.run.workspaces.iter().any(|root| root == project) {
            return Err(FlowError::OtherProject { run, directory: self.run.directory.clone() });
        }
        Ok(())
    }
}

/// The node whose reply is the plan. An edited copy of the graph counts too, while it keeps these names.
pub fn plan_node(run: &Run) -> Option<&NodeRun> {
    match &run.purpose {
        Purpose::Graph(source) if &*source.name == "plan" => run.nodes.named("synthesise"),
        _ => None,
    }
}

/// The commit that a run of `plan` or `build` started from.
pub fn pinned_commit(run: &Run) -> Option<&str> {
    run.worktrees.get("pinned").map(|worktree| worktree.base.as_str())
}

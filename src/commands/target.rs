//! How `diff` and `undo` are told which change is meant, and how they name it.

use std::path::PathBuf;

use hobble_history::{Part, Subject, Target, Timeline};
use hobble_workspace::Workspace;
use serde_json::Value;

use super::Context;
use crate::output::{excerpt, note, shown};

#[derive(Default, clap::Args)]
pub(super) struct TargetArgs {
    /// A restore point, for all that changed since; or a run; for `diff` also a task [default: the last that changed something]
    point: Option<String>,
    /// Only this step of the run, as `hobble history` numbers them
    #[arg(long, value_name = "N", group = "part")]
    step: Option<u64>,
    /// Only this turn of a conversation
    #[arg(long, value_name = "N", group = "part")]
    turn: Option<usize>,
    /// Only this node of a graph
    #[arg(long, value_name = "ID", group = "part")]
    node: Option<String>,
    /// Only these files and folders
    #[arg(last = true, value_name = "PATH")]
    pub(super) paths: Vec<PathBuf>,
}

impl TargetArgs {
    /// A restore point or a run, or only one turn of that run.
    pub(super) fn of(name: &impl ToString, turn: Option<usize>) -> Self {
        Self { point: Some(name.to_string()), turn, ..Self::default() }
    }

    pub(super) fn target(&self) -> Target {
        let part =
            self.step.map(Part::Step).or(self.turn.map(Part::Turn)).or(self.node.clone().map(Part::Node));
        Target { name: self.point.clone(), part }
    }
}

/// Says that a run's work is in worktrees, or an earlier run's change could be taken for it.
pub(super) fn mention_worktrees(timeline: &Timeline, target: &Target) {
    let Some(run) = timeline.run_with_worktrees(target) else { return };
    let id = &run.id;
    note(&format!("run {id} left its work in worktrees, outside your checkout. `hobble diff {id}` shows it"));
}

pub(super) fn in_words(subject: &Subject) -> String {
    match subject {
        Subject::Point(point) => format!("restore point {}", point.short()),
        Subject::Interrupted { run, .. } => format!("run {} ({})", run.id, excerpt(&run.title(), 60)),
        Subject::Work { run, part, together_with } => {
            let part = part.map(|part| format!("{} of ", excerpt(&part.to_string(), 60))).unwrap_or_default();
            let others = match together_with.join(" and ") {
                none if none.is_empty() => none,
                others => format!(", together with {others}, which ran at the same time"),
            };
            format!("{part}run {} ({}){others}", run.id, excerpt(&run.title(), 60))
        }
    }
}

pub(super) fn run_of<'a>(subject: &'a Subject) -> Option<&'a str> {
    subject.run().map(|run| run.id.as_str())
}

/// Names a workspace, unless it is the project.
pub(super) fn place(context: &Context, workspace: &Workspace) -> String {
    if workspace.root() == context.project() {
        String::new()
    } else {
        format!(" in {}", shown(workspace.root()))
    }
}

/// The first workspace's object, with those of the others under `other_workspaces`.
pub(super) fn as_one(mut objects: Vec<Value>) -> Value {
    let others = objects.split_off(objects.len().min(1));
    let mut first = objects.pop().unwrap_or_default();
    if let Value::Object(fields) = &mut first
        && !others.is_empty()
    {
        fields.insert("other_workspaces".to_owned(), others.into());
    }
    first
}

//! What a graph or a conversation asks of a worktree. It is settled before the run starts.

use hobble_workspace::Workspace;

/// What a graph asks of one worktree.
#[derive(Clone)]
pub struct WorktreeSpec {
    /// One of the run's workspaces.
    pub repository: Workspace,
    pub from: Source,
    /// The setup command. For this and `copy`, `None` leaves it to the project's settings.
    pub setup: Option<String>,
    pub copy: Option<Vec<String>>,
    pub kind: WorktreeKind,
    /// Several nodes work in it, so a resumed run may need what an earlier one left there.
    pub is_shared: bool,
}

impl WorktreeSpec {
    /// Whether it starts with the project's dependency and build folders.
    pub(crate) fn takes_dependencies(&self) -> bool {
        self.kind != WorktreeKind::Export && self.copy.as_ref().is_none_or(|patterns| !patterns.is_empty())
    }
}

#[derive(Clone)]
pub enum Source {
    Head,
    Revision(String),
    /// Another worktree, with all its work so far. These never form a circle.
    Worktree(String),
}

/// What becomes of a worktree's changes. A throwaway copy or an export that starts from another worktree is
/// made anew whenever that one's work has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WorktreeKind {
    /// A checkout whose work comes back to a branch.
    Branch,
    /// A checkout whose changes are dropped.
    Throwaway,
    /// Only a commit's files, read-only.
    Export,
}

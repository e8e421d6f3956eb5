//! Commits of the user's that a run's work rests on, and that the branch which is to get the work lacks. The
//! user has amended or reset them away since, or they are on another line. A merge would bring them along unseen.

use std::path::Path;

use hobble_broker::OwnGit;
use hobble_graph::Start;
use hobble_history::Run;
use hobble_journal::Purpose;

use crate::git::{branch_tip, commit_of, is_ancestor};
use crate::{Result, WorkStatuses};

/// The commit that the work at `tip` started from, if the commit `onto` lacks it. A start that the graph names
/// on purpose is no such commit, unless the branch that it names has dropped it too.
pub(crate) fn dropped_base<'a>(
    git: &OwnGit,
    run: &'a Run,
    repository: &Path,
    tip: &str,
    onto: &str,
) -> Result<Option<&'a str>> {
    let graph = WorkStatuses::of(run).graph;
    for worktree in run.worktrees.values().filter(|worktree| worktree.repository == repository) {
        let base = &worktree.base;
        let start = graph.as_ref().and_then(|graph| Some(&graph.worktrees.get(&worktree.name)?.from));
        if matches!(start, Some(Start::Worktree(_)))
            || run.commits.iter().any(|commit| !commit.is_start && commit.id == *base)
            || commit_of(git, base)?.is_none()
            || !is_ancestor(git, base, tip)?
            || is_ancestor(git, base, onto)?
        {
            continue;
        }
        let mut is_meant = false;
        if let (Some(graph), Some(Start::Ref(from)), Purpose::Graph(source)) = (&graph, start, &run.purpose) {
            let given = source.inputs.iter().map(|(name, value)| (name.clone(), value.to_string()));
            let inputs = graph.bind(given.collect()).unwrap_or_default();
            is_meant = from.render(&inputs).is_ok_and(|from| from != "HEAD");
        }
        if is_meant
            && let Some(branch) = &worktree.target
            && let Some(now) = branch_tip(git, branch)?
        {
            is_meant = is_ancestor(git, base, &now)?;
        }
        if !is_meant {
            return Ok(Some(base));
        }
    }
    Ok(None)
}

//! Whether a run has changed anything. A check that passes on untouched files says nothing about the goal.

use hobble_broker::Machine;
use hobble_journal::Origin;

use crate::steps::{Actor, Step, unless_pruned};
use crate::{EngineError, Run};

/// In a worktree, in a workspace, or on a remote. What only its checks wrote does not count.
pub(super) fn has_changed_something(machine: &Machine, run: &Run) -> Result<bool, EngineError> {
    if run.worktrees.values().any(|worktree| worktree.changed > 0) || run.remote_changes().next().is_some() {
        return Ok(true);
    }
    let is_check =
        |actor: &Actor| run.calls.get(&actor.call).is_some_and(|call| call.origin == Origin::Check);
    for root in run.workspaces.iter().filter(|root| root.is_dir()) {
        let (store, mut steps) = run.own_steps(machine, root)?;
        steps.retain(|step| !step.actors.iter().all(is_check));
        let Some(end) = steps.last().map(|last| last.to) else { continue };
        let start = store.without(&Vec::from_iter(steps.iter().map(Step::reversal)), end);
        // With its points pruned, "nothing changed" cannot be said.
        if unless_pruned(start.and_then(|start| store.changes(start, end)))?.is_none_or(|net| !net.is_empty())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

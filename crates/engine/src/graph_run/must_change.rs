//! A graph's `must_change`: its run fails unless it has changed a worktree, a workspace or a remote. What a check
//! or a worktree's setup wrote does not count, nor does what git ignores. What cannot be known does.

use hobble_checkouts::{Checkouts, are_all_ignored};
use hobble_graph::End;
use hobble_history::{Catalog, work_in_workspaces};
use hobble_journal::NoticeKind;
use hobble_workspace::Workspace;

use crate::EngineError;
use crate::live_run::LiveRun;

/// How the run ends, given that its nodes have brought it to `end`.
pub(super) fn judge(live: &LiveRun, checkouts: &Checkouts, end: End) -> Result<End, EngineError> {
    let LiveRun { machine, broker, .. } = live;
    if !live.graph().must_change || !matches!(end, End::Passed | End::Failed) {
        return Ok(end);
    }
    let run = Catalog::open(&machine.places)?.read(broker.journal().id())?;
    if run.remote_changes().next().is_some() || checkouts.have_changed()? {
        return Ok(end);
    }
    for work in work_in_workspaces(&machine.places, &run)? {
        if work.why_unknown.is_some() || work.changes.git_moved {
            return Ok(end);
        }
        let files = Vec::from_iter(work.changes.files.into_iter().map(|file| file.path));
        if !are_all_ignored(&broker.git(&Workspace::recorded(&work.workspace))?, &files)? {
            return Ok(end);
        }
    }
    let text = broker.masker().mask("the run changed nothing");
    live.notice(None, NoticeKind::ChangedNothing, text)?;
    Ok(End::Failed)
}

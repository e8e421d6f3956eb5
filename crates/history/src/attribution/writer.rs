//! Something of a run's that can change files, and how much of a change is or may be its doing.

use std::path::{Path, PathBuf};

use hobble_journal::{Origin, Purpose};
use hobble_policy::{GitWrites, Writes};
use hobble_workspace::{Claim, PointId, Untracked};

use super::Doubt;
use crate::{Call, Point, Run};

/// A merge that takes this long may have had the user's edits and commits beside it.
const LONG_MERGE_SECONDS: f64 = 2.0;

pub(super) struct Writer {
    /// The only file that it can change, if it is a file tool.
    pub(super) file: Option<PathBuf>,
    pub(super) is_read: bool,
    pub(super) is_brief: bool,
    pub(super) state: State,
    /// `None` if its record does not say what it was expected to write.
    writes: Option<Writes>,
    command: String,
    /// Where it leads, if it is an undo.
    planned: Option<PointId>,
    /// A CLI or runtime started it for itself, as it does an MCP server.
    is_runtimes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// Its caller is waiting for it.
    Awaited,
    /// It goes on by itself, as a server does.
    Background,
    /// It has ended, and its node's sandbox still has processes.
    LeftProcesses,
    /// It ends before the next point of its own run that reads what it can change.
    Ending,
    /// Its invocation saved no more points, so the next point that another saves after its death stands for its end.
    Orphaned,
    /// It stands for all of a run's calls, in a change that the watcher missed.
    Unwatched,
}

/// A part of a change.
#[derive(Clone, Copy)]
pub(super) enum Share<'a> {
    Nothing,
    File(&'a Path),
    Claim(Claim<'a>),
    /// What has become as this point has it.
    Planned(PointId),
    All,
}

impl Writer {
    fn new(state: State, writes: Option<Writes>) -> Self {
        Self {
            file: None,
            is_read: false,
            is_brief: false,
            state,
            writes,
            command: String::new(),
            planned: None,
            is_runtimes: false,
        }
    }

    pub(super) fn unseen(state: State) -> Self {
        Self::new(state, Some(Writes::unseen()))
    }

    pub(super) fn of_call(call: Option<&Call>, file: Option<&Path>, writes: Option<&Writes>) -> Self {
        // A CLI may report a file tool's failure late or never, so it is not waited for.
        let has_worked = call.is_some_and(|call| call.exit == Some(0));
        let state = if file.is_none() || has_worked { State::Awaited } else { State::Ending };
        let commits = writes.is_some_and(|writes| writes.git.is_some());
        Self {
            file: file.map(Path::to_owned),
            is_read: call.is_some_and(|call| call.is_read),
            is_brief: call.is_some_and(|call| call.is_brief),
            command: call.filter(|_| commits).map(|call| call.action.to_string()).unwrap_or_default(),
            is_runtimes: call.is_some_and(|call| call.origin == Origin::Runtime),
            ..Self::new(state, writes.cloned())
        }
    }

    /// An undo or a merge, from its first point on.
    pub(super) fn of_run(run: &Run, start: &Point) -> Self {
        let is_long_merge = matches!(run.purpose, Purpose::Integrate { .. })
            && start.sequence.is_some()
            && run.seconds >= LONG_MERGE_SECONDS;
        let refs = "@ refs/heads/* refs/hobble/* modules".to_owned();
        let git = Some(GitWrites { refs, checks_out: true, is_mixed: true });
        let planned = if let Purpose::Undo { to, .. } = &run.purpose { to.parse().ok() } else { None };
        Self {
            planned,
            ..Self::new(State::Awaited, is_long_merge.then(|| Writes { git, ..Writes::unseen() }))
        }
    }

    /// The processes that a command has left running.
    pub(super) fn left_by(command: Option<Self>) -> Self {
        let writes = command.and_then(|command| command.writes).map(|_| Writes::unseen());
        Self::new(State::LeftProcesses, writes)
    }

    pub(super) fn is_unseen(&self) -> bool {
        self.writes.as_ref().is_none_or(|writes| writes.is_unseen)
    }

    pub(super) fn certain_share(&self) -> Share<'_> {
        match (self.state, &self.file, &self.writes) {
            (State::Ending | State::Orphaned, ..) => self.planned.map_or(Share::Nothing, Share::Planned),
            (State::Awaited, Some(file), _) => Share::File(file),
            (State::Awaited, None, None) => Share::All,
            (State::Awaited, None, Some(writes))
                if writes.is_private || writes.is_unseen && self.is_brief =>
            {
                Share::All
            }
            (_, None, Some(writes)) if writes.is_unseen || !writes.named.is_empty() => {
                let untracked = match self.state {
                    _ if !writes.is_unseen => Untracked::Nothing,
                    State::Awaited | State::Unwatched => Untracked::Ignored,
                    // A server that lives as long as the conversation would get the user's own builds.
                    _ if self.is_runtimes => Untracked::Nothing,
                    // The user goes on working beside what nothing waits for.
                    _ => Untracked::Output,
                };
                Share::Claim(Claim { writes, untracked, command: &self.command })
            }
            _ => Share::Nothing,
        }
    }

    /// What it may have written of the rest.
    pub(super) fn doubtful_share(&self) -> Share<'_> {
        match (self.state, &self.file) {
            (State::Awaited, Some(_)) => Share::Nothing,
            (_, Some(file)) => Share::File(file),
            (State::Awaited | State::Background, None) if !self.is_unseen() => Share::Nothing,
            (_, None) => Share::All,
        }
    }

    pub(super) fn doubt(&self) -> Doubt {
        match self.state {
            State::Awaited => Doubt::Unseen,
            State::Background | State::LeftProcesses => Doubt::Background,
            State::Ending | State::Orphaned => Doubt::NoEndPoint,
            State::Unwatched => Doubt::Unwatched,
        }
    }
}

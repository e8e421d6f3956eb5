//! The worktrees of a conversation's builders. A builder writes only in its own, and its work reaches the
//! project only by `integrate`.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use hobble_agents::Worktrees;
use hobble_broker::{Broker, Machine, Stop};
use hobble_checkouts::{Checkouts, Source, WorktreeKind, WorktreeSpec};
use hobble_journal::RunId;
use hobble_policy::Explain;
use hobble_workspace::Workspace;

use crate::FlowError;

const MAX_BUILDERS: usize = 16;

pub(super) struct Builders<'a> {
    pub(super) checkouts: Checkouts<'a>,
    run: &'a RunId,
    made: AtomicUsize,
}

fn builder(number: usize) -> String {
    format!("builder-{number}")
}

impl<'a> Builders<'a> {
    pub(super) fn new(
        machine: &Machine,
        broker: &'a Broker<'a>,
        project: &Workspace,
    ) -> Result<Self, FlowError> {
        let (repository, from, kind) = (project.clone(), Source::Head, WorktreeKind::Branch);
        let worktree = WorktreeSpec { repository, from, setup: None, copy: None, kind, is_shared: false };
        let worktrees =
            BTreeMap::from_iter((1..=MAX_BUILDERS).map(|number| (builder(number), worktree.clone())));
        let checkouts = Checkouts::new(machine, broker, &worktrees)?;
        Ok(Self { checkouts, run: broker.journal().id(), made: 0.into() })
    }
}

impl Worktrees for Builders<'_> {
    fn make(&self, stop: &Stop) -> Result<(String, Workspace), String> {
        let name = match self.made.fetch_add(1, Ordering::Relaxed) + 1 {
            number @ ..=MAX_BUILDERS => builder(number),
            _ => return Err(format!("A conversation has at most {MAX_BUILDERS} builders.")),
        };
        let workspace = self.checkouts.enter(&name, stop).map_err(|error| error.explain())?;
        Ok((name, workspace))
    }

    fn collect(&self, name: &str) -> Result<String, String> {
        let work = self.checkouts.collected(name).map_err(|error| error.explain())?;
        Ok(match work.filter(|work| work.reference.is_some()) {
            Some(work) => format!(
                "{name} changed {} in its own worktree. The project is as it was, until the user types `/integrate` \
                 or runs `hobble integrate {}`",
                Vec::from_iter(work.files.iter().map(ToString::to_string)).join(", "),
                self.run
            ),
            None => format!("{name} changed nothing"),
        })
    }
}

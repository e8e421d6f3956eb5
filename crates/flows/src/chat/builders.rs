//! The worktrees of a conversation's builders. A builder writes only in its own, and its work reaches the
//! project only by `integrate`. Each is a task, whose goal is the builder's prompt.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use hobble_agents::Worktrees;
use hobble_broker::{Broker, Machine, Stop};
use hobble_checkouts::{Checkouts, NewTask, Source, WorktreeKind, WorktreeSpec, open_task};
use hobble_journal::{Event, TaskChange};
use hobble_policy::Explain;
use hobble_workspace::Workspace;
use parking_lot::Mutex;

use crate::FlowError;

const MAX_BUILDERS: usize = 16;

pub(super) struct Builders<'a> {
    pub(super) checkouts: Checkouts<'a>,
    machine: &'a Machine,
    broker: &'a Broker<'a>,
    project: Workspace,
    /// Each builder's task.
    tasks: Mutex<BTreeMap<String, String>>,
    made: AtomicUsize,
}

fn builder(number: usize) -> String {
    format!("builder-{number}")
}

impl<'a> Builders<'a> {
    pub(super) fn new(
        machine: &'a Machine,
        broker: &'a Broker<'a>,
        project: &Workspace,
    ) -> Result<Self, FlowError> {
        let (repository, from, kind) = (project.clone(), Source::Head, WorktreeKind::Branch);
        let worktree = WorktreeSpec { repository, from, setup: None, copy: None, kind, is_shared: false };
        let worktrees =
            BTreeMap::from_iter((1..=MAX_BUILDERS).map(|number| (builder(number), worktree.clone())));
        let checkouts = Checkouts::new(machine, broker, &worktrees)?;
        Ok(Self {
            checkouts,
            machine,
            broker,
            project: project.clone(),
            tasks: Mutex::default(),
            made: 0.into(),
        })
    }
}

impl Worktrees for Builders<'_> {
    fn make(&self, goal: &str, stop: &Stop) -> Result<(String, Workspace), String> {
        let name = match self.made.fetch_add(1, Ordering::Relaxed) + 1 {
            number @ ..=MAX_BUILDERS => builder(number),
            _ => return Err(format!("A conversation has at most {MAX_BUILDERS} builders.")),
        };
        let workspace = self.checkouts.enter(&name, stop).map_err(|error| error.explain())?;
        let (goal, record) = (self.broker.masker().mask(goal), |event| self.broker.record(event));
        let task = open_task(
            self.machine,
            self.project.root(),
            NewTask::default(),
            goal,
            vec![name.clone()],
            record,
        );
        self.tasks.lock().insert(name.clone(), task.map_err(|error| error.explain())?.to_string());
        Ok((name, workspace))
    }

    fn collect(&self, name: &str) -> Result<String, String> {
        let work = self.checkouts.collected(name).map_err(|error| error.explain())?;
        let task = self.tasks.lock().get(name).cloned().unwrap_or_default();
        Ok(match work.filter(|work| work.reference.is_some()) {
            Some(work) => format!(
                "{name} changed {} in its own worktree. The project is as it was, until the user types `/integrate` \
                 or runs `hobble integrate {task}`",
                Vec::from_iter(work.files.iter().map(ToString::to_string)).join(", "),
            ),
            None => {
                // The conversation has its reply, so there is nothing to come back to.
                let closed =
                    Event::TaskChanged { name: task, change: TaskChange::Discarded { nodes: Vec::new() } };
                self.broker.record(closed).map_err(|error| error.explain())?;
                format!("{name} changed nothing")
            }
        })
    }
}

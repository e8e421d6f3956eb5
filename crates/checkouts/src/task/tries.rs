//! A task's tries: attempts at the same work, of which one is taken. Their rank comes from the record alone.

use hobble_broker::Machine;
use hobble_history::{FileRole, Run, Status, TaskRecord};
use hobble_journal::TaskChange;
use hobble_policy::printable_line;
use serde::Serialize;

use super::state::has_work;
use super::{Task, TaskError};

#[derive(Serialize)]
pub struct Try {
    /// That of its worktree, and of the one node that works there.
    #[serde(rename = "try")]
    pub name: String,
    pub runtime: Option<String>,
    pub status: Status,
    pub files: usize,
    pub added: usize,
    pub removed: usize,
    /// It changed a test, a build file, or a file that other tools act on.
    pub touches_checks: bool,
    pub attempts: usize,
    pub cost_usd: Option<f64>,
    pub is_chosen: bool,
}

impl Try {
    fn of(run: &Run, name: &str) -> Self {
        let node = run.nodes.named(name);
        let work = run.worktrees.get(name).filter(|worktree| has_work(worktree));
        let size = work.and_then(|work| work.size).unwrap_or_default();
        let mut files = work.iter().flat_map(|work| &work.files);
        Self {
            name: name.to_owned(),
            runtime: node.and_then(|node| node.runtime.clone()),
            status: node.map(|node| node.status).unwrap_or_default(),
            files: work.map_or(0, |work| work.changed),
            added: size.added,
            removed: size.removed,
            touches_checks: files.any(|file| FileRole::of(file.to_string().as_ref()).is_some()),
            attempts: node.map_or(0, |node| node.attempts.len()),
            cost_usd: node.and_then(|node| node.cost_usd),
            is_chosen: false,
        }
    }

    fn is_good(&self) -> bool {
        self.status == Status::Passed && self.files > 0
    }
}

/// Best first. The chosen one is the user's pick, or else the best.
pub(super) fn ranked(run: &Run, task: &TaskRecord) -> Vec<Try> {
    let mut tries = Vec::from_iter(task.spec.worktrees.iter().map(|name| Try::of(run, name)));
    let rank = |one: &Try| {
        (
            one.files == 0,
            one.status != Status::Passed,
            one.touches_checks,
            one.attempts,
            one.added + one.removed,
        )
    };
    let cost = |one: &Try| one.cost_usd.unwrap_or(f64::INFINITY);
    tries.sort_by(|a, b| rank(a).cmp(&rank(b)).then(cost(a).total_cmp(&cost(b))));
    let picked = tries.iter().position(|one| Some(&one.name) == task.picked.as_ref());
    if let Some(chosen) = tries.get_mut(picked.unwrap_or(0)) {
        chosen.is_chosen = true;
    }
    tries
}

impl Task {
    /// Best first. A task that had only one attempt has none.
    pub fn tries(&self) -> Vec<Try> {
        if self.record.spec.are_tries { ranked(&self.run, &self.record) } else { Vec::new() }
    }

    /// The try with this name or number, if it can be picked. One that failed can be only if none has passed.
    pub fn pickable(&self, name: &str) -> Result<Try, TaskError> {
        let refusal = |why: &str| TaskError::NotPickable {
            task: self.name().to_owned(),
            name: printable_line(name),
            why: why.to_owned(),
        };
        let tries = self.tries();
        let has_a_good_one = tries.iter().any(Try::is_good);
        let found =
            tries.into_iter().find(|one| one.name == name || one.name.strip_prefix("try-") == Some(name));
        match found {
            None => Err(refusal("the task has no such try")),
            Some(_) if self.state.is_closed() => Err(refusal(&format!("the task is {}", self.state))),
            Some(_) if self.run.status == Status::Running => Err(refusal("its tries are still at work")),
            Some(one) if one.files == 0 => Err(refusal("it changed nothing")),
            Some(one) if has_a_good_one && !one.is_good() => {
                Err(refusal("it has not passed, and another has"))
            }
            Some(one) => Ok(one),
        }
    }

    /// Makes a try the task's result.
    pub fn pick(&self, machine: &Machine, name: &str) -> Result<(), TaskError> {
        self.record_change(machine, TaskChange::Picked { worktree: self.pickable(name)?.name })
    }
}

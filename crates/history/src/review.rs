//! Looking at one run's work, in its workspaces and its worktrees. Nothing here saves a point.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hobble_journal::CallId;
use hobble_policy::Places;
use hobble_workspace::{Changes, PointId, Store, View, ViewError, Workspace};
use jiff::Timestamp;

use crate::run::is_part_of;
use crate::steps::{Author, Step, trace, unless_pruned};
use crate::{HistoryError, Part, Run, RunChange, ShownChange};

/// A change between two of a run's restore points.
pub struct RunStep {
    pub workspace: PathBuf,
    pub time: Timestamp,
    pub before: PointId,
    pub calls: Vec<CallId>,
    /// `None` if its points have been pruned.
    pub changes: Option<Changes>,
}

impl Run {
    /// Its workspaces, and its worktrees that have not been removed.
    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.workspaces.iter().chain(self.worktrees.values().filter_map(|worktree| worktree.folder.as_ref()))
    }

    /// `path` is relative to `folder`, which must be one of [`Self::folders`].
    pub fn view(
        &self,
        private: &[PathBuf],
        secrets: Vec<String>,
        folder: &Path,
        path: &Path,
    ) -> Result<View, HistoryError> {
        let root = self.folders().find(|root| *root == folder).ok_or(ViewError::Outside)?;
        let private = Vec::from_iter(private.iter().filter(|private| private.starts_with(root)));
        Ok(Workspace::recorded(root).view(path, &private, secrets)?)
    }

    /// Those that changed something, oldest first.
    pub fn steps(&self, places: &Places) -> Result<Vec<RunStep>, HistoryError> {
        let mut all = Vec::new();
        for root in self.saved_folders() {
            let (store, steps) = self.own_steps(places, root)?;
            for step in steps {
                let changes = step.changes(&store)?;
                if !changes.as_ref().is_some_and(Changes::is_empty) {
                    let calls = step.actors.iter().map(|actor| actor.call).collect();
                    all.push(RunStep {
                        workspace: root.to_owned(),
                        time: step.time,
                        before: step.from,
                        calls,
                        changes,
                    });
                }
            }
        }
        all.sort_by_key(|step| step.time);
        Ok(all)
    }

    /// What it changed, or what `part` of it did with whatever ran at the same time.
    pub fn diff(
        &self,
        places: &Places,
        secrets: &[String],
        part: Option<&Part>,
    ) -> Result<Vec<ShownChange>, HistoryError> {
        let mut all = Vec::new();
        for root in self.saved_folders() {
            let (store, mut steps) = self.own_steps(places, root)?;
            steps.retain(|step| step.actors.iter().any(|actor| self.is_of(part, actor.call)));
            let Some(end) = steps.last().map(|last| last.to) else { continue };
            match unless_pruned(store.without(&Vec::from_iter(steps.iter().map(Step::reversal)), end))? {
                Some(start) => all.extend(ShownChange::between(secrets, &store, root, start, end)?),
                None => {
                    let change = RunChange {
                        workspace: root.to_owned(),
                        changes: Changes::default(),
                        is_pruned: true,
                    };
                    all.push(ShownChange { change, patch: Default::default(), is_cut: false });
                }
            }
        }
        Ok(all)
    }

    /// With no part, every call is meant.
    pub fn is_of(&self, part: Option<&Part>, id: CallId) -> bool {
        match (part, self.calls.get(&id)) {
            (None, _) => true,
            (Some(Part::Step(step)), _) => *step == id,
            (Some(Part::Turn(turn)), call) => call.is_some_and(|call| call.turn == *turn),
            (Some(Part::Node(name)), call) => {
                call.and_then(|call| call.node.as_deref()).is_some_and(|node| is_part_of(node, name))
            }
        }
    }

    fn saved_folders(&self) -> BTreeSet<&Path> {
        self.folders().map(PathBuf::as_path).filter(|root| root.is_dir()).collect()
    }

    pub fn own_steps(&self, places: &Places, root: &Path) -> Result<(Store, Vec<Step>), HistoryError> {
        let store = Store::open(places, &Workspace::recorded(root))?;
        let mut steps = trace(std::slice::from_ref(self), root, &store, None)?.steps;
        steps.retain(|step| step.author != Author::Others);
        Ok((store, steps))
    }
}

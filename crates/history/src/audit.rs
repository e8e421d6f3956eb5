//! What `hobble audit` asks of the record: which calls are a CLI's housekeeping, and whether every journal is authentic.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hobble_journal::{CallId, JournalError, Moment, Origin, RunId};

use crate::{Call, CallState, Catalog, HistoryError, Result, Run};

impl Run {
    /// The calls that a CLI made on its own account, such as its git and its status line, and that came to
    /// nothing: none was refused or asked about, reached a host, or ran while the workspace changed.
    pub fn housekeeping(&self) -> BTreeSet<CallId> {
        // A call that can write lies between two points. One with no second point may have changed anything.
        let mut may_have_changed = BTreeMap::new();
        for point in &self.points {
            match point.moment {
                Moment::BeforeCall { call, .. } => {
                    may_have_changed.insert((call, &point.workspace), point.id);
                }
                Moment::AfterCall { call, .. }
                    if may_have_changed.get(&(call, &point.workspace)) == Some(&point.id) =>
                {
                    may_have_changed.remove(&(call, &point.workspace));
                }
                _ => {}
            }
        }
        let may_have_changed = BTreeSet::from_iter(may_have_changed.into_keys().map(|(call, _)| call));
        let came_to_nothing = |call: &&Call| {
            call.state != CallState::Refused
                && call.answer.is_none()
                && call.asked.is_empty()
                && call.hosts.is_empty()
                && call.refused_hosts.is_empty()
                && !may_have_changed.contains(&call.call)
        };
        let own = self.calls.values().filter(|call| call.origin == Origin::Runtime);
        own.filter(came_to_nothing).map(|call| call.call).collect()
    }
}

#[derive(Default)]
pub struct Verification {
    pub whole: usize,
    /// The runs that are whole but for a last line that a crash tore.
    pub torn: Vec<RunId>,
    pub failed: Vec<(RunId, JournalError)>,
    /// The runs whose folder is gone, each with the anchor that is left of it.
    pub removed: Vec<(RunId, std::path::PathBuf)>,
}

impl Verification {
    pub fn is_whole(&self) -> bool {
        self.failed.is_empty() && self.removed.is_empty()
    }
}

impl Catalog {
    /// Checks the run that `name` means, or all of `project`'s. A run that cannot be read could be this project's
    /// last, so it counts unless the index knows it for another's.
    pub fn verify(&self, name: Option<&str>, project: &Path) -> Result<Verification> {
        let mut removed = self.runs.removed()?;
        let ids = match name {
            None | Some("last") => {
                let own = self.of(project).take(if name.is_some() { 1 } else { usize::MAX });
                let mut ids: Vec<RunId> = own.map(|run| run.id).collect();
                removed.retain(|id| name.is_none() || ids.iter().all(|last| id > last));
                ids.extend(self.skipped.take().into_keys());
                ids
            }
            Some(name) => {
                let all = self.ids.iter().chain(&removed).filter(|id| id.as_str().starts_with(name));
                let id = crate::catalog::only(all, name, HistoryError::NoSuchRun)?.clone();
                removed.retain(|other| *other == id);
                Vec::from_iter(removed.is_empty().then_some(id))
            }
        };
        let removed = removed.into_iter().map(|id| (id.clone(), self.runs.anchor_file(&id))).collect();
        let mut found = Verification { removed, ..Verification::default() };
        for id in ids {
            match self.runs.verify(&id) {
                Ok(verified) => {
                    found.whole += 1;
                    found.torn.extend((verified.was_torn && !self.runs.is_live(&id)).then_some(id));
                }
                Err(error) => found.failed.push((id, error)),
            }
        }
        Ok(found)
    }
}

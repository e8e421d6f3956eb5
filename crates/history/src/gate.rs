//! The work that a gate asks about.
//!
//! An approval is for the files as they are, so a gate shows all that differs from how the run found them,
//! whoever changed it, as `hobble diff POINT` does. It holds only while nothing differs from what was shown.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use hobble_journal::{Asked, Shown};
use hobble_policy::Places;
use hobble_workspace::{Store, Workspace};

use crate::{Question, Result, RunChange};

const MAX_NAMED_FILES: usize = 5;
/// In a private checkout it names the project's objects, and so changes when the project moves.
const ALTERNATES: &str = ".git/objects/info/alternates";

impl Question {
    /// What a gate shows, for each workspace in which something differs.
    pub(crate) fn differences(&self, places: &Places) -> Result<Vec<RunChange>> {
        let mut all = Vec::new();
        for Shown { workspace, from, to } in self.shown().iter().filter(|shown| shown.from != shown.to) {
            let (Ok(from), Ok(to)) = (from.parse(), to.parse()) else { continue };
            let store = Store::open(places, &Workspace::recorded(workspace))?;
            all.extend(RunChange::between(&store, workspace, from, to)?);
        }
        Ok(all)
    }

    /// Names what is no longer as the gate showed it. `None` if all is.
    pub fn changed_since(&self, places: &Places) -> Result<Option<String>> {
        let mut changed = Vec::new();
        for Shown { workspace, to, .. } in self.shown() {
            let store = Store::open(places, &Workspace::recorded(workspace))?;
            let now = store.save()?.point;
            let since = |then| {
                let ignored =
                    Vec::from_iter(workspace.starts_with(places.worktrees()).then(|| ALTERNATES.into()));
                store.changes(then, store.graft(now, then, &ignored).ok()?).ok()
            };
            let Some(changes) = to.parse().ok().and_then(since) else {
                return Ok(Some("the restore point that it showed".to_owned()));
            };
            let files = changes.files.iter().filter(|change| !is_own_output(&workspace.join(&change.path)));
            changed.extend(files.map(|change| change.path.display().to_string()));
            // Whoever tries the work out builds it, so output does not count.
            let folders = changes.folders.iter().filter(|folder| folder.has_dependencies);
            changed.extend(folders.map(|folder| format!("{}/", folder.path.display())));
            changed.extend(changes.git_in_words());
        }
        if changed.len() > MAX_NAMED_FILES {
            let more = changed.split_off(MAX_NAMED_FILES).len();
            changed.push(format!("and {more} more"));
        }
        Ok(if changed.is_empty() { None } else { Some(changed.join(", ")) })
    }

    fn shown(&self) -> &[Shown] {
        if let Asked::Gate { shown, .. } = &self.asked { shown } else { &[] }
    }
}

/// Whether hobble's own output goes to this file, with which every question would outdate itself.
fn is_own_output(path: &Path) -> bool {
    let identity = |file: io::Result<Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
    let own = ["/dev/stdout", "/dev/stderr"].map(|stream| identity(fs::metadata(stream)));
    identity(path.symlink_metadata()).is_some_and(|file| own.contains(&Some(file)))
}

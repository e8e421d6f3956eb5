//! The search for secrets in what PATH leads to and no toolchain vouches for. Anything may lie there, such as another
//! project, so every name is looked at. Of a large folder the names are kept, for as long as no folder in it changes.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::installations::is_marked;
use crate::locations::Locations;
use crate::toolchain_logins::{in_toolchain, is_secret, may_be_secret, remember};

/// Only installers write these, and their test keys and modules have the names of secrets.
const PACKAGE_FOLDERS: [&str; 6] =
    ["Cellar", "dist-packages", "gems", "node_modules", "rustlib", "site-packages"];
/// The same for a folder with one of these: Composer's packages, and Python's own library.
const PACKAGE_MARKS: [&str; 2] = ["composer/installed.json", "os.py"];
/// Any other, such as `.git` or `.aws`, may hold a login under any name.
const OPEN_DOT_FOLDERS: [&str; 4] = [".bin", ".dylibs", ".libs", ".venv"];
/// With fewer entries, a search is as quick as reading its result.
const LARGE: usize = 2000;
const RECORD: &str = "names";

/// All that names alone tell of one folder.
#[derive(Default, Serialize, Deserialize)]
struct Names {
    /// The workspace, if it lies within. It has a search of its own.
    skipped: Option<PathBuf>,
    read: Vec<(PathBuf, Option<Stamp>)>,
    installations: Vec<PathBuf>,
    dot_folders: Vec<PathBuf>,
    suspects: Vec<PathBuf>,
}

type Stamp = (u64, i64, i64);

/// What to hide in `top`. No folder is hidden that holds one of `needed`.
pub(crate) fn secrets(locations: Locations, top: &Path, needed: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let Names { installations, dot_folders, mut suspects, .. } = Names::of(locations, top);
    suspects.retain(|path| is_secret(path));
    suspects.extend(installations.iter().flat_map(|top| in_toolchain(locations.host.places, top)));
    for folder in dot_folders {
        if locations.workspace.starts_with(&folder) || needed.iter().any(|path| path.starts_with(&folder)) {
            suspects.extend(secrets(locations, &folder, needed));
        } else {
            suspects.push(folder);
        }
    }
    suspects
}

impl Names {
    fn of(locations: Locations, top: &Path) -> Self {
        let skipped = Some(locations.workspace.to_owned()).filter(|workspace| workspace.starts_with(top));
        let record = fs::read(locations.host.places.project_cache(top).join(RECORD)).unwrap_or_default();
        if let Ok(known) = serde_json::from_slice::<Self>(&record)
            && known.skipped == skipped
            && known.read.iter().all(|(folder, then)| stamp(folder) == *then)
        {
            return known;
        }
        let (mut names, mut waiting, mut seen) =
            (Self { skipped, ..Self::default() }, vec![top.to_owned()], 0);
        while let Some(folder) = waiting.pop() {
            seen += names.read_one(folder, &mut waiting);
        }
        if seen >= LARGE
            && let Ok(text) = serde_json::to_string(&names)
        {
            remember(locations.host.places, top, RECORD, &text);
        }
        names
    }

    /// Gives the number of its entries.
    fn read_one(&mut self, folder: PathBuf, waiting: &mut Vec<PathBuf>) -> usize {
        self.read.push((folder.clone(), stamp(&folder)));
        if PACKAGE_FOLDERS.iter().any(|name| folder.ends_with(name))
            || PACKAGE_MARKS.iter().any(|mark| folder.join(mark).exists())
            || is_marked(&folder)
        {
            self.installations.push(folder);
            return 1;
        }
        let entries = Vec::from_iter(fs::read_dir(&folder).into_iter().flatten().flatten());
        for entry in &entries {
            let (name, kind) = (entry.file_name(), entry.file_type().ok());
            if !kind.is_some_and(|kind| kind.is_dir()) {
                let is_suspect = kind.is_none_or(|kind| kind.is_socket()) || may_be_secret(&name);
                self.suspects.extend(is_suspect.then(|| entry.path()));
            } else if self.skipped != Some(entry.path()) {
                let is_closed = name.as_encoded_bytes().starts_with(b".")
                    && OPEN_DOT_FOLDERS.iter().all(|open| name != *open);
                if is_closed { &mut self.dot_folders } else { &mut *waiting }.push(entry.path());
                self.installations.extend((name == "bin").then(|| folder.clone()));
            }
        }
        entries.len()
    }
}

fn stamp(folder: &Path) -> Option<Stamp> {
    folder.symlink_metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
}

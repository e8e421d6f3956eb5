//! Files that git passes through a program, as it does for LFS.

use std::path::PathBuf;

use hobble_broker::OwnGit;

use crate::Result;
use crate::git::nul_separated;

#[derive(Default)]
pub(crate) struct Filtered {
    known: Vec<PathBuf>,
    /// Git in a sandbox has no command for their filter.
    pub(crate) unknown: Vec<PathBuf>,
}

impl Filtered {
    pub(crate) fn among(git: &OwnGit, files: &[PathBuf], commit: &str) -> Result<Self> {
        let check = git.call(&["check-attr", "-z", "--stdin", "filter"]).with_attributes_of(commit);
        let answers = check.input(nul_separated(files)).paths()?;
        let (settings, mut filtered) = (git.settings("".as_ref())?, Self::default());
        let filters = settings.filters();
        for [file, _, filter] in answers.as_chunks().0 {
            match &*filter.to_string_lossy() {
                "unspecified" | "unset" => {}
                _ if git.hides(file) => {}
                name if filters.contains(name) => filtered.known.push(file.clone()),
                _ => filtered.unknown.push(file.clone()),
            }
        }
        Ok(filtered)
    }

    /// Those that git could not write out as `commit` has them. It would stop at such a file in the middle of a merge.
    pub(crate) fn failing_in(self, git: &OwnGit, commit: &str) -> Result<Vec<PathBuf>> {
        let mut failing = self.unknown;
        for file in self.known {
            let name = format!("{commit}:{}", file.display());
            let write_out = git.call(&["-c", "lfs.skipDownloadErrors=false", "cat-file", "--filters", &name]);
            if write_out.with_attributes_of(commit).output()?.exit != 0
                && git.call(&["cat-file", "-e", &name]).output()?.exit == 0
            {
                failing.push(file);
            }
        }
        Ok(failing)
    }
}

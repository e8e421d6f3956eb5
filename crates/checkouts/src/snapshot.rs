//! A private checkout's files as a commit, made without touching its own index or branch.

use std::path::{Path, PathBuf};

use hobble_broker::OwnGit;
use hobble_policy::{Places, printable_line};
use hobble_workspace::Workspace;

use crate::git::{list_others, nul_separated};
use crate::message::commit_message;
use crate::submodules::GITLINK;
use crate::{Checkouts, Result};
use hobble_journal::{Purpose, RunId, Worktree};

/// The snapshot of one repository, with those of its submodules.
pub(crate) struct Snapshot {
    /// The repository's path, relative to the checkout.
    pub(crate) at: PathBuf,
    /// A scratch index, which has all that `commit` does.
    pub(crate) index: String,
    pub(crate) head: String,
    /// `head`, or a commit on top of it with what was not committed.
    pub(crate) commit: String,
    /// What git said of files that it could not add.
    pub(crate) complaint: Option<String>,
    pub(crate) why_unsigned: Option<String>,
    /// What lies in the folders of submodules that are not checked out, where git does not look.
    pub(crate) overlooked: Vec<PathBuf>,
    submodules: Vec<Snapshot>,
}

/// A private checkout, with hobble's git running in it.
pub(crate) struct Checkout<'a> {
    pub(crate) git: OwnGit,
    pub(crate) workspace: &'a Workspace,
    pub(crate) record: &'a Worktree,
    pub(crate) purpose: &'a Purpose,
    pub(crate) places: &'a Places,
    pub(crate) run: &'a RunId,
}

impl Checkouts<'_> {
    pub(crate) fn visit<'a>(
        &'a self,
        workspace: &'a Workspace,
        record: &'a Worktree,
    ) -> Result<Checkout<'a>> {
        Ok(self.with_git(self.broker.git(workspace)?, workspace, record))
    }

    pub(crate) fn with_git<'a>(
        &'a self,
        git: OwnGit,
        workspace: &'a Workspace,
        record: &'a Worktree,
    ) -> Checkout<'a> {
        let run = self.broker.journal().id();
        let purpose = self.with_goal.get().unwrap_or(&self.purpose);
        Checkout { git, workspace, record, purpose, places: &self.places, run }
    }
}

impl Checkout<'_> {
    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        self.take("".as_ref(), &self.record.commit, &self.record.head)
    }

    /// Takes the snapshot of the repository `at` that path. `last` is the commit of the snapshot before,
    /// which is given again if nothing has changed. `last_head` stands in for a `HEAD` that names no commit.
    fn take(&self, at: &Path, last: &str, last_head: &str) -> Result<Snapshot> {
        let (git, index) = (&self.git, self.git.copy_index(at)?);
        let call = |args: &[&str]| git.call(args).within(at).with_index(&index);
        let resolve = |name: &str| call(&["rev-parse", "-q", "--verify", name]).answer();
        let entries = call(&["ls-files", "-z", "-v", "--stage"]).paths()?;
        let entries = Vec::from_iter(entries.iter().filter_map(|entry| IndexEntry::parse(entry)));

        // A file that git was told not to look at would be checked as it is, and merged as it was.
        let unwatched = entries.iter().filter(|entry| {
            let path = at.join(&entry.path);
            (entry.tag == "h" || matches!(&*entry.tag, "S" | "s") && self.workspace.has(&path))
                && !git.hides(&path)
        });
        let unwatched = nul_separated(unwatched.map(|entry| &entry.path));
        if !unwatched.is_empty() {
            for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
                call(&["update-index", flag, "-z", "--stdin"]).input(unwatched.clone()).run()?;
            }
        }
        // A filter of the project's would take a hidden file for an empty one.
        let hidden = entries.iter().filter(|entry| entry.tag == "H" && git.hides(&at.join(&entry.path)));
        let hidden = nul_separated(hidden.map(|entry| &entry.path));
        if !hidden.is_empty() {
            call(&["update-index", "--assume-unchanged", "-z", "--stdin"]).input(hidden).run()?;
        }
        let mut pathspecs = b".\0".to_vec();
        for path in self.left_out(at, &index)? {
            pathspecs.extend([b":(exclude,literal)", &*nul_separated([&path])].concat());
        }
        let add = "--no-literal-pathspecs add --all --sparse --ignore-errors --pathspec-from-file=- --pathspec-file-nul";
        let added = call(&Vec::from_iter(add.split(' '))).input(pathspecs).output()?;
        let complaint =
            if added.exit == 1 { Some(added.complaint) } else { added.checked().map(|_| None)? };

        let (mut submodules, mut overlooked) = (Vec::new(), Vec::new());
        for IndexEntry { path, id, .. } in entries.iter().filter(|entry| entry.mode == GITLINK) {
            if self.workspace.has(&at.join(path).join(".git")) {
                let earlier = resolve(&format!("{last}:{}", path.display()))?;
                let inner = self.take(&at.join(path), earlier.as_ref().unwrap_or(id), id)?;
                let link =
                    [format!("{GITLINK} {}\t", inner.commit).into_bytes(), nul_separated([path])].concat();
                call(&["update-index", "-z", "--index-info"]).input(link).run()?;
                submodules.push(inner);
            } else {
                let names = self.workspace.names_in(&at.join(path)).unwrap_or_default();
                overlooked.extend(names.iter().map(|name| at.join(path).join(name)));
            }
        }

        let tree = call(&["write-tree"]).line()?;
        let head = resolve("HEAD^{commit}")?.unwrap_or_else(|| last_head.to_owned());
        let has_tree =
            |commit: &str| resolve(&format!("{commit}^{{tree}}")).map(|its| its.as_ref() == Some(&tree));
        let mut why_unsigned = None;
        let commit = if has_tree(&head)? {
            head.clone()
        } else if has_tree(last)? && resolve(&format!("{last}^"))?.as_ref() == Some(&head) {
            last.to_owned()
        } else {
            let message = commit_message(self.purpose, &self.record.name) + "\n";
            let make = |signing| call(&["commit-tree", signing, "-p", &head, &tree]).input(&*message);
            let made = make(git.signing_option(at)?).output()?;
            if made.exit == 0 {
                made.text()?
            } else {
                // Nobody may be there to unlock the key, and the work must be kept all the same.
                why_unsigned = Some(printable_line(&made.complaint));
                make("--no-gpg-sign").line()?
            }
        };
        let at = at.to_owned();
        Ok(Snapshot { at, index, head, commit, complaint, why_unsigned, overlooked, submodules })
    }

    /// What git would add and must not: what a tool made, and a repository, of which a commit holds only an id.
    fn left_out(&self, at: &Path, index: &str) -> Result<Vec<PathBuf>> {
        let (mut found, mut pending) =
            (Vec::new(), list_others(&self.git, at, Some(index), &["--exclude-standard"])?);
        while let Some(path) = pending.pop() {
            let Some(names) = self.workspace.names_in(&path) else { continue };
            if names.iter().any(|name| name == ".git")
                || self.workspace.derived_if_new(&path, false).is_some()
            {
                found.extend(path.strip_prefix(at).map(Path::to_owned));
            } else {
                pending.extend(names.iter().map(|name| path.join(name)));
            }
        }
        if !found.is_empty() {
            // Git takes it for a mistake if an ignored path is named, even to be left out.
            let list = self.git.call(&["ls-files", "-z", "--others", "--exclude-standard"]);
            let unignored = list.within(at).with_index(index).paths()?;
            found.retain(|path| unignored.iter().any(|file| file.starts_with(path)));
        }
        Ok(found)
    }
}

impl Snapshot {
    /// Itself, and then those of its submodules at any depth.
    pub(crate) fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.submodules.iter().flat_map(Self::all)).collect()
    }
}

/// A line of `git ls-files -v --stage`.
struct IndexEntry {
    tag: String,
    mode: String,
    id: String,
    path: PathBuf,
}

impl IndexEntry {
    fn parse(line: &Path) -> Option<Self> {
        let (fields, path) = crate::git::split_at_tab(line)?;
        let mut fields = fields.split(' ').map(str::to_owned);
        Some(Self { tag: fields.next()?, mode: fields.next()?, id: fields.next()?, path })
    }
}

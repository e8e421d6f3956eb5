//! Making a private checkout. No agent has seen the folder yet, so hobble may write in it directly.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use hobble_broker::{Broker, OwnGit};
use hobble_journal::Worktree;
use hobble_policy::create_private_dir;
use hobble_workspace::{CACHE_FOLDERS, Workspace};

use crate::dependencies::date_files;
use crate::filters::Filtered;
use crate::git::{is_id, list_others};
use crate::notes::notes_of;
use crate::submodules::{self, Repository};
use crate::{
    CheckoutError, Checkouts, Result, WorktreeKind, WorktreeSpec, collect, git_settings, named, removal,
};

const INCLUDE_FILE: &str = ".worktreeinclude";
/// The folders of git's that are copied: its hooks, and the keys of a filter.
const CARRIED_FOLDERS: [&str; 2] = ["git-crypt", "hooks"];

impl Checkouts<'_> {
    /// Makes a checkout at the commit of `record`, and notes its folder there.
    pub(crate) fn make(&self, spec: &WorktreeSpec, record: &mut Worktree) -> Result<Workspace> {
        let Worktree { name, base, commit, .. } = &*record;
        if record.folder.is_some() {
            self.notice(name, "had been deleted, and is made again from the work that was collected")?;
        }
        let folder = match spec.kind {
            WorktreeKind::Branch => self.folder.join(name),
            _ => self.folder.join(format!("{name}@{commit:.12}")),
        };
        // One that the journal does not know was never finished, and so never worked in.
        removal::remove(&folder)?;
        let (workspace, users) = (Workspace::recorded(&folder), self.broker.git(&spec.repository)?);
        create_private_dir(&folder)?;
        create_private_dir(&notes_of(&workspace))?;
        let project = Repository::top(&users, &spec.repository);
        collect::keep(project, &self.pin(name, "base"), base)?;

        self.broker.open_checkout(&workspace, &spec.repository, false)?;
        let stores = self.broker.object_stores(&spec.repository)?;
        let format = users.call(&["rev-parse", "--show-object-format"]).line()?;
        let (broker, made, missing) = (self.broker, Vec::new(), Vec::new());
        let mut maker =
            Maker { broker, project, workspace: &workspace, format, stores: &stores, made, missing };
        let store = stores
            .first()
            .ok_or_else(|| CheckoutError::NoRepository(named(&[spec.repository.root().into()])))?;
        let git = maker.init("".as_ref(), store)?;
        git_settings::carry_refs(&users, &git)?;
        git.call(&["checkout", "-q", "-B", &self.branch(name), commit]).run()?;
        maker.submodules(&git, "".as_ref(), "".as_ref(), 0)?;
        let Maker { made, missing, .. } = maker;
        if !missing.is_empty() {
            let text = "lacks submodules that your checkout has not fetched";
            self.notice(name, &format!("{text}: {}", named(&missing)))?;
        }
        let filtered = Filtered::among(&git, &git.call(&["ls-files", "-z"]).paths()?, commit)?.unknown;
        if !filtered.is_empty() {
            let text = "has these as git stores them, since git does not know their filter";
            self.notice(name, &format!("{text}: {}", named(&filtered)))?;
        }
        drop(git);

        if spec.kind == WorktreeKind::Export {
            made.iter().try_for_each(|at| workspace.remove(&at.join(".git")))?;
        } else {
            self.furnish(name, spec, &users, &workspace, &made)?;
        }
        self.broker.close_checkout(&workspace);
        (record.head, record.folder, record.is_set_up) = (commit.clone(), Some(folder), false);
        Ok(workspace)
    }

    /// Copies in the files that git does not hold. Git there ignores them, so they are not collected.
    fn furnish(
        &self,
        name: &str,
        spec: &WorktreeSpec,
        users: &OwnGit,
        workspace: &Workspace,
        repositories: &[PathBuf],
    ) -> Result<()> {
        // Started first, so that it need not search the copies for secret files.
        let (project, git) = (&spec.repository, self.broker.git(workspace)?);
        let mut dependencies = Vec::new();
        if spec.takes_dependencies() {
            dependencies =
                self.copy_dependencies(name, Repository::top(users, project), workspace, repositories)?;
        }
        let mut excluded = self.named_for_copying(spec, users)?;
        excluded.retain(|path| !dependencies.iter().any(|folder| path.starts_with(folder)));
        for path in &excluded {
            project
                .copy_to(workspace, path)
                .map_err(|cause| CheckoutError::Copy { path: named(std::slice::from_ref(path)), cause })?;
        }
        for at in repositories.iter().rev() {
            if !dependencies.is_empty() {
                date_files(&git, project, workspace, at)?;
                // The rest are left to the project's own rules, which the work may change.
                let unignored = list_others(&git, at, None, &["--exclude-standard", "--no-empty-directory"])?;
                let is_unignored = |path: &&PathBuf| {
                    unignored.iter().any(|other| path.starts_with(other) || other.starts_with(path))
                };
                excluded.extend(dependencies.iter().filter(is_unignored).cloned());
            }
            let caches = CACHE_FOLDERS.split(' ').flat_map(|name| format!("\n{name}/").into_bytes());
            let own = excluded.extract_if(.., |path| path.starts_with(at));
            let own = own.flat_map(|path| exclusion(path.strip_prefix(at).unwrap_or(&path)));
            let list = workspace.root().join(at).join(".git/info/exclude");
            let mut list = File::options().create(true).append(true).open(list)?;
            list.write_all(&Vec::from_iter(caches.chain(own).chain([b'\n'])))?;
        }
        Ok(())
    }

    /// The user's untracked files that `copy` or the include file names.
    fn named_for_copying(&self, spec: &WorktreeSpec, users: &OwnGit) -> Result<Vec<PathBuf>> {
        let project = &spec.repository;
        let patterns = spec.copy.clone().unwrap_or(self.broker.worktree_settings(project)?.copy);
        let mut rules: Vec<String> = patterns.iter().map(|pattern| format!("--exclude={pattern}")).collect();
        if project.root().join(INCLUDE_FILE).is_file() {
            rules.push(format!("--exclude-from={INCLUDE_FILE}"));
        }
        if rules.is_empty() {
            return Ok(Vec::new());
        }
        let list =
            ["ls-files", "-z", "--others", "--ignored"].into_iter().chain(rules.iter().map(String::as_str));
        let mut paths = users.call(&Vec::from_iter(list)).paths()?;
        paths.retain(|path| {
            let source = project.root().join(path);
            // What is secret only because a link leads to it would be in plain sight in the copy.
            let would_show = users.hides(path) && !project.is_secret_file(&source);
            let is_repository = source.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            !would_show && !is_repository
        });
        Ok(paths)
    }
}

/// A line of git's ignore files for this one path.
fn exclusion(path: &Path) -> Vec<u8> {
    let escaped = path.as_os_str().as_encoded_bytes().iter().flat_map(|&byte| match byte {
        b'*' | b'?' | b'[' | b'\\' | b' ' => vec![b'\\', byte],
        b'\n' | b'\r' => vec![b'?'],
        _ => vec![byte],
    });
    b"\n/".iter().copied().chain(escaped).chain([b'\n']).collect()
}

/// Makes repositories that borrow the user's objects. Paths are relative to the worktree.
struct Maker<'a> {
    broker: &'a Broker<'a>,
    project: Repository<'a>,
    workspace: &'a Workspace,
    format: String,
    stores: &'a [PathBuf],
    /// The repositories made so far, outer ones first.
    made: Vec<PathBuf>,
    missing: Vec<PathBuf>,
}

impl Maker<'_> {
    /// Makes a repository that borrows from `store`, and returns a git that sees the new repository's
    /// objects.
    fn init(&mut self, at: &Path, store: &Path) -> Result<OwnGit> {
        let (broker, format) = (self.broker, format!("--object-format={}", self.format));
        broker.git(self.workspace)?.call(&["init", "-q", "--template=", &format]).within(at).run()?;
        let own = self.workspace.root().join(at).join(".git");
        fs::create_dir_all(own.join("info"))?;
        fs::write(own.join("objects/info/alternates"), store.as_os_str().as_encoded_bytes())?;
        if (Repository { at, ..self.project }).is_checked_out() {
            git_settings::carry(self.project.git, at, &own)?;
        }
        Workspace::recorded(&store.with_file_name(""))
            .update(&Workspace::recorded(&own), &CARRIED_FOLDERS.map(PathBuf::from))?;
        // Only lines that are ids: anything in the user's checkout could have made this a link to a secret.
        let shallow =
            Some(store.with_file_name("shallow")).filter(|file| file.is_file() && !file.is_symlink());
        let shallow = shallow.map(fs::read_to_string).transpose()?.unwrap_or_default();
        if !shallow.is_empty() && shallow.lines().all(is_id) {
            fs::write(own.join("shallow"), shallow)?;
        }
        self.made.push(at.to_owned());
        broker.open_checkout(self.workspace, self.project.workspace, false)?;
        Ok(broker.git_for_checkout(self.workspace)?)
    }

    /// Checks out the submodules of the repository `at` that path. `modules` is where the user's git folder
    /// keeps the repository that is checked out `at`.
    fn submodules(&mut self, git: &OwnGit, at: &Path, modules: &Path, depth: usize) -> Result<()> {
        if depth == submodules::MAX_DEPTH || !self.workspace.root().join(at).join(".gitmodules").is_file() {
            return Ok(());
        }
        let list = ["config", "--blob", "HEAD:.gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$"];
        let listed = git.call(&list).within(at).answer()?.unwrap_or_default();
        for (key, path) in listed.split('\0').filter_map(|entry| entry.split_once('\n')) {
            let name =
                key.strip_prefix("submodule.").and_then(|key| key.strip_suffix(".path")).unwrap_or(key);
            let entry = git.call(&["ls-tree", "HEAD", "--", path]).within(at).output()?.text()?;
            let Some(commit) = entry.strip_prefix("160000 commit ").and_then(|rest| rest.split('\t').next())
            else {
                continue;
            };
            let inner = at.join(path);
            let embedded = self.project.workspace.root().join(&inner).join(".git");
            let modules = if embedded.is_dir() { embedded } else { modules.join("modules").join(name) };
            let folder = self.workspace.root().join(&inner);
            // It lies outside a sparse checkout.
            if !self.workspace.has(&inner) {
                continue;
            }
            let is_empty_folder = folder.canonicalize().is_ok_and(|real| real == folder)
                && fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_none());
            let stores = self.stores.iter().skip(1).filter(|store| store.ends_with(modules.join("objects")));
            let Some(store) = stores.min_by_key(|store| store.as_os_str().len()).filter(|_| is_empty_folder)
            else {
                self.missing.push(inner);
                continue;
            };
            let its_git = self.init(&inner, store)?;
            if its_git.call(&["checkout", "-q", "--detach", commit]).within(&inner).output()?.exit == 0 {
                self.submodules(&its_git, &inner, &modules, depth + 1)?;
            } else {
                self.made.pop();
                self.workspace.remove(&inner.join(".git"))?;
                self.missing.push(inner);
            }
        }
        Ok(())
    }
}

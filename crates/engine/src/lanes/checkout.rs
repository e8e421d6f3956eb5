//! Making a private checkout. No agent has seen the folder yet, so hobble may write in it directly.

use std::fs;
use std::path::{Path, PathBuf};

use hobble_broker::OwnGit;
use hobble_journal::Worktree;
use hobble_policy::create_private_dir;
use hobble_policy::paths::REBUILT_FOLDERS;
use hobble_workspace::Workspace;

use super::{Lane, LaneError, LaneKind, Lanes, collect, named, removal};

/// None of these makes git start a program.
const CARRIED_SETTINGS: &str = r"^(remote\..*\.(url|pushurl|fetch|promisor|partialclonefilter|gh-resolved)|user\.(name|email)|core\.(autocrlf|eol))$";
const INCLUDE_FILE: &str = ".worktreeinclude";
const MAX_SUBMODULE_DEPTH: usize = 8;

impl Lanes<'_> {
    /// At the commit of `record`, which gets the folder.
    pub(super) fn make(&self, lane: &Lane, record: &mut Worktree) -> Result<Workspace, LaneError> {
        let Worktree { name, base, commit, .. } = &*record;
        if record.folder.is_some() {
            self.notice(name, "had been deleted, and is made again from the work that was collected")?;
        }
        let folder = match lane.kind {
            LaneKind::Branch => self.folder.join(name),
            LaneKind::Throwaway | LaneKind::Export => self.folder.join(format!("{name}@{commit:.12}")),
        };
        // One that the journal does not know was never finished, and so never worked in.
        removal::remove(&folder)?;
        create_private_dir(&folder)?;
        let (workspace, users) = (Workspace::recorded(&folder), self.broker.git(&lane.repository)?);
        collect::keep(&users, &self.pin(name, "base"), base)?;

        self.broker.open_lane(&workspace, &lane.repository, false)?;
        let git = self.broker.git_for_checkout(&workspace)?;
        let stores = self.broker.object_stores(&lane.repository)?;
        let format = users.call(&["rev-parse", "--show-object-format"]).line()?;
        let mut maker =
            Maker { git: &git, root: &folder, format, stores: &stores, made: vec![], missing: vec![] };
        let store = stores
            .first()
            .ok_or_else(|| LaneError::NoRepository(named(std::slice::from_ref(&record.repository))))?;
        maker.init("".as_ref(), store)?;
        // Even where the project does not ignore them, what a build remakes is not work to bring back.
        let rebuilt: String = REBUILT_FOLDERS.iter().map(|name| format!("{name}/\n")).collect();
        fs::write(
            folder.join(".git/info/exclude"),
            [rebuilt.into_bytes(), users.read("info/exclude")?].concat(),
        )?;
        carry_settings_and_refs(&users, &git)?;
        git.call(&["checkout", "-q", "-B", &self.branch(name), commit]).run()?;
        maker.submodules("".as_ref(), "".as_ref(), 0)?;
        let Maker { made, missing, .. } = maker;
        if !missing.is_empty() {
            self.notice(
                name,
                &format!("lacks submodules that your checkout has not fetched: {}", named(&missing)),
            )?;
        }
        let filtered = filtered(&git, &git.call(&["ls-files", "-z"]).paths()?)?;
        if !filtered.is_empty() {
            let text = "has these as git stores them, since LFS and other filters do not run there";
            self.notice(name, &format!("{text}: {}", named(&filtered)))?;
        }
        drop(git);
        self.broker.close_lane(&workspace);

        if lane.kind == LaneKind::Export {
            made.iter().try_for_each(fs::remove_dir_all)?;
        } else {
            self.copy_in(lane, &users, &workspace)?;
        }
        (record.head, record.folder, record.is_set_up) = (commit.clone(), Some(folder), false);
        Ok(workspace)
    }

    /// Untracked files of the user's. Git in the lane ignores them, so they are not collected.
    fn copy_in(&self, lane: &Lane, users: &OwnGit, workspace: &Workspace) -> Result<(), LaneError> {
        let project = &lane.repository;
        let patterns = lane.copy.clone().unwrap_or(self.broker.worktree_settings(project)?.copy);
        let mut rules: Vec<String> = patterns.iter().map(|pattern| format!("--exclude={pattern}")).collect();
        rules.extend(
            project.root().join(INCLUDE_FILE).is_file().then(|| format!("--exclude-from={INCLUDE_FILE}")),
        );
        if rules.is_empty() {
            return Ok(());
        }
        let list =
            ["ls-files", "-z", "--others", "--ignored"].into_iter().chain(rules.iter().map(String::as_str));
        let exclude_file = workspace.root().join(".git/info/exclude");
        let mut excluded = fs::read(&exclude_file)?;
        for path in users.call(&Vec::from_iter(list)).paths()? {
            let source = project.root().join(&path);
            // What is secret only because a link leads to it would be in plain sight in the copy.
            let would_show = users.hides(&path) && !project.is_secret_file(&source);
            let is_repository = source.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            if would_show || is_repository {
                continue;
            }
            excluded.extend(exclusion(&path));
            project
                .copy_to(workspace, &path)
                .map_err(|cause| LaneError::Copy { path: named(&[path]), cause })?;
        }
        Ok(fs::write(exclude_file, excluded)?)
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

/// The lane gets copies of the user's branches and tags, so that `git diff main` works. It gets no stash.
fn carry_settings_and_refs(users: &OwnGit, git: &OwnGit) -> Result<(), LaneError> {
    let settings = users.call(&["config", "--local", "-z", "--get-regexp", CARRIED_SETTINGS]).answer()?;
    for (key, value) in settings.unwrap_or_default().split('\0').filter_map(|entry| entry.split_once('\n')) {
        git.call(&["config", "--add", "--", key, value]).run()?;
    }
    let format = "--format=%(refname) %(objectname) %(symref)";
    let refs = users.call(&["for-each-ref", format, "refs/heads", "refs/tags", "refs/remotes"]).line()?;
    let mut creations = String::new();
    for line in refs.lines() {
        match *line.split_whitespace().collect::<Vec<_>>() {
            [name, ..] if Path::new(name).starts_with("refs/heads/hobble") => {}
            [name, id] => creations.push_str(&format!("create {name} {id}\n")),
            [name, _, target] => git.call(&["symbolic-ref", name, target]).run()?,
            _ => {}
        }
    }
    git.call(&["-c", "core.logAllRefUpdates=false", "update-ref", "--stdin"]).input(creations).run()?;
    Ok(git.call(&["pack-refs", "--all"]).run()?)
}

/// Those of `files` that git passes through a program, as it does for LFS.
pub(super) fn filtered(git: &OwnGit, files: &[PathBuf]) -> Result<Vec<PathBuf>, LaneError> {
    let names =
        files.iter().flat_map(|file| [file.as_os_str().as_encoded_bytes(), b"\0"]).collect::<Vec<_>>();
    let answers = git.call(&["check-attr", "-z", "--stdin", "filter"]).input(names.concat()).paths()?;
    let with_filter = answers.chunks(3).filter_map(|answer| match answer {
        [file, _, filter] if filter != Path::new("unspecified") && filter != Path::new("unset") => Some(file),
        _ => None,
    });
    Ok(with_filter.filter(|file| !git.hides(file)).cloned().collect())
}

/// Makes repositories that borrow the user's objects. Paths are relative to the lane.
struct Maker<'a> {
    git: &'a OwnGit,
    root: &'a Path,
    format: String,
    stores: &'a [PathBuf],
    /// Each `.git`, absolute.
    made: Vec<PathBuf>,
    missing: Vec<PathBuf>,
}

impl Maker<'_> {
    fn init(&mut self, at: &Path, store: &Path) -> Result<(), LaneError> {
        let format = format!("--object-format={}", self.format);
        self.git.call(&["init", "-q", "--template=", &format]).within(at).run()?;
        let own = self.root.join(at).join(".git");
        fs::create_dir_all(own.join("info"))?;
        fs::write(own.join("objects/info/alternates"), store.as_os_str().as_encoded_bytes())?;
        // Only lines that are ids: anything in the user's checkout could have made this a link to a secret.
        let shallow =
            Some(store.with_file_name("shallow")).filter(|file| file.is_file() && !file.is_symlink());
        let shallow = shallow.map(fs::read_to_string).transpose()?.unwrap_or_default();
        let is_id =
            |line: &str| [40, 64].contains(&line.len()) && line.bytes().all(|b| b.is_ascii_hexdigit());
        if !shallow.is_empty() && shallow.lines().all(is_id) {
            fs::write(own.join("shallow"), shallow)?;
        }
        self.made.push(own);
        Ok(())
    }

    /// `modules` is where the user's git folder keeps the repository that is checked out `at`.
    fn submodules(&mut self, at: &Path, modules: &Path, depth: usize) -> Result<(), LaneError> {
        if depth == MAX_SUBMODULE_DEPTH || !self.root.join(at).join(".gitmodules").is_file() {
            return Ok(());
        }
        let git = self.git;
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
            let (inner, modules) = (at.join(path), modules.join("modules").join(name));
            let folder = self.root.join(&inner);
            let is_empty_folder = folder.canonicalize().is_ok_and(|real| real == folder)
                && fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_none());
            let stores = self.stores.iter().skip(1).filter(|store| store.ends_with(modules.join("objects")));
            let Some(store) = stores.min_by_key(|store| store.as_os_str().len()).filter(|_| is_empty_folder)
            else {
                self.missing.push(inner);
                continue;
            };
            self.init(&inner, store)?;
            if git.call(&["checkout", "-q", "--detach", commit]).within(&inner).output()?.exit == 0 {
                // It only lets `git submodule` see it.
                git.call(&["submodule", "init", "--", path]).within(at).output()?;
                self.submodules(&inner, &modules, depth + 1)?;
            } else {
                self.made.pop().map(fs::remove_dir_all).transpose()?;
                self.missing.push(inner);
            }
        }
        Ok(())
    }
}

//! Where a checkout's git folders are.

use std::fs;
use std::path::{Path, PathBuf};

use crate::git_config;
use crate::reach::without_dots;

const MAX_POINTER_BYTES: u64 = 64 << 10;
const MAX_MODULE_DEPTH: usize = 8;
const MAX_INCLUDES: usize = 32;

pub struct GitFolders {
    pub own: PathBuf,
    /// The same as `own`, except in a linked worktree.
    pub common: PathBuf,
}

/// Those of a linked worktree or a submodule's checkout, which lie outside it.
/// Anything can write a `.git` file, so it counts only if the folder that it names points back.
pub(crate) fn linked(checkout: &Path) -> Option<GitFolders> {
    let pointer = checkout.join(".git");
    let own = checkout.join(small_file(&pointer)?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    let leads_to = |text: &str| own.join(text.trim()).canonicalize().ok();
    let common = match small_file(&own.join("commondir")) {
        Some(common) => {
            let points_back = leads_to(&small_file(&own.join("gitdir"))?)? == pointer;
            leads_to(&common)
                .filter(|common| points_back && own.parent() == Some(&common.join("worktrees")))?
        }
        None => {
            let config = small_file(&own.join("config"))?;
            let mut settings = config.lines().filter_map(|line| line.split_once('='));
            let (_, worktree) = settings.find(|(key, _)| key.trim() == "worktree")?;
            (leads_to(worktree)? == checkout).then(|| own.clone())?
        }
    };
    (!own.starts_with(checkout)).then_some(GitFolders { own, common })
}

pub(crate) fn small_file(path: &Path) -> Option<String> {
    let metadata = path.symlink_metadata().ok()?;
    (metadata.is_file() && metadata.len() < MAX_POINTER_BYTES).then(|| fs::read_to_string(path).ok())?
}

/// `git` and the git folders of its submodules.
pub fn with_modules(git: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (vec![git.to_owned()], vec![(git.join("modules"), 0)]);
    while let Some((folder, depth)) = pending.pop() {
        if depth > MAX_MODULE_DEPTH || folder.is_symlink() {
            continue;
        }
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        for path in
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|e| e.path())
        {
            let is_git_folder = path.join("HEAD").is_file();
            pending.push((if is_git_folder { path.join("modules") } else { path.clone() }, depth + 1));
            found.extend(is_git_folder.then_some(path));
        }
    }
    found
}

/// The git folder of each linked worktree, with the `.git` file that it says leads to it.
pub(crate) fn worktrees(git: &Path) -> Vec<(PathBuf, PathBuf)> {
    let list = Some(git.join("worktrees")).filter(|list| !list.is_symlink());
    let entries = list.iter().flat_map(fs::read_dir).flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let with_pointer = |git: PathBuf| {
        let pointer = without_dots(&git.join(small_file(&git.join("gitdir"))?.trim_end()));
        Some((git, pointer))
    };
    folders.filter_map(|folder| with_pointer(folder.path())).collect()
}

/// Where else a repository takes settings and hooks from: included files, `core.hooksPath`, and the targets
/// of hooks that are links.
pub(crate) fn further_sources(git: &Path, checkout: &Path) -> Vec<PathBuf> {
    let (mut found, mut hooks, mut unread) = (Vec::new(), vec![git.join("hooks")], vec![git.join("config")]);
    while let Some(file) = unread.pop().filter(|_| found.len() < MAX_INCLUDES) {
        for setting in git_config::settings(&git_config::read(&file).unwrap_or_default()).flatten() {
            let (list, path) = match (setting.section.as_str(), setting.key.as_str()) {
                ("include" | "includeif", "path") => {
                    (&mut unread, file.with_file_name("").join(setting.value))
                }
                ("core", "hookspath") => (&mut hooks, checkout.join(setting.value)),
                _ => continue,
            };
            list.push(path.clone());
            found.push(path);
        }
    }
    let entries = hooks.iter().flat_map(fs::read_dir).flatten().flatten();
    let links = entries.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
    found.extend(
        links.filter_map(|hook| Some(hook.path().with_file_name("").join(hook.path().read_link().ok()?))),
    );
    // One that is missing is set aside once a command makes it.
    let resolved = |path: &PathBuf| {
        let (there, real) = path.ancestors().find_map(|there| Some((there, there.canonicalize().ok()?)))?;
        let rest = path.strip_prefix(there).ok().filter(|rest| *rest == "" || real.is_dir())?;
        Some(real.iter().chain(rest).collect())
    };
    found.iter().filter_map(resolved).collect()
}

//! Where a checkout's git folders are.

use std::fs;
use std::path::{Path, PathBuf};

const MAX_POINTER_BYTES: u64 = 64 << 10;
const MAX_MODULE_DEPTH: usize = 8;

pub(crate) struct GitFolders {
    pub(crate) own: PathBuf,
    /// The same as `own`, except in a linked worktree.
    pub(crate) common: PathBuf,
}

/// Those of a linked worktree or a submodule's checkout, which lie outside it.
/// Anything can write a `.git` file, so it counts only if the folder that it names points back.
pub(super) fn linked(checkout: &Path) -> Option<GitFolders> {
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

fn small_file(path: &Path) -> Option<String> {
    let metadata = path.symlink_metadata().ok()?;
    (metadata.is_file() && metadata.len() < MAX_POINTER_BYTES).then(|| fs::read_to_string(path).ok())?
}

/// `git` and the git folders of its submodules.
pub(super) fn with_modules(git: &Path) -> Vec<PathBuf> {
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

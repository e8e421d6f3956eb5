//! A `.git` file or link that leads out of the workspace. It would make its folder a checkout of another
//! repository, with that project's grants and git folders.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hobble_mounts::{ProtectedFiles, without_dots};
use hobble_policy::{os, small_file};
use rustix::fs::{Mode, OFlags};

use super::{has_changed_since, set_aside};

/// Sets aside the `.git` of `checkout`, if commands since `began` can have led it elsewhere. Gives both names.
pub(super) fn disarm(
    protected: &ProtectedFiles,
    checkout: &Path,
    began: SystemTime,
) -> io::Result<Option<(PathBuf, PathBuf)>> {
    let (placement, pointer) = (protected.placement(), checkout.join(".git"));
    let in_file = || Some(small_file(&pointer)?.strip_prefix("gitdir:")?.trim().into());
    let Some(named) = pointer.read_link().ok().or_else(in_file) else { return Ok(None) };
    let (root, target) = (placement.folder(), checkout.join(&named));
    let is_own = |path: &Path| {
        let path = placement.on_host(path);
        path.starts_with(root) || protected.all_git_folders().iter().any(|git| path.starts_with(git))
    };
    let is_new = |path: &Path| path.symlink_metadata().is_ok_and(|it| has_changed_since(&it, began));
    let strays = if is_own(&without_dots(&target)) {
        // A link on the way can be put there at any time.
        !protected.all_git_folders().contains(&pointer)
            && target.canonicalize().is_ok_and(|real| !is_own(&real))
    } else {
        let may_have_moved = || checkout.ancestors().take_while(|folder| *folder != root).any(is_new);
        !protected.paths().contains(&pointer) && (is_new(&pointer) || named.is_relative() && may_have_moved())
    };
    if !strays {
        return Ok(None);
    }
    // Held open, since what a command left running could swap in a link to a folder outside.
    let held = File::from(rustix::fs::open(
        checkout,
        os::HOLD | OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
    if !os::path_of(held.as_fd())?.starts_with(root) {
        return Ok(None);
    }
    let aside = set_aside(&os::way_to(held.as_fd())?.join(".git"))?;
    Ok(Some((pointer, checkout.join(aside.file_name().unwrap_or_default()))))
}

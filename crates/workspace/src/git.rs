//! The little that restore points need to know of a `.git` folder. Paths are relative to the workspace.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::StoreError;
use crate::object::take;
use crate::packs::Packs;
use crate::tree::Node;

/// Whether this is a `.git`, or lies in one.
pub(crate) fn is_metadata(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}

/// The names that follow `.git`.
pub(crate) fn inside(path: &Path) -> impl Iterator<Item = &OsStr> {
    path.iter().skip_while(|name| *name != ".git").skip(1)
}

pub(crate) fn is_lock(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".lock") && is_metadata(path)
}

/// Whether git writes here when HEAD, a branch, a tag or the stash moves.
pub(crate) fn is_ref(path: &Path) -> bool {
    inside(path).any(|name| ["HEAD", "logs", "packed-refs", "refs", "reftable"].iter().any(|r| name == *r))
}

/// Whether this is one of the refs that hold the work of private checkouts, or its log.
pub(crate) fn is_worktrees_ref(path: &Path) -> bool {
    let inside: PathBuf = inside(path).collect();
    // A submodule's lie under `modules`.
    inside.ancestors().any(|step| step.ends_with("refs/hobble") || step.ends_with("refs/heads/hobble"))
}

/// Whether the two differ only as they would after a `git status`, a fetch that brought nothing, or
/// another worktree's work.
pub(crate) fn is_refresh(
    packs: &Packs,
    path: &Path,
    from: Option<&Node>,
    to: Option<&Node>,
) -> Result<bool, StoreError> {
    match (inside(path).last().and_then(OsStr::to_str), from, to) {
        _ if crate::linked::is_apart(path, from, to) => Ok(true),
        (Some("FETCH_HEAD"), _, Some(Node::File { .. })) => Ok(true),
        (Some("index"), Some(Node::File { content: from, .. }), Some(Node::File { content: to, .. })) => {
            let (from, to) = (packs.whole(from)?, packs.whole(to)?);
            // An index does not say whether its ids are SHA-1 or SHA-256.
            Ok([20, 32]
                .into_iter()
                .any(|id| staged(&from, id).is_some_and(|from| Some(from) == staged(&to, id))))
        }
        _ => Ok(false),
    }
}

/// An index's entries without the file times that git caches in them. See gitformat-index(5).
fn staged(index: &[u8], id_bytes: usize) -> Option<Vec<u8>> {
    const HAS_MORE_FLAGS: u16 = 0x4000;
    const NAME_LENGTH: u16 = 0xfff;
    let mut rest = index.strip_prefix(b"DIRC")?;
    let version = u32::from_be_bytes(take(&mut rest)?);
    let mut staged = Vec::new();
    for _ in 0..u32::from_be_bytes(take(&mut rest)?) {
        let stat: [u8; 40] = take(&mut rest)?;
        let entry = rest;
        rest.split_off(..id_bytes)?;
        let flags = u16::from_be_bytes(take(&mut rest)?);
        if flags & HAS_MORE_FLAGS != 0 {
            rest.split_off(..2)?;
        }
        if version == 4 {
            // How much of the previous name to drop.
            while rest.split_off_first()? & 0x80 != 0 {}
        }
        let name = rest.split_off(..rest.iter().position(|&byte| byte == 0)?)?;
        if version != 4 && name.len().min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH) {
            return None;
        }
        let length = entry.len() - rest.len();
        rest.split_off(..if version == 4 { 1 } else { 8 - length % 8 })?;
        let mode = &stat[24..28];
        staged.extend([mode, entry.get(..=length)?].concat());
    }
    Some(staged)
}

//! Git's objects are held like any file, but an undo only ever adds them. One too many harms nothing, while
//! a missing one may be what a branch, the index or another worktree needs.

use std::ffi::OsStr;
use std::path::Path;

use crate::packs::Packs;
use crate::tree::Node;
use crate::{StoreError, git};

const PACK_FILES: [&str; 6] = ["bitmap", "idx", "mtimes", "pack", "promisor", "rev"];

/// What follows `objects` in a repository's or a submodule's object store, or in LFS's.
fn in_store(path: &Path) -> Option<Vec<&str>> {
    let mut inside = git::inside(path).map(|name| name.to_str().unwrap_or_default());
    let first = inside.next().filter(|first| ["objects", "lfs", "modules"].contains(first))?;
    let mut names = Vec::from_iter([first].into_iter().chain(inside));
    Some(names.split_off(names.iter().rposition(|name| *name == "objects")? + 1))
}

pub(crate) fn is_hex(name: &str, lengths: &[usize]) -> bool {
    lengths.contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A file that git names by its content. The shapes are exact, so that nothing which git acts on, such as
/// a ref or `info/alternates`, can pass for one.
pub(crate) fn is_object(path: &Path) -> bool {
    match in_store(path).as_deref() {
        Some(["pack", name]) => name.rsplit_once('.').is_some_and(|(stem, extension)| {
            PACK_FILES.contains(&extension)
                && stem.rsplit_once('-').is_some_and(|(_, id)| is_hex(id, &[40, 64]))
        }),
        Some([start, rest]) => is_hex(start, &[2]) && is_hex(rest, &[38, 62]),
        Some([one, two, id]) => {
            is_hex(one, &[2])
                && is_hex(two, &[2])
                && is_hex(id, &[64])
                && path.ancestors().nth(4).is_some_and(|store| store.ends_with("lfs"))
        }
        _ => false,
    }
}

pub(crate) fn is_pack(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with("objects/pack")) && is_object(path)
}

/// An object or pack that git is still writing, or never finished.
pub(crate) fn is_unfinished(path: &Path) -> bool {
    match in_store(path).as_deref() {
        Some(["pack", name]) => name.starts_with("tmp_") || name.starts_with(".tmp-"),
        Some([start, name]) => is_hex(start, &[2]) && name.starts_with("tmp_obj_"),
        _ => false,
    }
}

/// The `.git` folder `target`, in which each object store of `before` has all the objects that it had then
/// and all that it has `now`. A repository that did not exist before goes with its objects.
pub(crate) fn complete(
    packs: &Packs,
    path: &Path,
    target: Option<Node>,
    [before, now]: [Option<&Node>; 2],
) -> Result<Option<Node>, StoreError> {
    if path.ends_with("objects") {
        return add(packs, path, add(packs, path, target, now)?, before);
    }
    let Some(Node::Folder { mode, .. }) = target else { return Ok(target) };
    let (mut tree, current) = (packs.entries(target.as_ref())?, packs.entries(now)?);
    let leads_to_objects = |name: &OsStr| {
        !path.ends_with(".git")
            || ["objects", "lfs", "modules"].iter().any(|way| Path::new(name) == Path::new(way))
    };
    for (name, old) in packs.entries(before)? {
        if old.is_folder() && leads_to_objects(&name) {
            let node =
                complete(packs, &path.join(&name), tree.remove(&name), [Some(&old), current.get(&name)])?;
            tree.extend(node.map(|node| (name, node)));
        }
    }
    packs.put_folder(mode, &tree).map(Some)
}

/// `target`, with the objects of `source` that it lacks.
fn add(
    packs: &Packs,
    path: &Path,
    target: Option<Node>,
    source: Option<&Node>,
) -> Result<Option<Node>, StoreError> {
    let mode = match (&target, source) {
        _ if target.as_ref() == source => return Ok(target),
        (None, Some(file @ Node::File { .. })) if is_object(path) => return Ok(Some(file.as_restored())),
        (Some(Node::Folder { mode, .. }), Some(Node::Folder { .. }))
        | (None, Some(Node::Folder { mode, .. })) => *mode,
        _ => return Ok(target),
    };
    let mut tree = packs.entries(target.as_ref())?;
    for (name, node) in packs.entries(source)? {
        let node = add(packs, &path.join(&name), tree.remove(&name), Some(&node))?;
        tree.extend(node.map(|node| (name, node)));
    }
    if tree.is_empty() { Ok(target) } else { packs.put_folder(mode, &tree).map(Some) }
}

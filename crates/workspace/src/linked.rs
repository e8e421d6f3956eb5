//! The git folder of a linked worktree or of a submodule's checkout, which lies outside the workspace.
//!
//! A point holds it beside the `.git` file, under names that no file can have. Their paths compare equal to those
//! in an ordinary `.git`, so what an undo knows of repositories holds for them too. Of what a linked worktree
//! shares, a point holds only the objects and where each branch is.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use hobble_policy::GitFolders;

use crate::folder::Folder;
use crate::refs::{self, BRANCH, SYMBOLIC};
use crate::tree::{Node, Tree};

pub(crate) const GIT: &str = ".git/";
/// These two lie in [`GIT`].
pub(crate) const OBJECTS: &str = "objects/";
pub(crate) const BRANCHES: &str = "refs/";

/// Which worktree a branch belongs to. The numbers are part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub(crate) enum Owner {
    Nobody = 0,
    /// This one has it checked out, or once had.
    This = 1,
    /// Another has it checked out.
    Another = 2,
}

/// Whether the two differ in nothing that is this worktree's to take back.
pub(crate) fn is_apart(path: &Path, from: Option<&Node>, to: Option<&Node>) -> bool {
    // Nothing is known where one point lacks them, as those of hobble 0.1 do.
    if path.as_os_str() == GIT || path.as_os_str() == Path::new(GIT).join(BRANCHES).as_os_str() {
        return !(from.is_some_and(Node::is_folder) && to.is_some_and(Node::is_folder));
    }
    let [(old, before), (new, after)] = [from, to].map(|node| branch(node).unzip());
    let belongs_to = |owner| [before, after].contains(&Some(owner));
    old.or(new).is_some() && (old == new || belongs_to(Owner::Another) || !belongs_to(Owner::This))
}

fn branch(node: Option<&Node>) -> Option<(&str, Owner)> {
    if let Some(Node::Branch { commit, owner }) = node { Some((commit, *owner)) } else { None }
}

/// Every branch, under its name with a space for each slash.
pub(crate) fn branches(git: &GitFolders) -> io::Result<Tree> {
    let (all, mut owners) = (refs::read(&git.common)?, BTreeMap::new());
    let head = |refs: &refs::Refs| Some(refs.get("HEAD")?.strip_prefix(SYMBOLIC)?.to_owned());
    let head_of = |folder: &Path| head(&refs::read(folder).ok()?);
    owners.extend(once_checked_out(git).into_iter().map(|name| (name, Owner::This)));
    let worktrees = git.common.join("worktrees").read_dir()?.flatten().map(|entry| entry.path());
    let others = worktrees.filter_map(|folder| head_of(&folder)).chain(head(&all));
    owners.extend(others.map(|name| (name, Owner::Another)));
    owners.extend(head_of(&git.own).map(|name| (name, Owner::This)));
    let mut tree = Tree::new();
    for (name, commit) in all {
        // A command can write any name among the refs.
        let is_plain = |name: &&str| {
            !name.contains([' ', '\0'])
                && name.split('/').all(|part| !part.is_empty() && !part.starts_with('.'))
        };
        if let Some(short) = name.strip_prefix(BRANCH).filter(is_plain)
            && crate::git_objects::is_hex(&commit, &[40, 64])
        {
            let owner = owners.get(&name).copied().unwrap_or(Owner::Nobody);
            tree.insert(short.replace('/', " ").into(), Node::Branch { commit, owner });
        }
    }
    Ok(tree)
}

/// Going by the log of its HEAD. A reftable's is not read.
fn once_checked_out(git: &GitFolders) -> BTreeSet<String> {
    let log = Folder::at(&git.own, "logs".as_ref()).and_then(|logs| logs.read("HEAD".as_ref()));
    let log = String::from_utf8_lossy(&log.unwrap_or_default()).into_owned();
    let moves =
        log.lines().filter_map(|line| line.split_once("\tcheckout: moving from ")?.1.split_once(" to "));
    moves.flat_map(<[&str; 2]>::from).map(|name| format!("{BRANCH}{name}")).collect()
}

/// Moves this worktree's branches from where `old` has them to where `new` does.
pub(crate) fn restore_branches(git: &GitFolders, old: &Tree, new: &Tree) -> io::Result<()> {
    let mut names = crate::tree::names(old, new);
    // Those that go come first, since `a` and `a/b` cannot both be branches.
    names.sort_by_key(|name| new.contains_key(*name));
    for name in names {
        if !is_apart(name.as_ref(), old.get(name), new.get(name)) {
            let [from, to] = [old, new].map(|tree| branch(tree.get(name)).map(|(commit, _)| commit));
            let name = format!("{BRANCH}{}", name.to_string_lossy().replace(' ', "/"));
            refs::update(&git.common, &name, from, to)?;
        }
    }
    Ok(())
}

//! What differs between two restore points, file by file, and each of those as a unified diff in git's style.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use hobble_policy::Masker;
use hobble_policy::logins::git_config_without_logins;
use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, DiffOp};

use crate::changes::differences;
use crate::packs::Packs;
use crate::tree::Node;
use crate::{Change, FileDiff, FilePair, PointId, Renamed, Store, StoreError, Version, renames};

pub(crate) const MAX_COMPARED_BYTES: u64 = 4 << 20;
/// Past this the diff of a long file is still correct, only longer than it need be.
const SEARCH_TIME: Duration = Duration::from_secs(1);
const LONG_FILE_LINES: usize = 2000;
const CONTEXT_LINES: usize = 3;

impl Store {
    /// A patch for each of `changes`, or one for the two of a rename. The files' exact bytes are in them, so they are
    /// neither masked nor fit for a terminal.
    pub fn patches(
        &self,
        from: PointId,
        to: PointId,
        changes: &[Change],
    ) -> Result<impl Iterator<Item = Result<Vec<u8>, StoreError>> + use<'_>, StoreError> {
        Ok(self.pairs(from, to, changes)?.into_iter().map(|pair| {
            self.with_packs(|packs| patch(packs, &pair)).map(|patch| without_git_logins(&pair, patch))
        }))
    }

    /// The same files, to be reviewed.
    pub fn file_diffs(
        &self,
        from: PointId,
        to: PointId,
        changes: &[Change],
        masker: &Masker,
    ) -> Result<Vec<FileDiff>, StoreError> {
        let (mut contents, mut pairs) = (HashMap::new(), Vec::new());
        let mut version = |node: Node| match node {
            Node::File { mode, size, content } => {
                let id = hex::encode(content);
                contents.insert(id.clone(), content);
                Version::File { mode: u64::from(mode.bits()) as u32, size, id }
            }
            Node::Link { target } => Version::Other(format!("a link to {}", target.display())),
            other => Version::Other(described(Some(&other))),
        };
        for FilePair { path, renamed, former_paths, old, new } in self.pairs(from, to, changes)? {
            // Nothing is known of what is not held, so the other version is not shown as all added or all removed.
            let is_known = !old.iter().chain(&new).any(|node| node.is_left_out() || node.is_output());
            let [old, new] = [old, new].map(|node| {
                node.map(|node| if is_known { version(node) } else { Version::Other(described(Some(&node))) })
            });
            pairs.push(FilePair { path, renamed, former_paths, old, new });
        }
        FileDiff::compare(&pairs, masker, |ids| {
            self.with_packs(|packs| {
                let read = |id: &&str| packs.whole(contents.get(*id).ok_or_else(|| packs.damaged())?);
                ids.iter().map(read).collect()
            })
        })
    }

    fn pairs(
        &self,
        from: PointId,
        to: PointId,
        changes: &[Change],
    ) -> Result<Vec<FilePair<Node>>, StoreError> {
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        self.with_packs(|packs| {
            let (from, to) = (packs.root(from)?, packs.root(to)?);
            // One walk finds nearly all, where a search for each path would read its folder again and again.
            let found = differences(packs, "".as_ref(), Some(&from), Some(&to))?.into_iter();
            let mut found: HashMap<_, _> = found.map(|one| (one.path, (one.from, one.to))).collect();
            let mut pairs = Vec::new();
            for Change { path, .. } in changes {
                let (old, new) = match found.remove(path) {
                    // A linked worktree has a file and a folder of that name.
                    Some(nodes) if !path.ends_with(".git") => nodes,
                    _ => (packs.find(from.clone(), path)?, packs.find(to.clone(), path)?),
                };
                pairs.push(FilePair {
                    path: path.clone(),
                    renamed: None,
                    former_paths: Vec::new(),
                    old,
                    new,
                });
            }
            renames::join(packs, pairs)
        })
    }
}

fn patch(packs: &Packs, pair: &FilePair<Node>) -> Result<Vec<u8>, StoreError> {
    let (path, from, to) = (&pair.path, pair.old.as_ref(), pair.new.as_ref());
    let is_file = |node: &&Node| matches!(node, Node::File { .. });
    let (old_file, new_file) = (from.filter(is_file), to.filter(is_file));
    let mut out = Vec::new();
    if pair.renamed.is_some() {
        return file_patch(packs, pair);
    } else if from.is_some_and(Node::is_output) && to.is_some_and(Node::is_output) {
        return Ok(format!("{}: was build output, now written again\n", quoted("", path)).into_bytes());
    } else if (from, to) != (old_file, new_file) {
        out.extend(format!("{}: was {}, now {}\n", quoted("", path), described(from), described(to)).bytes());
    }
    if old_file != new_file && !from.into_iter().chain(to).any(|node| node.is_left_out() || node.is_output())
    {
        out.extend(file_patch(packs, pair)?);
    }
    Ok(out)
}

/// A patch or a version of this file, with no login if it is one of git's settings.
pub(crate) fn without_git_logins<T>(pair: &FilePair<T>, text: Vec<u8>) -> Vec<u8> {
    let is_gits = [pair.path.as_path(), pair.old_path()].into_iter().any(|path| {
        path.file_name().unwrap_or_default().to_string_lossy().contains("gitconfig")
            || path.iter().any(|name| name == ".git") && !path.iter().any(|name| name == "hooks")
    });
    let plain = is_gits.then(|| git_config_without_logins(&String::from_utf8_lossy(&text))).flatten();
    plain.map_or(text, String::into_bytes)
}

fn described(node: Option<&Node>) -> String {
    match node {
        None => "absent".into(),
        Some(Node::File { .. }) => "a file".into(),
        Some(Node::Folder { mode, .. }) => format!("a folder with mode {:03o}", mode.bits()),
        Some(Node::Link { target }) => format!("a link to {}", quoted("", target.as_ref())),
        Some(Node::Branch { commit, .. }) => format!("a branch at {commit}"),
        Some(Node::Output { .. }) => "build output".into(),
        Some(Node::LeftOut(reason)) => format!("not held ({})", <&str>::from(reason)),
    }
}

fn file_patch(packs: &Packs, pair: &FilePair<Node>) -> Result<Vec<u8>, StoreError> {
    let [from, to] = [&pair.old, &pair.new].map(|node| match node {
        Some(Node::File { mode, size, content }) => Some((0o100_000 | mode.bits(), *size, content)),
        _ => None,
    });
    let (a, b) = (quoted("a/", pair.old_path()), quoted("b/", &pair.path));
    let modes = match (from, to) {
        (None, Some((new, ..))) => format!("new file mode {new:o}\n"),
        (Some((old, ..)), None) => format!("deleted file mode {old:o}\n"),
        (Some((old, ..)), Some((new, ..))) if old != new => format!("old mode {old:o}\nnew mode {new:o}\n"),
        _ => String::new(),
    };
    let mut out = format!("diff --git {a} {b}\n{modes}").into_bytes();
    if let Some(Renamed { from, similarity }) = &pair.renamed {
        let (from, to) = (quoted("", from), quoted("", &pair.path));
        out.extend(format!("similarity index {similarity}%\nrename from {from}\nrename to {to}\n").bytes());
    }
    let (a, b) = (from.map_or("/dev/null", |_| &a), to.map_or("/dev/null", |_| &b));
    let [old, new] =
        [from, to].map(|file| file.filter(|(_, size, _)| *size > 0).map(|(.., content)| content));
    if old == new {
        return Ok(out);
    }
    if from.iter().chain(&to).any(|(_, size, _)| *size > MAX_COMPARED_BYTES) {
        out.extend(format!("Files {a} and {b} differ, and are too large to compare\n").bytes());
        return Ok(out);
    }
    let [old, new] = [old, new].map(|content| content.map_or(Ok(Vec::new()), |id| packs.whole(id)));
    let (old, new) = (old?, new?);
    if old.contains(&0) || new.contains(&0) {
        out.extend(format!("Binary files {a} and {b} differ\n").bytes());
    } else {
        // As in git, a tab shows where a name with a space in it ends.
        let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
        out.extend(format!("--- {a}{}\n+++ {b}{}\n", end(a), end(b)).bytes());
        write_hunks(&mut out, &old, &new);
    }
    Ok(out)
}

pub(crate) fn lines_of(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

pub(crate) fn edits(old: &[&[u8]], new: &[&[u8]]) -> Vec<DiffOp> {
    let deadline = (old.len().max(new.len()) > LONG_FILE_LINES).then(|| Instant::now() + SEARCH_TIME);
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, deadline)
}

fn write_hunks(out: &mut Vec<u8>, old: &[u8], new: &[u8]) {
    let [old, new] = [old, new].map(lines_of);
    for hunk in similar::group_diff_ops(edits(&old, &new), CONTEXT_LINES) {
        out.extend(format!("{}\n", UnifiedHunkHeader::new(&hunk)).bytes());
        for line in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            out.extend(line.tag().to_string().bytes());
            out.extend(line.value());
            if !line.value().ends_with(b"\n") {
                out.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }
}

/// Quotes as git does, so that no name can pass for a line of the diff.
pub(crate) fn quoted(prefix: &str, path: &Path) -> String {
    let name = path.as_os_str().as_bytes();
    let mut text = prefix.to_owned();
    for &byte in name {
        match byte {
            b'"' | b'\\' => text.extend(['\\', byte.into()]),
            b' '..=b'~' => text.push(byte.into()),
            _ => text.push_str(&format!("\\{byte:03o}")),
        }
    }
    if text.len() == prefix.len() + name.len() { text } else { format!("\"{text}\"") }
}

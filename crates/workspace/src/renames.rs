//! Which added files are deleted ones under a new name, by the rules of `git diff -M`.
//!
//! Equal files pair first. Next come those that alone have their file name and are three quarters alike. The rest
//! pair from the most alike down to half.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::packs::Packs;
use crate::tree::Node;
use crate::{FilePair, Renamed, StoreError};

/// The score of equal files.
const WHOLE: usize = 60_000;
/// Git's default `diff.renameLimit`, squared.
const MAX_COMPARISONS: usize = 1_000_000;
const CANDIDATES_PER_FILE: usize = 4;
const MAX_CHUNK_BYTES: usize = 64;

/// Files that have not been paired, by their places in the list.
type Files<'a> = BTreeMap<usize, (&'a Path, &'a Node)>;

struct Match {
    old: usize,
    new: usize,
    score: usize,
    keeps_name: bool,
}

struct Search<'a> {
    deleted: Files<'a>,
    added: Files<'a>,
    found: Vec<Match>,
}

/// Joins each deleted file that was renamed to its added one.
pub(crate) fn join(packs: &Packs, pairs: Vec<FilePair<Node>>) -> Result<Vec<FilePair<Node>>, StoreError> {
    let mut search = Search { deleted: Files::new(), added: Files::new(), found: Vec::new() };
    for (place, FilePair { path, old, new, .. }) in pairs.iter().enumerate() {
        match (old, new) {
            (Some(node), None) => search.deleted.insert(place, (path, node)),
            (None, Some(node)) => search.added.insert(place, (path, node)),
            _ => None,
        };
    }
    search.pair_equal();
    search.pair_by_name(packs)?;
    if search.deleted.len().saturating_mul(search.added.len()) <= MAX_COMPARISONS {
        for candidate in alike(packs, &search.deleted, &search.added, WHOLE / 2)? {
            search.accept(candidate);
        }
    }
    let found = search.found;
    let mut pairs = BTreeMap::from_iter(pairs.into_iter().enumerate());
    for Match { old, new, score, .. } in found {
        if let Some((old, new)) = pairs.remove(&old).zip(pairs.get_mut(&new)) {
            new.renamed = Some(Renamed { from: old.path, similarity: score * 100 / WHOLE });
            new.old = old.old;
        }
    }
    Ok(pairs.into_values().collect())
}

impl Search<'_> {
    fn accept(&mut self, candidate: Match) {
        if self.added.contains_key(&candidate.new) && self.deleted.remove(&candidate.old).is_some() {
            self.added.remove(&candidate.new);
            self.found.push(candidate);
        }
    }

    fn pair_equal(&mut self) {
        let mut sources = HashMap::<_, Vec<_>>::new();
        for (&old, &(path, node)) in &self.deleted {
            if let Some(content) = identity(node) {
                sources.entry(content).or_default().push((old, path));
            }
        }
        for (new, (path, node)) in self.added.clone() {
            let Some(equal) = identity(node).and_then(|content| sources.get_mut(&content)) else { continue };
            // As in git, a hundred are looked through for one of the same name.
            let named = equal.iter().take(100).position(|(_, old)| old.file_name() == path.file_name());
            if !equal.is_empty() {
                let (old, _) = equal.remove(named.unwrap_or(0));
                self.accept(Match { old, new, score: WHOLE, keeps_name: named.is_some() });
            }
        }
    }

    fn pair_by_name(&mut self, packs: &Packs) -> Result<(), StoreError> {
        let added = with_unique_names(&self.added);
        for (name, old) in with_unique_names(&self.deleted) {
            let Some(new) = added.get(name) else { continue };
            for candidate in alike(packs, &old, new, WHOLE * 3 / 4)? {
                self.accept(candidate);
            }
        }
        Ok(())
    }
}

/// What equal files, or equal links, have in common.
fn identity(node: &Node) -> Option<(&str, &[u8])> {
    match node {
        Node::File { content, .. } => Some(("file", content)),
        Node::Link { target } => Some(("link", target.as_bytes())),
        _ => None,
    }
}

fn with_unique_names<'a>(files: &Files<'a>) -> BTreeMap<&'a OsStr, Files<'a>> {
    let mut named = BTreeMap::<_, Files>::new();
    for (&place, &(path, node)) in files {
        named.entry(path.file_name().unwrap_or_default()).or_default().insert(place, (path, node));
    }
    named.retain(|_, files| files.len() == 1);
    named
}

/// The pairs that score at least `least`, best first. A score is the shared bytes' part of the larger file.
fn alike(packs: &Packs, deleted: &Files, added: &Files, least: usize) -> Result<Vec<Match>, StoreError> {
    let mut holders = HashMap::<u64, Vec<_>>::new();
    for (&old, &(_, node)) in &near_in_size(deleted, added) {
        for (chunk, bytes) in chunks(packs, node)? {
            holders.entry(chunk).or_default().push((old, bytes));
        }
    }
    let order = |one: &Match| Reverse((one.score, one.keeps_name));
    let mut all = Vec::new();
    for (new, (path, node)) in near_in_size(added, deleted) {
        let mut shared = BTreeMap::<usize, usize>::new();
        for (chunk, bytes) in chunks(packs, node)? {
            for &(old, held) in holders.get(&chunk).into_iter().flatten() {
                *shared.entry(old).or_default() += held.min(bytes);
            }
        }
        let mut candidates = Vec::from_iter(shared.into_iter().filter_map(|(old, bytes)| {
            let (old_path, old_node) = deleted.get(&old)?;
            let score = bytes * WHOLE / size(old_node)?.max(size(node)?);
            let keeps_name = old_path.file_name() == path.file_name();
            (score >= least).then_some(Match { old, new, score, keeps_name })
        }));
        candidates.sort_by_key(order);
        all.extend(candidates.into_iter().take(CANDIDATES_PER_FILE));
    }
    all.sort_by_key(order);
    Ok(all)
}

/// Of a file that is small enough to compare, and not empty.
fn size(node: &Node) -> Option<usize> {
    match node {
        Node::File { size: size @ 1..=crate::patch::MAX_COMPARED_BYTES, .. } => Some(*size as usize),
        _ => None,
    }
}

/// Those of `files` that could be half like one of `others`. The rest need not be read.
fn near_in_size<'a>(files: &Files<'a>, others: &Files) -> Files<'a> {
    let sizes = BTreeSet::from_iter(others.values().filter_map(|(_, node)| size(node)));
    let mut near = files.clone();
    near.retain(|_, (_, node)| size(node).is_some_and(|own| sizes.range(own / 2..=own * 2).next().is_some()));
    near
}

/// How many of a file's bytes lie in chunks of each hash. A chunk is a line, or a piece of a long one.
fn chunks(packs: &Packs, node: &Node) -> Result<HashMap<u64, usize>, StoreError> {
    let Node::File { content, .. } = node else { return Ok(HashMap::new()) };
    let (bytes, mut all) = (packs.whole(content)?, HashMap::new());
    let is_text = !bytes.contains(&0);
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        let with_lf = line.strip_suffix(b"\r\n").filter(|_| is_text).map(|bare| [bare, b"\n"].concat());
        for chunk in with_lf.as_deref().unwrap_or(line).chunks(MAX_CHUNK_BYTES) {
            let mut hasher = DefaultHasher::new();
            hasher.write(chunk);
            *all.entry(hasher.finish()).or_default() += chunk.len();
        }
    }
    Ok(all)
}

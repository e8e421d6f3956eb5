//! One changed file, for a person to review. It is the same whether it comes from commits or from restore points.
//!
//! All that it gives out is masked, and it keeps nothing of a secret file.

mod words;

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hobble_policy::Masker;
use hobble_policy::paths::{self, Secrecy};
use similar::{DiffOp, DiffTag};

use crate::ChangeKind;
use crate::patch::{MAX_COMPARED_BYTES, edits, lines_of, without_git_logins};

/// How much is read for one diff. The smallest files come first, so that no large one crowds out the others.
const MAX_READ_BYTES: u64 = 64 << 20;

/// What was at a path before a change, and what is there after it.
pub struct FilePair<T = Version> {
    pub path: PathBuf,
    pub renamed: Option<Renamed>,
    /// Where it was before this change. A secret file stays one under a new name.
    pub former_paths: Vec<PathBuf>,
    pub old: Option<T>,
    pub new: Option<T>,
}

pub struct Renamed {
    pub from: PathBuf,
    /// In per cent.
    pub similarity: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Version {
    File {
        /// Its permission bits.
        mode: u32,
        size: u64,
        /// Names its content.
        id: String,
    },
    /// In words, such as "a link to lib".
    Other(String),
}

pub struct FileDiff {
    /// Differs whenever its names, its modes or its content do.
    pub id: String,
    pub path: String,
    pub renamed_from: Option<String>,
    pub kind: ChangeKind,
    pub added: usize,
    pub removed: usize,
    /// What its lines do not show, in words.
    pub remarks: Vec<String>,
    texts: [Vec<u8>; 2],
    edits: Vec<DiffOp>,
    masker: Masker,
}

/// A line of either version, with its end.
pub struct Line {
    /// A space, `-` or `+`.
    pub sign: char,
    /// Its text in pieces. Every second one is words that changed.
    pub pieces: Vec<String>,
}

impl<T> FilePair<T> {
    pub(crate) fn old_path(&self) -> &Path {
        self.renamed.as_ref().map_or(&self.path, |renamed| &renamed.from)
    }
}

impl FilePair {
    /// The size and id of each content that has to be compared.
    fn contents(&self) -> Vec<(u64, &str)> {
        let mut all = Vec::new();
        for version in self.old.iter().chain(&self.new) {
            if let Version::File { size, id, .. } = version {
                all.push((*size, id.as_str()));
            }
        }
        if matches!(*all, [old, new] if old == new) { Vec::new() } else { all }
    }
}

impl FileDiff {
    /// `read` is called once, and gives the contents of some ids in their order.
    pub fn compare<E>(
        pairs: &[FilePair],
        masker: &Masker,
        read: impl FnOnce(&[&str]) -> Result<Vec<Vec<u8>>, E>,
    ) -> Result<Vec<Self>, E> {
        let bytes = |contents: &[(u64, &str)]| contents.iter().map(|(size, _)| size).sum::<u64>();
        let mut wanted = Vec::from_iter(pairs.iter().map(FilePair::contents));
        wanted.retain(|contents| contents.iter().all(|(size, _)| *size <= MAX_COMPARED_BYTES));
        wanted.sort_by_key(|contents| bytes(contents));
        let (mut ids, mut total) = (HashSet::new(), 0);
        for contents in wanted {
            total += bytes(&contents);
            if total <= MAX_READ_BYTES {
                ids.extend(contents.into_iter().map(|(_, id)| id));
            }
        }
        let ids = Vec::from_iter(ids);
        let contents = HashMap::from_iter(ids.iter().copied().zip(read(&ids)?));
        Ok(pairs.iter().map(|pair| Self::new(pair, &contents, masker)).collect())
    }

    fn new(pair: &FilePair, contents: &HashMap<&str, Vec<u8>>, masker: &Masker) -> Self {
        let mut remarks = Vec::from_iter(kinds_in_words(pair));
        let mut texts = Default::default();
        if !pair.contents().is_empty() {
            match texts_of(pair, contents) {
                Ok(read) => texts = read,
                Err(why_not) => remarks.push(why_not),
            }
        }
        let [old, new] = texts.each_ref().map(|text: &Vec<u8>| lines_of(text));
        remarks.extend(line_ends_in_words(&old, &new));
        let edits = edits(&old, &new);
        let changed = || edits.iter().filter(|edit| edit.tag() != DiffTag::Equal);
        let name = |path: &Path| readable(&masker.mask_bytes(path.as_os_str().as_bytes()));
        let whole = format!("{:?}", (&pair.path, pair.old_path(), &pair.former_paths, &pair.old, &pair.new));
        Self {
            id: blake3::hash(whole.as_bytes()).to_hex().chars().take(32).collect(),
            path: name(&pair.path),
            renamed_from: pair.renamed.as_ref().map(|renamed| name(&renamed.from)),
            kind: match (&pair.old, &pair.new) {
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            },
            added: changed().map(|edit| edit.new_range().len()).sum(),
            removed: changed().map(|edit| edit.old_range().len()).sum(),
            remarks: remarks.iter().map(|remark| masker.mask(remark).to_string()).collect(),
            masker: masker.clone(),
            texts,
            edits,
        }
    }

    /// How much text it holds, in both versions.
    pub fn bytes(&self) -> usize {
        self.texts.iter().map(Vec::len).sum()
    }

    /// All lines of both versions. Each version is masked whole, since only so is a key of many lines known.
    pub fn lines(&self) -> Vec<Line> {
        let [old, new] = self.texts.each_ref().map(|text| self.masker.mask_lines(text));
        let [plain, _] = self.texts.each_ref().map(|text| lines_of(text));
        let (mut all, mut marker) = (Vec::new(), words::Marker::default());
        for edit in &self.edits {
            let old = old.get(edit.old_range()).unwrap_or_default();
            let new = new.get(edit.new_range()).unwrap_or_default();
            if edit.tag() == DiffTag::Equal {
                for ((old, new), plain) in
                    old.iter().zip(new).zip(plain.get(edit.old_range()).unwrap_or_default())
                {
                    // A line that stays may be part of a secret in only one version.
                    let masked = if old == plain { new } else { old };
                    all.push(Line { sign: ' ', pieces: vec![readable(masked)] });
                }
            } else {
                let [old, new] = [old, new].map(|lines| Vec::from_iter(lines.iter().map(|it| readable(it))));
                let [old, new] = marker.mark(&old, &new);
                all.extend(old.into_iter().map(|pieces| Line { sign: '-', pieces }));
                all.extend(new.into_iter().map(|pieces| Line { sign: '+', pieces }));
            }
        }
        all
    }
}

/// The old text and the new, or why they are not shown.
fn texts_of(pair: &FilePair, contents: &HashMap<&str, Vec<u8>>) -> Result<[Vec<u8>; 2], String> {
    let read = [&pair.old, &pair.new].map(|version| match version {
        Some(Version::File { id, .. }) => contents.get(id.as_str()).map(Vec::as_slice),
        _ => Some([].as_slice()),
    });
    let is_secret = |path: &Path| match paths::secrecy(path.file_name().unwrap_or_default()) {
        Secrecy::Ordinary => false,
        Secrecy::DependsOnContent => read.into_iter().flatten().any(paths::holds_secret),
        Secrecy::Secret => true,
    };
    if is_secret(&pair.path)
        || is_secret(pair.old_path())
        || pair.former_paths.iter().any(|path| is_secret(path))
    {
        return Err("A secret file. Its content is not shown".to_owned());
    }
    let sizes = || Vec::from_iter(pair.contents().iter().map(|(size, _)| size.to_string())).join(" → ");
    match read {
        [Some(old), Some(new)] if old.contains(&0) || new.contains(&0) => {
            Err(format!("A binary file of {} bytes", sizes()))
        }
        [Some(old), Some(new)] => Ok([old, new].map(|text| without_git_logins(pair, text.to_vec()))),
        _ => Err(format!("Too large to compare, at {} bytes", sizes())),
    }
}

fn kinds_in_words(pair: &FilePair) -> Option<String> {
    let is_executable = |mode: &u32| mode & 0o100 != 0;
    let described = |version: &Version| match version {
        Version::File { .. } => "a file".to_owned(),
        Version::Other(words) => words.clone(),
    };
    match (pair.old.as_ref(), pair.new.as_ref()) {
        (Some(Version::File { mode: old, .. }), Some(Version::File { mode: new, .. })) => {
            let meaning = match (is_executable(old), is_executable(new)) {
                (false, true) => ", now executable",
                (true, false) => ", no longer executable",
                _ => "",
            };
            (old != new).then(|| format!("Mode {old:03o} → {new:03o}{meaning}"))
        }
        (None, Some(Version::File { mode, .. })) => {
            is_executable(mode).then(|| format!("Mode {mode:03o}, executable"))
        }
        (None | Some(Version::File { .. }), None) => None,
        (Some(old), Some(new)) if old != new => {
            Some(format!("Was {}, now {}", described(old), described(new)))
        }
        (_, Some(new)) => Some(format!("Now {}", described(new))),
        (Some(old), None) => Some(format!("Was {}", described(old))),
    }
}

fn line_ends_in_words(old: &[&[u8]], new: &[&[u8]]) -> Option<String> {
    let [old, new] = [old, new].map(|lines| {
        let count = |end: &[u8]| lines.iter().filter(|line| line.ends_with(end)).count();
        match (count(b"\r\n"), count(b"\n")) {
            (_, 0) => None,
            (0, _) => Some("LF"),
            (with_cr, all) if with_cr == all => Some("CRLF"),
            _ => Some("mixed"),
        }
    });
    match (old, new?) {
        (Some(old), new) if old != new => Some(format!("Line ends {old} → {new}")),
        (None, new) if new != "LF" => Some(format!("Line ends {new}")),
        _ => None,
    }
}

/// With each byte that is no UTF-8 spelled out, so that a change to one shows.
fn readable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}

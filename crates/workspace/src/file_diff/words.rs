//! The words that differ between removed lines and the lines that replace them.

use std::slice;

use similar::{Algorithm, DiffTag};

/// Bounds the time for one file. A comparison costs the square of its words.
const MAX_COST: usize = 20_000_000;
const MAX_WORDS: usize = 2000;

/// A line's text in pieces. Every second one has changed.
type Pieces = Vec<String>;

#[derive(Default)]
pub(super) struct Marker {
    cost: usize,
}

impl Marker {
    /// As many lines as before are compared one by one, and otherwise all together.
    pub(super) fn mark(&mut self, old: &[String], new: &[String]) -> [Vec<Pieces>; 2] {
        if old.len() != new.len() {
            return self.compare(old, new);
        }
        let [mut removed, mut added] = [Vec::new(), Vec::new()];
        for (old, new) in old.iter().zip(new) {
            let [old, new] = self.compare(slice::from_ref(old), slice::from_ref(new));
            removed.extend(old);
            added.extend(new);
        }
        [removed, added]
    }

    fn compare(&mut self, old: &[String], new: &[String]) -> [Vec<Pieces>; 2] {
        let unmarked = || [old, new].map(|lines| lines.iter().map(|line| vec![line.clone()]).collect());
        if old.is_empty() || new.is_empty() || self.cost > MAX_COST {
            return unmarked();
        }
        let [old, new] =
            [old, new].map(|lines| Vec::from_iter(lines.iter().flat_map(|line| words(line)).take(MAX_WORDS)));
        if old.len() + new.len() >= MAX_WORDS {
            return unmarked();
        }
        self.cost += (old.len() + new.len()).pow(2);
        let [mut removed, mut added] = [Vec::new(), Vec::new()];
        for edit in similar::capture_diff_slices(Algorithm::Myers, &old, &new) {
            let has_changed = edit.tag() != DiffTag::Equal;
            removed.extend(old.get(edit.old_range()).into_iter().flatten().map(|word| (*word, has_changed)));
            added.extend(new.get(edit.new_range()).into_iter().flatten().map(|word| (*word, has_changed)));
        }
        [removed, added].map(|words| words.split_inclusive(|(word, _)| *word == "\n").map(pieces).collect())
    }
}

/// A line's end is a word, and so is each sign, and each character of the scripts that use no spaces.
fn words(mut line: &str) -> impl Iterator<Item = &str> {
    let is_letter = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | 'À'..='\u{1fff}');
    std::iter::from_fn(move || {
        let first = line.chars().next()?;
        let goes_on = |c: char| is_letter(first) && is_letter(c) || first == ' ' && c == ' ';
        let end = line.find(|c| !goes_on(c)).unwrap_or(line.len());
        let (word, rest) = line.split_at(end.max(first.len_utf8()));
        line = rest;
        Some(word)
    })
}

/// Nothing is marked in a line that is nearly all new.
fn pieces(words: &[(&str, bool)]) -> Pieces {
    let bytes = |changed: bool| -> usize {
        words
            .iter()
            .filter(|(_, has_changed)| *has_changed == changed)
            .map(|(word, _)| word.trim().len())
            .sum()
    };
    let is_marked = bytes(true) <= 3 * bytes(false);
    let (mut all, mut piece) = (Vec::new(), String::new());
    for (word, has_changed) in words {
        if (is_marked && *has_changed) != (all.len() % 2 == 1) {
            all.push(std::mem::take(&mut piece));
        }
        piece.push_str(word);
    }
    all.push(piece);
    all
}

//! Long output, cut down to both of its ends: a first error is near the start, and a summary at the end. A line
//! always stands where something is left out.

use crate::{Masked, Masker, human_size};

/// The start and the end of a stream, in bounded memory.
#[derive(Default)]
pub struct Ends {
    start: Vec<u8>,
    /// How many bytes came between the two.
    between: usize,
    end: Vec<u8>,
}

impl Ends {
    /// Well more than any excerpt shows, so that a secret which spans its cut is still found whole.
    const HELD_BYTES: usize = 32 << 10;

    pub fn of(text: &str) -> Self {
        let (start, end) = text.as_bytes().split_at(text.len() / 2);
        Self { start: start.to_vec(), between: 0, end: end.to_vec() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let room = Self::HELD_BYTES.saturating_sub(self.start.len());
        let (start, rest) = bytes.split_at(room.min(bytes.len()));
        self.start.extend_from_slice(start);
        self.end.extend_from_slice(rest);
        let excess = self.end.len().saturating_sub(Self::HELD_BYTES);
        self.end.drain(..excess);
        self.between += excess;
    }

    /// The last `bytes`, at most.
    pub fn tail(&self, bytes: usize) -> String {
        let held = [&self.start[..], &self.end].concat();
        String::from_utf8_lossy(held.rchunks(bytes.min(Self::HELD_BYTES)).next().unwrap_or_default()).into()
    }

    /// At most `max_bytes` of it, and the line for the rest. It is masked before it is cut.
    pub fn excerpt(&self, masker: &Masker, max_bytes: usize) -> Masked {
        let mask = |bytes: &[u8]| masker.mask(&String::from_utf8_lossy(bytes));
        let (first, last, length) = if self.between == 0 {
            let whole = mask(&[&self.start[..], &self.end].concat());
            if whole.len() <= max_bytes {
                return whole;
            }
            (whole.clone(), whole.clone(), whole.len())
        } else {
            let (first, last) = (mask(&self.start), mask(&self.end));
            let length = first.len() + self.between + last.len();
            (first, last, length)
        };
        let (start, end) = (start_of(&first, max_bytes / 2), end_of(&last, max_bytes / 2));
        let left_out = human_size((length - start.len() - end.len()) as u64);
        masker.mask(&format!("{start}\n[hobble left out {left_out} here]\n{end}"))
    }
}

/// Whole lines, unless that loses over half.
fn start_of(text: &str, bytes: usize) -> &str {
    let (start, _) = text.split_at(text.floor_char_boundary(bytes));
    match start.rsplit_once('\n') {
        Some((lines, rest)) if rest.len() < lines.len() => lines,
        _ => start,
    }
}

fn end_of(text: &str, bytes: usize) -> &str {
    let (_, end) = text.split_at(text.ceil_char_boundary(text.len().saturating_sub(bytes)));
    match end.split_once('\n') {
        Some((rest, lines)) if rest.len() < lines.len() => lines,
        _ => end,
    }
}

/// The first and last lines of `text` for a terminal, `count` in all, and one for those between.
pub fn outer_lines(text: &str, count: usize) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.trim_end().lines());
    if lines.len() > count + 1 {
        lines.splice(count / 2..lines.len() - count.div_ceil(2), ["[hobble left out the lines between]"]);
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn streamed(text: &str) -> Ends {
        let mut ends = Ends::default();
        text.as_bytes().chunks(999).for_each(|chunk| ends.push(chunk));
        ends
    }

    #[test]
    fn an_excerpt_has_both_ends_and_says_how_much_is_missing() {
        let long = format!("first\n{}last\n", "filler\n".repeat(30_000));
        for (text, expected) in [
            ("short\n", "short\n"),
            ("one\ntwo\nthree\nfour\nfive\nsix\n", "one\ntwo\n[hobble left out 12 bytes here]\nfive\nsix\n"),
            (&"é".repeat(20), "éééé\n[hobble left out 24 bytes here]\néééé"),
            (&long, "first\n[hobble left out 205.1 KiB here]\nlast\n"),
        ] {
            for ends in [Ends::of(text), streamed(text)] {
                assert_eq!(&*ends.excerpt(&Masker::default(), 18), expected);
            }
        }
    }

    #[test]
    fn no_part_of_a_secret_is_left_at_a_cut() {
        let (secret, gap) = ("QQQQ-QQQQ-QQQQ", ".".repeat(100_000));
        let masker = Masker::new([secret.to_owned()]);
        for margin in (30..50).map(|length| ".".repeat(length)) {
            let ends = streamed(&[&margin, secret, &gap, secret, &margin].concat());
            assert!(ends.excerpt(&Masker::default(), 100).contains('Q'));
            assert!(!ends.excerpt(&masker, 100).contains('Q'));
        }
    }

    #[test]
    fn lines_are_left_out_only_with_a_word() {
        assert_eq!(outer_lines("1\n2\n3\n4\n", 3), ["1", "2", "3", "4"]);
        assert_eq!(outer_lines("1\n2\n3\n4\n5\n", 3), ["1", "[hobble left out the lines between]", "4", "5"]);
    }
}

//! Masking: replacing secret values in text. It prevents accidents and is no boundary, since a program can
//! encode what it prints.

use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;

use memchr::memmem;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::token_formats::FORMATS;
use crate::value_set::ValueSet;

const MASK: &[u8] = b"[masked]";
/// The longest token or key that is still caught when it is split across reads.
const MAX_HELD_BYTES: usize = 16 << 10;
/// So much of a value's start is shown during a pause, since ordinary text often ends in it.
const MAX_SHOWN_BYTES: usize = 3;
const KEY_START: &[u8] = b"-----BEGIN ";

/// Text that has been through a [`Masker`]. The journal stores no other text from outside.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Masked(String);

impl fmt::Display for Masked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Deref for Masked {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Replaces vendors' tokens, private keys and the values it was given. Its clones and streams know what it learns.
#[derive(Clone, Default)]
pub struct Masker {
    values: Arc<RwLock<ValueSet>>,
}

impl Masker {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let masker = Self::default();
        masker.learn(values);
        masker
    }

    /// Gives those that it did not know.
    pub fn learn(&self, values: impl IntoIterator<Item = String>) -> Vec<String> {
        let mut known = self.values.write();
        values.into_iter().filter(|value| known.insert(value)).collect()
    }

    /// For values that have turned out to be no secret.
    pub fn forget(&self, values: &[String]) {
        let mut known = self.values.write();
        values.iter().for_each(|value| known.remove(value));
    }

    pub fn mask(&self, text: &str) -> Masked {
        Masked(String::from_utf8_lossy(&self.mask_bytes(text.as_bytes())).into_owned())
    }

    /// Whether the text holds one of the user's values, or a token that is no mere example.
    pub fn finds_secret(&self, text: &str) -> bool {
        let is_real = |secret: &str| {
            let is_placeholder =
                ["example", "xxxx", "0000", "1234", "abcdef", "your", "test", "fake", "dummy"]
                    .iter()
                    .any(|word| secret.to_ascii_lowercase().contains(word));
            // A key is long enough to hold such a word by chance.
            !is_placeholder || secret.len() > 256
        };
        let (mut values, mut tokens) = (Vec::new(), Vec::new());
        self.values.read().find(text.as_bytes(), &mut values);
        FORMATS.iter().for_each(|format| format.find(text.as_bytes(), &mut tokens));
        !values.is_empty() || tokens.into_iter().any(|range| text.get(range).is_none_or(is_real))
    }

    pub fn mask_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        MaskStream { held: bytes.to_vec(), ..self.stream() }.flush()
    }

    /// Each line with its end. A secret of several lines is masked in each, so that all lines keep their numbers.
    pub fn mask_lines(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut is_secret = vec![false; bytes.len()];
        for secret in self.secrets(bytes) {
            is_secret.get_mut(secret).unwrap_or_default().fill(true);
        }
        let (mut lines, mut rest) = (Vec::new(), is_secret.as_slice());
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            let (own, later) = rest.split_at(line.len());
            rest = later;
            let (mut masked, mut is_in_mask) = (Vec::with_capacity(line.len()), false);
            for (byte, is_secret) in line.iter().zip(own) {
                let is_hidden = *is_secret && !matches!(byte, b'\r' | b'\n');
                if !is_hidden {
                    masked.push(*byte);
                } else if !is_in_mask {
                    masked.extend_from_slice(MASK);
                }
                is_in_mask = is_hidden;
            }
            lines.push(masked);
        }
        lines
    }

    pub fn stream(&self) -> MaskStream<'_> {
        MaskStream { masker: self, held: Vec::new(), passed: 0, ends_in_mask: false }
    }

    /// Where the secrets are, in order of their start. They may overlap.
    fn secrets(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        self.values.read().find(bytes, &mut found);
        for format in &FORMATS {
            format.find(bytes, &mut found);
        }
        found.sort_by_key(|range| range.start);
        found
    }
}

/// Masks output as it arrives, holding back only what may be the start of a secret.
pub struct MaskStream<'m> {
    masker: &'m Masker,
    held: Vec<u8>,
    /// So much of `held` has been passed on, and is kept only to know a secret that begins in it.
    passed: usize,
    ends_in_mask: bool,
}

impl MaskStream<'_> {
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(bytes);
        let undecided = self.last_word().len().max(self.open_key()).max(self.begun_value());
        let masked = self.pass_all_but(undecided);
        let decided = self.held.len() - undecided;
        self.held.drain(..decided);
        self.passed -= decided;
        masked
    }

    /// For a reader who waits, as at a prompt: what was held back, unless it is plainly the start of a secret.
    pub fn pause(&mut self) -> Vec<u8> {
        let token = FORMATS.iter().map(|format| format.begun(self.last_word())).max().unwrap_or_default();
        let value = Some(self.begun_value()).filter(|length| *length > MAX_SHOWN_BYTES).unwrap_or_default();
        self.pass_all_but(token.max(value).max(self.open_key()))
    }

    /// What was held back, now that nothing more will follow it.
    pub fn flush(&mut self) -> Vec<u8> {
        let masked = self.pass_all_but(0);
        *self = self.masker.stream();
        masked
    }

    /// A secret that begins before the last `kept` bytes is passed on whole.
    fn pass_all_but(&mut self, kept: usize) -> Vec<u8> {
        let (cut, mut masked) = (self.held.len() - kept, Vec::with_capacity(self.held.len()));
        for secret in self.masker.secrets(&self.held) {
            if secret.start >= cut || secret.end <= self.passed {
                continue;
            }
            if secret.start >= self.passed || !self.ends_in_mask {
                masked.extend_from_slice(self.held.get(self.passed..secret.start).unwrap_or_default());
                masked.extend_from_slice(MASK);
            }
            (self.passed, self.ends_in_mask) = (secret.end, true);
        }
        if let Some(plain @ [_, ..]) = self.held.get(self.passed..cut) {
            masked.extend_from_slice(plain);
            (self.passed, self.ends_in_mask) = (cut, false);
        }
        masked
    }

    fn tail(&self) -> &[u8] {
        self.held.rchunks(MAX_HELD_BYTES).next().unwrap_or_default()
    }

    fn last_word(&self) -> &[u8] {
        let is_apart = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"_-./+=:@%~".contains(byte);
        self.tail().rsplit(is_apart).next().unwrap_or_default()
    }

    /// The length of a key at the end that lacks its last line.
    fn open_key(&self) -> usize {
        let key = memmem::rfind(self.tail(), KEY_START).and_then(|start| self.tail().get(start..));
        // A whole block has four runs of dashes: two in its first line and two in its last.
        key.filter(|key| memmem::find_iter(key, b"-----").count() < 4).map_or(0, <[u8]>::len)
    }

    fn begun_value(&self) -> usize {
        self.masker.values.read().begun(&self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_keys_and_known_values_are_masked_however_the_text_is_cut() {
        let body = format!("{}\n", "Ab+/".repeat(16)).repeat(2);
        let key = format!("-----BEGIN RSA PRIVATE KEY-----\n{body}-----END RSA PRIVATE KEY-----");
        let text = format!("é a=ghp_{} b=two words, task-{}\n{key}\nend", "x1".repeat(18), "0f".repeat(16));
        let expected = "é a=[masked] b=[masked], task-0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f\n[masked]\nend";
        let masker = Masker::new(["two words".to_owned(), "words".to_owned()]);
        assert_eq!(&*masker.mask(&text), expected);
        for size in 1..text.len() {
            let mut stream = masker.stream();
            let mut output: Vec<u8> =
                text.as_bytes().chunks(size).flat_map(|chunk| stream.push(chunk)).collect();
            output.extend(stream.flush());
            assert_eq!(String::from_utf8(output).unwrap(), expected, "in pieces of {size}");
        }
    }

    #[test]
    fn a_value_of_any_length_is_masked_among_many_that_start_alike() {
        let long = String::from_iter((0..10_000).map(|number| format!("{number:x}-")));
        let many = (0..20_000).map(|number| format!("secret-{number}"));
        let masker = Masker::new(many.chain([long.clone(), "pw".to_owned()]));
        let text = format!("secret-19999 secret-7x secret- pw {long}.");
        let mut stream = masker.stream();
        let mut output = Vec::from_iter(text.as_bytes().chunks(1000).flat_map(|chunk| stream.push(chunk)));
        output.extend(stream.flush());
        assert_eq!(String::from_utf8(output).unwrap(), "[masked] [masked]x secret- [masked] [masked].");
    }

    #[test]
    fn a_stream_masks_what_a_clone_of_its_masker_learns() {
        let masker = Masker::default();
        let mut stream = masker.stream();
        assert_eq!(stream.push(b"late-value\n"), b"late-value\n");
        Masker::clone(&masker).learn(["late-value".to_owned()]);
        assert_eq!(stream.push(b"late-value\n"), b"[masked]\n");
    }

    #[test]
    fn a_pause_shows_a_prompt_and_no_more_than_the_start_of_a_secret() {
        let masker = Masker::new(["slow-secret".to_owned()]);
        let token = format!("ghp_{}", "x1".repeat(18));
        for (text, expected) in [
            ("Files", "Files"),
            ("a slow-secret b", "a slo[masked] b"),
            (&format!("{token} b"), "ghp[masked] b"),
        ] {
            let mut stream = masker.stream();
            let shown = text.bytes().flat_map(|byte| [stream.push(&[byte]), stream.pause()].concat());
            assert_eq!(String::from_utf8(shown.collect()).unwrap(), expected);
        }
    }

    #[test]
    fn a_stream_holds_back_a_bounded_amount() {
        let masker = Masker::default();
        let mut stream = masker.stream();
        let passed: usize = (0..100).map(|_| stream.push(&[b'a'; 4096]).len()).sum();
        assert_eq!(passed, 100 * 4096 - MAX_HELD_BYTES);
    }
}

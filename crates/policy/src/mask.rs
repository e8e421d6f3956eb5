//! Masking: replacing secret values in text. It prevents accidents and is no boundary, since a program can
//! encode what it prints.

use std::fmt;
use std::ops::{Deref, Range};

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::token_formats::FORMATS;

const MASK: &[u8] = b"[masked]";
/// The longest secret that is still caught when it is split across reads.
const MAX_HELD_BYTES: usize = 16 << 10;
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

/// Replaces vendors' tokens, private keys and the values it was given.
#[derive(Clone, Default)]
pub struct Masker {
    values: Vec<String>,
}

impl Masker {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let mut values: Vec<String> = values.into_iter().filter(|value| !value.is_empty()).collect();
        values.sort();
        values.dedup();
        Self { values }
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
            !is_placeholder || secret.len() > 256 || self.values.iter().any(|value| value == secret)
        };
        self.secrets(text.as_bytes()).into_iter().any(|range| text.get(range).is_none_or(is_real))
    }

    pub fn mask_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        replace(bytes, &self.secrets(bytes))
    }

    pub fn stream(&self) -> MaskStream<'_> {
        MaskStream { masker: self, held: Vec::new() }
    }

    /// Where the secrets are, in order of their start. They may overlap.
    fn secrets(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for value in &self.values {
            found.extend(memmem::find_iter(bytes, value).map(|start| start..start + value.len()));
        }
        for format in &FORMATS {
            format.find(bytes, &mut found);
        }
        found.sort_by_key(|range| range.start);
        found
    }

    /// How many bytes at the end may be the start of a secret.
    fn undecided(&self, bytes: &[u8]) -> usize {
        let tail = bytes.rchunks(MAX_HELD_BYTES).next().unwrap_or_default();
        let word =
            tail.iter().rev().take_while(|b| b.is_ascii_alphanumeric() || b"_-./+=:@%~".contains(b)).count();
        let begun = |value: &str| {
            (1..value.len())
                .rev()
                .find(|&n| value.as_bytes().get(..n).is_some_and(|start| tail.ends_with(start)))
        };
        let open_key = memmem::rfind(tail, KEY_START).and_then(|start| tail.get(start..)).filter(|key| {
            // A whole block has four runs of dashes: two in its first line and two in its last.
            memmem::find_iter(key, b"-----").count() < 4
        });
        let values = self.values.iter().filter_map(|value| begun(value));
        values.chain(open_key.map(<[u8]>::len)).fold(word, usize::max)
    }
}

fn replace(bytes: &[u8], secrets: &[Range<usize>]) -> Vec<u8> {
    let mut masked = Vec::with_capacity(bytes.len());
    let mut done = 0;
    for secret in secrets {
        if let Some(plain) = bytes.get(done..secret.start) {
            masked.extend_from_slice(plain);
            masked.extend_from_slice(MASK);
        }
        done = done.max(secret.end);
    }
    masked.extend_from_slice(bytes.get(done..).unwrap_or_default());
    masked
}

/// Masks output as it arrives, holding back only what may be the start of a secret.
pub struct MaskStream<'m> {
    masker: &'m Masker,
    held: Vec<u8>,
}

impl MaskStream<'_> {
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(bytes);
        let mut secrets = self.masker.secrets(&self.held);
        let mut cut = self.held.len() - self.masker.undecided(&self.held);
        for secret in secrets.iter().rev() {
            if secret.start < cut && cut < secret.end {
                // Output that is one endless secret must not be held without bound.
                cut = if secret.len() > MAX_HELD_BYTES { secret.end } else { secret.start };
            }
        }
        secrets.retain(|secret| secret.start < cut);
        let rest = self.held.split_off(cut);
        replace(&std::mem::replace(&mut self.held, rest), &secrets)
    }

    /// What was held back, now that nothing more will follow it.
    pub fn flush(&mut self) -> Vec<u8> {
        self.masker.mask_bytes(&std::mem::take(&mut self.held))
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
    fn a_stream_holds_back_a_bounded_amount() {
        let masker = Masker::default();
        let mut stream = masker.stream();
        let passed: usize = (0..100).map(|_| stream.push(&[b'a'; 4096]).len()).sum();
        assert_eq!(passed, 100 * 4096 - MAX_HELD_BYTES);
    }
}

//! One line of a journal, and the HMAC that ties it to its run and to every line before it.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::Sha256;

use crate::{JournalError, Record, RunId};

pub(crate) const FORMAT_VERSION: u32 = 1;
/// As long as one block of SHA-256, which HMAC takes as it is.
pub(crate) type Key = [u8; 64];

/// The HMAC of `parts`, one after the other.
pub(crate) fn mac(key: &Key, parts: &[&[u8]]) -> [u8; 32] {
    parts.iter().fold(Hmac::<Sha256>::new(&(*key).into()), Mac::chain_update).finalize().into_bytes().into()
}

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    v: u32,
    mac: &'a str,
    #[serde(borrow)]
    record: &'a RawValue,
}

/// Where a journal has got to.
#[derive(Clone)]
pub(crate) struct Chain {
    key: Key,
    run: RunId,
    length: u64,
    last: [u8; 32],
}

impl Chain {
    pub(crate) fn new(key: Key, run: RunId) -> Self {
        Self { key, run, length: 0, last: [0; 32] }
    }

    /// The line that adds `record`.
    pub(crate) fn seal(&mut self, record: &Record) -> serde_json::Result<Vec<u8>> {
        let record = serde_json::value::to_raw_value(record)?;
        self.advance(&record);
        let mut line =
            serde_json::to_vec(&Line { v: FORMAT_VERSION, mac: &hex::encode(self.last), record: &record })?;
        line.push(b'\n');
        Ok(line)
    }

    pub(crate) fn open(&mut self, line: &[u8]) -> Result<Record, JournalError> {
        let (run, number) = (self.run.clone(), self.length + 1);
        let tampered = || JournalError::Tampered {
            run: run.clone(),
            problem: format!("line {number} was changed, or is out of place"),
        };
        let line: Line = serde_json::from_slice(line).map_err(|_| tampered())?;
        if line.v > FORMAT_VERSION {
            return Err(JournalError::TooNew { run, version: line.v });
        }
        self.advance(line.record);
        if line.v != FORMAT_VERSION || line.mac != hex::encode(self.last) {
            return Err(tampered());
        }
        serde_json::from_str(line.record.get()).map_err(|_| JournalError::TooNew { run, version: line.v })
    }

    fn advance(&mut self, record: &RawValue) {
        self.last = mac(&self.key, &[self.run.as_str().as_bytes(), &self.last, record.get().as_bytes()]);
        self.length += 1;
    }

    /// Kept outside the run's folder, this shows up a journal that was cut short or put back. It has an HMAC
    /// of its own, so none can be made from a journal's lines. It always has the same length, so it can be
    /// overwritten in place.
    pub(crate) fn anchor(&self) -> String {
        let mac = mac(&self.key, &[b"anchor of ", self.run.as_str().as_bytes(), &self.last]);
        format!("{FORMAT_VERSION} {:020} {}\n", self.length, hex::encode(mac))
    }

    pub(crate) fn is_at(&self, anchor: &[u8]) -> bool {
        anchor.starts_with(format!("{FORMAT_VERSION} {:020} ", self.length).as_bytes())
            && anchor == self.anchor().as_bytes()
    }
}

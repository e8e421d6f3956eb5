//! Remembers each file's content by what `stat` said of it, so that unchanged files are not read again.
//! Losing this cache costs only time.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::Stat;

use crate::object::{Id, take};
use crate::packs::private_file;

/// A file changed this recently could change again and keep its timestamps, where they are coarse.
const RACY_SECONDS: i128 = 2;
/// Stands for the content of such a file, and is the id of no object.
const UNKNOWN: Id = [0; 32];

type Stamp = [u8; 32];

pub(crate) struct StatCache {
    path: PathBuf,
    known: HashMap<Stamp, Id>,
    seen: HashMap<Stamp, Id>,
    settled_before: i128,
}

impl StatCache {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, known: HashMap::new(), seen: HashMap::new(), settled_before: 0 }
    }

    pub(crate) fn begin_scan(&mut self, now: SystemTime) {
        let now = now.duration_since(UNIX_EPOCH).unwrap_or_default();
        self.settled_before = i128::from(now.as_secs()) - RACY_SECONDS;
        self.seen.clear();
        if self.known.is_empty() {
            self.known = fs::read(&self.path).ok().and_then(|bytes| decode(&bytes)).unwrap_or_default();
        }
    }

    pub(crate) fn content(&self, stat: &Stat) -> Option<Id> {
        self.known.get(&stamp(stat)).copied().filter(|content| *content != UNKNOWN)
    }

    /// `stat` must have been taken before the content was read.
    pub(crate) fn note(&mut self, stat: &Stat, content: Id) {
        let is_settled = i128::from(stat.st_ctime) < self.settled_before;
        self.seen.insert(stamp(stat), if is_settled { content } else { UNKNOWN });
    }

    /// Keeps what a scan of the whole workspace saw, and nothing else.
    pub(crate) fn end_scan(&mut self) {
        if self.seen != self.known {
            std::mem::swap(&mut self.known, &mut self.seen);
            let mut bytes = Vec::new();
            for (stamp, content) in &self.known {
                bytes.extend([*stamp, *content].as_flattened());
            }
            bytes.extend(blake3::hash(&bytes).as_bytes());
            // A file that is not whole fails its checksum, so a failure here costs only time.
            let _ =
                private_file().truncate(true).open(&self.path).and_then(|mut file| file.write_all(&bytes));
        }
    }
}

/// A program can set a file's size and modification time back, but not its change time.
fn stamp(stat: &Stat) -> Stamp {
    let fields: [i128; 7] = [
        stat.st_dev.into(),
        stat.st_ino.into(),
        stat.st_size.into(),
        stat.st_mtime.into(),
        stat.st_mtime_nsec.into(),
        stat.st_ctime.into(),
        stat.st_ctime_nsec.into(),
    ];
    blake3::hash(fields.map(i128::to_le_bytes).as_flattened()).into()
}

fn decode(bytes: &[u8]) -> Option<HashMap<Stamp, Id>> {
    let (mut entries, checksum) = bytes.split_last_chunk::<32>()?;
    (blake3::hash(entries) == *checksum)
        .then(|| std::iter::from_fn(|| Some((take(&mut entries)?, take(&mut entries)?))).collect())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_a_settled_and_untouched_file_is_trusted() {
        let dir = tempfile::tempdir().unwrap();
        let stat = rustix::fs::stat(dir.path()).unwrap();
        let (mut touched, mut replaced) = (stat, stat);
        touched.st_ctime_nsec ^= 1;
        replaced.st_ino += 1;
        for (age, expected) in [(0, None), (2, None), (3, Some([7; 32]))] {
            let now = UNIX_EPOCH + Duration::from_secs(stat.st_ctime as u64 + age);
            let [mut first, mut second] = [(); 2].map(|()| StatCache::new(dir.path().join("cache")));
            first.begin_scan(now);
            first.note(&stat, [7; 32]);
            first.end_scan();
            second.begin_scan(now);
            assert_eq!([&stat, &touched, &replaced].map(|stat| second.content(stat)), [expected, None, None]);
        }
    }
}

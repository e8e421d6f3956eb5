//! What a detached hobble would have printed. The journals hold the runs, so a log matters only for what fails
//! outside one. Each is named after a run of its command, and has a mark beside it while a failure is unseen.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use hobble_journal::RunId;
use hobble_policy::{Places, create_private_dir};

const MAX_BYTES: u64 = 1 << 20;
const MAX_LOGS: usize = 50;
const LOG: &str = "log";
const MARK: &str = "failed";

pub struct DetachedLog {
    file: File,
    path: PathBuf,
}

impl DetachedLog {
    /// The oldest logs make room for it.
    pub fn create(places: &Places, run: &RunId) -> io::Result<Self> {
        let folder = places.detached_logs();
        create_private_dir(&folder)?;
        let mut logs = with_extension(&folder, LOG);
        logs.sort_by_cached_key(|log| fs::metadata(log).and_then(|log| log.modified()).ok());
        for old in logs.iter().rev().skip(MAX_LOGS - 1) {
            let _ = fs::remove_file(old).and_then(|()| fs::remove_file(old.with_extension(MARK)));
        }
        let path = folder.join(format!("{run}.{LOG}"));
        Ok(Self { file: File::options().append(true).create(true).mode(0o600).open(&path)?, path })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts over if it has grown too long. Its end is what says why a command failed.
    pub fn trim(&self) -> io::Result<()> {
        if self.file.metadata()?.len() > MAX_BYTES {
            self.file.set_len(0)?;
            writeln!(&self.file, "[earlier output was dropped]")?;
        }
        Ok(())
    }

    pub fn mark_failed(&self) -> io::Result<()> {
        fs::write(self.path.with_extension(MARK), "")
    }

    /// The logs of the commands that have failed unseen, among those whose run `is_wanted`. Each is given once.
    pub fn take_failed(places: &Places, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
        let mut marks = with_extension(&places.detached_logs(), MARK);
        marks.retain(|mark| {
            mark.file_stem().and_then(|run| run.to_str()).is_some_and(&is_wanted)
                && fs::remove_file(mark).is_ok()
        });
        marks.iter().map(|mark| mark.with_extension(LOG)).collect()
    }
}

fn with_extension(folder: &Path, wanted: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == wanted)).collect()
}

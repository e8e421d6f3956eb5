//! Removing a run on purpose. Its anchor is first replaced by a mark that only the key can make, so that a removal
//! which is cut short does not look like tampering, while one by hand still does.

use std::fs;
use std::io::Write;

use crate::chain::{self, Key};
use crate::error::At;
use crate::reader::if_present;
use crate::{Journal, JournalError, RunId, Runs};

impl Runs {
    /// From now on the run has no records. [`Self::delete_removed`] frees its space.
    pub fn remove(&self, journal: Journal) -> Result<(), JournalError> {
        let (mark, anchor) = (mark(&self.key()?, journal.id()), self.anchor_file(journal.id()));
        let replace = || {
            let mut file = tempfile::NamedTempFile::new_in(anchor.with_file_name(""))?;
            file.write_all(&mark)?;
            file.as_file().sync_all()?;
            file.persist(&anchor).map(drop).map_err(|error| error.error)
        };
        replace().at(&anchor)
    }

    /// Has `delete` delete the folder of each run that [`Self::remove`] has marked, and then deletes its mark.
    pub fn delete_removed(&self, delete: impl Fn(&RunId)) -> Result<(), JournalError> {
        for run in self.named_in("anchors")?.iter().filter(|run| self.is_marked_removed(run)) {
            delete(run);
            if !self.folder(run).exists() {
                if_present(fs::remove_file(self.anchor_file(run))).at(&self.anchor_file(run))?;
                // It names their folders, and is made again as it is needed.
                if_present(fs::remove_file(self.index_file())).at(&self.index_file())?;
            }
        }
        Ok(())
    }

    pub(crate) fn is_marked_removed(&self, run: &RunId) -> bool {
        let anchor = fs::read(self.anchor_file(run));
        anchor.is_ok_and(|anchor| self.key().is_ok_and(|key| anchor == mark(&key, run)))
    }
}

pub(crate) fn mark(key: &Key, run: &RunId) -> Vec<u8> {
    format!("removed {}\n", hex::encode(chain::mac(key, &[b"removal of ", run.as_str().as_bytes()]))).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Event;

    #[test]
    fn only_a_runs_own_mark_excuses_its_absence() {
        let state = tempfile::tempdir().unwrap();
        let runs = Runs::in_folder(state.path());
        let [first, second] = [(); 2].map(|()| Journal::create(&runs).unwrap());
        first.append_durably(Event::RunCancelled).unwrap();
        let ids = [first.id().clone(), second.id().clone()];
        runs.remove(first).unwrap();
        assert!(runs.verify(&ids[0]).unwrap().unread.is_empty());
        fs::copy(runs.anchor_file(&ids[0]), runs.anchor_file(&ids[1])).unwrap();
        ids.iter().for_each(|id| fs::remove_dir_all(runs.folder(id)).unwrap());
        assert_eq!(runs.removed().unwrap(), ids[1..]);
    }
}

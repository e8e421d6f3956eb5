//! The moves of the folders that a run worked in. A journal is never rewritten, so they are listed beside it, with an
//! HMAC, and each is applied to the records that were there before it as they are read.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use hobble_policy::{Masker, Move};
use serde::{Deserialize, Serialize};

use crate::error::At;
use crate::reader::if_present;
use crate::{Asked, Event, JournalError, Purpose, RunId, Runs, chain};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Moves(Vec<Entry>);

#[derive(Serialize, Deserialize)]
struct Entry {
    /// Of the journal at that time.
    size: u64,
    #[serde(flatten)]
    moved: Move,
}

impl Moves {
    /// To the record that starts at `offset`.
    pub(crate) fn apply(&self, offset: u64, event: &mut Event) {
        for entry in self.0.iter().filter(|entry| offset < entry.size) {
            apply(&entry.moved, event);
        }
    }
}

impl Runs {
    /// The runs that worked in `folder` or below it, or were started there. One that cannot be read is left out.
    pub fn within(&self, folder: &Path) -> Result<Vec<RunId>, JournalError> {
        let (index, is_within) = (self.index(), |other: &Path| other.starts_with(folder));
        let mut runs = self.list()?;
        runs.retain(|run| {
            index.may_concern(run, is_within)
                && self
                    .entry_from_journal(run)
                    .is_some_and(|entry| entry.folders.iter().any(|it| is_within(it)))
        });
        Ok(runs)
    }

    /// For a run that no process owns.
    pub fn follow(&self, run: &RunId, moved: &Move) -> Result<(), JournalError> {
        let (mut moves, path) = (self.moves(run)?, self.moves_file(run));
        moves.0.push(Entry { size: self.read(run, drop)?.size, moved: moved.clone() });
        let json = serde_json::to_string(&moves).map_err(Into::into).at(&path)?;
        let text = format!("{} {json}", self.mac_of_moves(run, &json)?);
        let mut file = tempfile::NamedTempFile::new_in(self.folder(run)).at(&path)?;
        file.write_all(text.as_bytes()).and_then(|()| file.as_file().sync_data()).at(&path)?;
        file.persist(&path).map(drop).map_err(|failure| failure.error).at(&path)
    }

    pub(crate) fn moves(&self, run: &RunId) -> Result<Moves, JournalError> {
        let path = self.moves_file(run);
        let Some(bytes) = if_present(fs::read(&path)).at(&path)? else { return Ok(Moves::default()) };
        let text = String::from_utf8_lossy(&bytes);
        let (mac, json) = text.split_once(' ').unwrap_or_default();
        match serde_json::from_str(json) {
            Ok(moves) if mac == self.mac_of_moves(run, json)? => Ok(moves),
            _ => Err(JournalError::Tampered {
                run: run.clone(),
                problem: "its list of moves was changed".into(),
            }),
        }
    }

    /// It grows with each move.
    pub(crate) fn moves_size(&self, run: &RunId) -> u64 {
        self.moves_file(run).metadata().map_or(0, |file| file.len())
    }

    fn moves_file(&self, run: &RunId) -> PathBuf {
        self.folder(run).join("moves")
    }

    fn mac_of_moves(&self, run: &RunId, json: &str) -> Result<String, JournalError> {
        Ok(hex::encode(chain::mac(&self.key()?, &[b"moves of ", run.as_str().as_bytes(), json.as_bytes()])))
    }
}

/// Only the paths that hobble acts on. What a call said stays as it was said.
fn apply(moved: &Move, event: &mut Event) {
    match event {
        Event::RunStarted { directory, workspaces, purpose, .. } => {
            workspaces.iter_mut().chain([directory]).for_each(|path| moved.apply(path));
            apply_to_purpose(moved, purpose);
        }
        Event::RunResumed { workspaces, purpose, .. } => {
            workspaces.iter_mut().for_each(|path| moved.apply(path));
            apply_to_purpose(moved, purpose);
        }
        Event::WorkspaceAdded { workspace, to } => {
            moved.apply(workspace);
            moved.apply(to);
        }
        Event::Worktree(worktree) => moved.apply(&mut worktree.repository),
        Event::PointSaved { workspace, .. } => moved.apply(workspace),
        Event::QuestionAsked { asked: Asked::Gate { shown, .. }, .. } => {
            shown.iter_mut().for_each(|shown| moved.apply(&mut shown.workspace));
        }
        _ => {}
    }
}

fn apply_to_purpose(moved: &Move, purpose: &mut Purpose) {
    let Purpose::Graph(source) = purpose else { return };
    moved.apply(&mut source.file);
    source.terms.allow.iter_mut().for_each(|grant| moved.apply_to_grant(grant));
    for input in source.inputs.values_mut() {
        if let Some(path) = moved.of(Path::new(&**input)) {
            *input = Masker::default().mask(&path.to_string_lossy());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Journal, Redo};

    fn roots(runs: &Runs, run: &RunId) -> Result<Vec<PathBuf>, JournalError> {
        let mut all = Vec::new();
        runs.read(run, |record| {
            if let Event::RunResumed { workspaces, .. } = record.event {
                all.extend(workspaces);
            }
        })?;
        Ok(all)
    }

    #[test]
    fn a_move_holds_for_earlier_records_only_and_cannot_be_edited() {
        let state = tempfile::tempdir().unwrap();
        let runs = Runs::in_folder(state.path());
        let run = Journal::create(&runs).unwrap().id().clone();
        let work_in = |roots: &[&str]| {
            let (hobble, workspaces) = (String::new(), roots.iter().map(PathBuf::from).collect());
            let event =
                Event::RunResumed { hobble, workspaces, purpose: Purpose::Save, redo: Redo::default() };
            Journal::reopen(&runs, &run).unwrap().0.append(event).unwrap();
        };
        work_in(&["/app/web", "/apple"]);
        assert!(runs.within("/shop".as_ref()).unwrap().is_empty());
        runs.follow(&run, &Move { from: "/app".into(), to: "/shop".into() }).unwrap();
        assert_eq!(runs.within("/shop".as_ref()).unwrap().len(), 1);
        work_in(&["/app"]);
        assert_eq!(roots(&runs, &run).unwrap(), ["/shop/web", "/apple", "/app"].map(PathBuf::from));

        let file = runs.moves_file(&run);
        fs::write(&file, fs::read_to_string(&file).unwrap().replace("/shop", "/else")).unwrap();
        assert!(matches!(roots(&runs, &run), Err(JournalError::Tampered { .. })));
    }
}

//! Diffs for the page. It first gets the list of files, and then the lines of those that come into view.
//!
//! The files of the latest lists are kept, by ids that their content decides, so that asking for lines needs neither
//! git nor the store. The page reads the list again if one is gone.

use std::collections::HashMap;
use std::mem;
use std::path::Path;
use std::sync::Arc;

use hobble_checkouts::{CheckoutError, Tasks, review_of_run, review_of_task};
use hobble_history::{FileRole, Part, Question, Review, Run, is_part_of};
use hobble_journal::Asked;
use hobble_policy::Explain;
use hobble_workspace::{ChangeKind, FileDiff, Line};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::actions::Page;
use crate::error::HttpError;
use crate::request::Request;
use crate::server::State;

/// Once the recent files take this much, they become the older ones, and those are dropped.
const MAX_RECENT_BYTES: usize = 64 << 20;
/// About what a file takes besides its text.
const FILE_BYTES: usize = 512;
const MAX_FILES_AT_ONCE: usize = 50;

#[derive(Default)]
pub(crate) struct Diffs(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    recent: HashMap<String, Arc<FileDiff>>,
    older: HashMap<String, Arc<FileDiff>>,
}

/// The files of what the query names: a task, a gate's question, a step, a node, or else the run.
pub(crate) fn files(state: &State, run: &Run, request: &Request) -> Result<Value, HttpError> {
    let (places, secrets) = (&state.machine.places, state.machine.secret_values());
    let reviews = if let Some(task) = request.parameter("task") {
        of_task(state, run, &task, request)?
    } else if let Some(question) = question(run, request)? {
        run.review_at(places, &secrets, question)?
    } else if let Some(part) = part(run, request)? {
        run.review(places, &secrets, run.places_of_work(), Some(&part))?
    } else {
        review_of_run(&state.machine, &Page, run).map_err(refused)?
    };
    Ok(state.diffs.list(reviews))
}

fn of_task(state: &State, run: &Run, name: &str, request: &Request) -> Result<Vec<Review>, HttpError> {
    let task = Tasks::of_run(&Arc::new(run.clone())).into_iter().find(|task| task.name() == name);
    let task = task.ok_or_else(|| HttpError::new(404, "this run has no such task"))?;
    let seen = request.parameter("since").map(|since| {
        let mut reviews = task.record.revisions.iter().map(|(_, revised)| &revised.seen);
        let seen = reviews.rfind(|seen| since.split(',').all(|commit| seen.values().any(|it| it == commit)));
        seen.ok_or_else(|| HttpError::new(404, "no review of this task saw that commit"))
    });
    let names = Vec::from_iter(request.parameter("worktree"));
    review_of_task(&state.machine, &Page, &task, &names, seen.transpose()?).map_err(refused)
}

/// The question that is named, or the last that the named node asked as a gate.
fn question<'a>(run: &'a Run, request: &Request) -> Result<Option<&'a Question>, HttpError> {
    if let Some(id) = request.parameter("question") {
        let question = id.parse().ok().and_then(|id| run.questions.get(id));
        return question.map(Some).ok_or_else(|| HttpError::new(404, "this run has asked no such question"));
    }
    let Some(node) = request.parameter("node") else { return Ok(None) };
    let is_its = |question: &&Question| {
        question.node.as_ref() == Some(&node) && matches!(question.asked, Asked::Gate { .. })
    };
    Ok(run.questions.closed().chain(run.questions.open()).filter(is_its).last())
}

fn part(run: &Run, request: &Request) -> Result<Option<Part>, HttpError> {
    if let Some(step) = request.parameter("step") {
        return step.parse().map(Part::Step).map(Some).map_err(|_| HttpError::new(400, "a step is a number"));
    }
    let node = request.parameter("node");
    if node.as_ref().is_some_and(|name| !run.nodes.with_instances().any(|node| is_part_of(&node.id, name))) {
        return Err(HttpError::new(404, "this run has no such node"));
    }
    Ok(node.map(Part::Node))
}

fn refused(error: CheckoutError) -> HttpError {
    HttpError(if matches!(error, CheckoutError::Unknown(_)) { 404 } else { 409 }, error.explain())
}

impl Diffs {
    /// Lists the files of `reviews`, and keeps them for [`Self::lines`].
    pub(crate) fn list(&self, reviews: impl IntoIterator<Item = Review>) -> Value {
        let (mut listed, mut all) = (Vec::new(), Vec::new());
        for Review { change, worktree, note, files } in reviews {
            listed.push(json!({
                "workspace": change.workspace, "worktree": worktree, "note": note, "why_unknown": change.why_unknown,
                "files": Value::from_iter(files.iter().map(file)),
                "folders": Value::from_iter(change.changes.folders.iter().map(ToString::to_string)),
                "git": change.changes.git_in_words(), "together_with": change.together_with,
                "disputed": Value::from_iter(change.disputed.iter().map(|path| path.to_string_lossy())),
            }));
            all.extend(files);
        }
        let mut kept = self.0.lock();
        if kept.recent.values().map(|file| file.bytes() + FILE_BYTES).sum::<usize>() > MAX_RECENT_BYTES {
            kept.older = mem::take(&mut kept.recent);
        }
        kept.recent.extend(all.into_iter().map(|file| (file.id.clone(), Arc::new(file))));
        listed.into()
    }

    /// The lines of each file that `?files=` names, or null for one that is no longer kept.
    pub(crate) fn lines(&self, request: &Request) -> Result<Value, HttpError> {
        let line = |Line { sign, pieces }| Value::from_iter([sign.to_string()].into_iter().chain(pieces));
        let lines = |id: &str| {
            let kept = self.0.lock();
            let file = kept.recent.get(id).or(kept.older.get(id)).cloned();
            drop(kept);
            file.map_or(Value::Null, |file| file.lines().into_iter().map(line).collect())
        };
        Ok(request.required("files")?.split(',').take(MAX_FILES_AT_ONCE).map(lines).collect())
    }
}

fn file(file: &FileDiff) -> Value {
    let change = match file.kind {
        _ if file.renamed_from.is_some() => "renamed",
        ChangeKind::Added => "added",
        ChangeKind::Modified => "modified",
        ChangeKind::Deleted => "deleted",
    };
    // A test that is moved out of the way still stands out.
    let role =
        [&file.path].into_iter().chain(&file.renamed_from).find_map(|path| FileRole::of(Path::new(path)));
    json!({
        "id": file.id, "path": file.path, "from": file.renamed_from, "change": change, "role": role,
        "added": file.added, "removed": file.removed, "bytes": file.bytes(), "remarks": file.remarks,
    })
}

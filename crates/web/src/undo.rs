//! An undo is shown first, and is applied only if it would still do just what was shown.

use std::path::PathBuf;

use hobble_broker::Machine;
use hobble_engine::apply_undo;
use hobble_history::{Catalog, HistoryError, Part, Run, Subject, Target, Timeline, Undo};
use hobble_journal::Purpose;
use hobble_workspace::{GitUndo, LostFile, Paths, Workspace};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::Admitted;
use crate::actions::Page;
use crate::error::HttpError;
use crate::server::State;

/// What to undo: the run's whole change in a workspace, unless `point`, `node` or `step` is given.
#[derive(Deserialize)]
struct UndoRequest {
    workspace: PathBuf,
    point: Option<String>,
    node: Option<String>,
    step: Option<u64>,
    /// Take back what is in dispute too.
    #[serde(default)]
    overwrite: bool,
    /// Or only these of them.
    #[serde(default)]
    take: Vec<PathBuf>,
    /// The seal of the plan that was shown.
    seal: Option<String>,
}

pub(crate) fn plan(state: &State, run: &Run, request: &Admitted) -> Result<Value, HttpError> {
    with_plan(state, run, &request.json()?, |machine, undo, yours| {
        let (plan, texts) =
            (&undo.plan, |paths: &[PathBuf]| Value::from_iter(paths.iter().map(|p| p.to_string_lossy())));
        let lost_files = plan.lost_files().iter().map(|LostFile { was, perhaps_at }| {
            let perhaps_at = perhaps_at.as_ref().map(|path| path.to_string_lossy());
            json!({"path": was.path.to_string_lossy(), "why": was.why(), "perhaps_at": perhaps_at})
        });
        Ok(json!({
            "seal": seal(undo), "is_empty": plan.is_empty(), "changes": state.diffs.list(undo.effect(&machine.places, &machine.secret_values())?),
            "merged": texts(plan.merged()), "kept_refs": plan.kept_refs(),
            "yours": yours, "kept": texts(if is_to_a_point(undo) { &[] } else { &undo.kept }),
            "runs": Value::from_iter(undo.runs_since().iter().filter(|run| !matches!(run.purpose, Purpose::Undo { .. })).map(|run| json!({"id": run.id, "title": run.title()}))),
            "kept_shared": Vec::from_iter(plan.kept_shared().iter().map(|kept| &kept.name)),
            "git_kept": matches!(plan.git(), GitUndo::MovedSince | GitUndo::Partly),
            "moved_back": Value::from_iter(plan.unheld().moves.iter().map(|one| format!("{} to {}", one.from.display(), one.to.display()))),
            "kept_on_remote": Vec::from_iter(undo.remote_changes().iter().map(|call| &call.action)),
            "new_secrets": texts(&plan.unheld().new_secrets),
            "open_files": Value::from_iter(undo.store().open_files(plan).map_err(HistoryError::from)?.iter().map(ToString::to_string)),
            "stranded": Value::from_iter(lost_files), "together_with": undo.subject.together_with(),
        }))
    })
}

pub(crate) fn apply(state: &State, run: &Run, request: &Admitted) -> Result<Value, HttpError> {
    let wanted: UndoRequest = request.json()?;
    let _alone = state.undoing.lock();
    with_plan(state, run, &wanted, |machine, undo, _| {
        if wanted.seal != Some(seal(undo)) || undo.plan.is_empty() {
            let why = "nothing was undone, as the files have changed since the plan was shown";
            return Err(HttpError::new(409, why));
        }
        Ok(json!({"reverse": apply_undo(machine, &Page, undo)?.to_string()}))
    })
}

fn is_to_a_point(undo: &Undo) -> bool {
    matches!(undo.subject, Subject::Point(_))
}

/// What is or may be the user's own work, which the plan keeps unless they choose to have it erased.
fn yours(undo: &Undo) -> Value {
    let own =
        undo.kept.iter().filter(|_| is_to_a_point(undo)).map(|path| (path, "by you or another program"));
    let disputed = undo.disputes.iter().map(|dispute| (&dispute.path, dispute.why(&undo.subject)));
    let one = |(path, why): (&PathBuf, &str)| {
        let git = path.ends_with(".git").then_some(&undo.kept_in_git);
        json!({"path": path.to_string_lossy(), "why": why, "git": git})
    };
    own.chain(disputed).map(one).collect()
}

fn seal(undo: &Undo) -> String {
    let (from, to) = undo.plan.ends();
    format!("{from}-{to}")
}

fn with_plan(
    state: &State,
    run: &Run,
    wanted: &UndoRequest,
    act: impl FnOnce(&Machine, &Undo, Value) -> Result<Value, HttpError>,
) -> Result<Value, HttpError> {
    let (_working, machine) = (state.begin_work()?, state.fresh_machine()?);
    let root = run.workspaces.iter().find(|root| **root == wanted.workspace);
    let root = root.ok_or_else(|| HttpError::new(404, "this run has no such workspace"))?;
    // Another folder may have come to stand there.
    machine.follow_moves(&Workspace::recorded(root))?;
    let catalog = Catalog::open(&machine.places)?;
    catalog.require_no_work(&Workspace::recorded(root))?;
    let timeline = Timeline::open(&machine.places, &catalog, root)?;
    let target = Target {
        name: Some(wanted.point.clone().unwrap_or_else(|| run.id.to_string())),
        part: wanted.step.map(Part::Step).or(wanted.node.clone().map(Part::Node)),
    };
    let mut undo = timeline.undo(&target, Paths::all())?;
    let yours = yours(&undo);
    if wanted.overwrite {
        undo.overwrite(Paths::all())?;
    } else if !wanted.take.is_empty() {
        undo.overwrite(wanted.take.iter().cloned().collect())?;
    }
    act(&machine, &undo, yours)
}

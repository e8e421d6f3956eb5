//! A card for each run: what the list shows of it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use hobble_checkouts::Tasks;
use hobble_history::{HistoryError, Overview, Question, Run, Status};
use hobble_journal::{JournalError, Purpose, RunId};
use hobble_policy::{Explain, Places};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(crate) struct Cards(Mutex<Overview<Summary>>);

struct Summary {
    card: Card,
    /// `None` if its record cannot be read.
    project: Option<PathBuf>,
    has_tasks: bool,
}

/// A card, as JSON.
type Card = Arc<str>;

pub(crate) struct Listing {
    /// Newest first.
    pub(crate) cards: Vec<(RunId, Card)>,
    pub(crate) live: Vec<RunId>,
    /// Whether every run has been read, the oldest too.
    pub(crate) is_whole: bool,
}

impl Cards {
    pub(crate) fn new(places: &Places) -> Self {
        Self(Mutex::new(Overview::new(places)))
    }

    pub(crate) fn read(&self, name: &str) -> Result<Arc<Run>, HistoryError> {
        self.0.lock().read(name)
    }

    pub(crate) fn list(&self) -> Result<Listing, HistoryError> {
        let mut overview = self.0.lock();
        let is_whole = overview.refresh(summarise)?;
        let cards = overview.summaries().map(|(id, summary)| (id.clone(), summary.card.clone())).collect();
        Ok(Listing { cards, live: overview.live(), is_whole })
    }

    /// The project of each run, with whether any has made a task there.
    pub(crate) fn projects(&self) -> Result<BTreeMap<PathBuf, bool>, HistoryError> {
        while !self.0.lock().refresh(summarise)? {}
        let mut projects = BTreeMap::new();
        for (_, Summary { project, has_tasks, .. }) in self.0.lock().summaries() {
            if let Some(project) = project {
                *projects.entry(project.clone()).or_default() |= has_tasks;
            }
        }
        Ok(projects)
    }

    pub(crate) fn as_json(&self) -> Result<String, HistoryError> {
        let mut listing = self.list()?;
        while !listing.is_whole {
            listing = self.list()?;
        }
        Ok(format!("[{}]", Vec::from_iter(listing.cards.iter().map(|(_, card)| &**card)).join(",")))
    }
}

pub(crate) fn project_of(run: &Run) -> &PathBuf {
    run.workspaces.first().unwrap_or(&run.directory)
}

fn summarise(id: &RunId, run: Result<&Run, &JournalError>) -> Summary {
    Summary {
        card: card(id, run).to_string().into(),
        project: run.ok().map(project_of).cloned(),
        has_tasks: run.is_ok_and(|run| !run.tasks.is_empty()),
    }
}

fn card(id: &RunId, run: Result<&Run, &JournalError>) -> Value {
    let run = match run {
        Ok(run) => run,
        Err(error) => return json!({"run_id": id, "error": error.explain()}),
    };
    let count = |wanted: Status| run.nodes.iter().filter(|node| node.status == wanted).count();
    let (cost_usd, cost_complete) = run.cost_usd();
    let kind = match run.purpose {
        Purpose::Graph(_) => "graph",
        Purpose::Interactive { .. } => "interactive",
        Purpose::Save => "save",
        _ => "command",
    };
    let checks = if let Purpose::Check { of } = &run.purpose { Some(of) } else { None };
    let open_tasks = run.tasks.iter().filter(|task| task.closed.is_none()).count();
    json!({
        "tasks": Vec::from_iter(run.tasks.iter().map(|task| &task.spec.name)), "open_tasks": open_tasks,
        "batch": run.batch(), "is_step": run.is_step(), "checks": checks,
        "run_id": id, "name": String::from_iter(run.title().chars().take(200)), "kind": kind,
        "status": run.status, "pause": run.pause, "project": project_of(run),
        "started": run.started, "updated": run.updated, "seconds": run.seconds,
        "cost_usd": cost_usd, "cost_complete": cost_complete && kind != "interactive",
        "nodes": run.nodes.len(), "nodes_done": run.nodes.iter().filter(|node| node.is_done()).count(),
        "nodes_failed": count(Status::Failed), "nodes_running": count(Status::Running),
        "nodes_stopped": run.nodes.iter().filter(|node| node.is_stopped).count(),
        "undone": run.undone, "is_no_change": run.is_no_change(),
        "calls": run.calls.len(), "gaps": run.notices.iter().filter(|notice| notice.is_gap).count(),
        "questions": questions(run),
    })
}

/// The open questions, less those that only closed tasks wait on, as in `hobble answer`.
fn questions(run: &Run) -> Vec<Value> {
    let has_askers = run.is_asking() && !run.tasks.is_empty();
    let tasks = if has_askers { Tasks::of_run(&Arc::new(run.clone())) } else { Vec::new() };
    let tasks = Vec::from_iter(tasks.iter().map(|task| (task, task.questions())));
    let shown = |question: &Question| {
        let askers = tasks.iter().filter(|(_, own)| own.iter().any(|own| own.id == question.id));
        let askers = Vec::from_iter(askers.map(|(task, _)| task));
        let open =
            Vec::from_iter(askers.iter().filter(|task| !task.state.is_closed()).map(|task| task.name()));
        if open.is_empty() && !askers.is_empty() {
            return None;
        }
        let only = askers.first().filter(|_| askers.len() == 1);
        let goal = only.map(|task| String::from_iter(task.goal().chars().take(300)));
        let mut shown = json!(question);
        let can_send_back =
            question.is_gate() && question.node.as_ref().is_some_and(|gate| run.has_work_before(gate));
        shown.as_object_mut()?.extend([
            ("tasks".into(), json!(open)),
            ("goal".into(), json!(goal)),
            ("can_send_back".into(), json!(can_send_back)),
        ]);
        Some(shown)
    };
    run.questions.open().filter_map(shown).collect()
}

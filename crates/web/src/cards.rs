//! A card for each run: what the list shows of it.

use std::sync::Arc;

use hobble_history::{HistoryError, Overview, Run, Status};
use hobble_journal::{JournalError, Purpose, RunId};
use hobble_policy::{Explain, Places};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(crate) struct Cards(Mutex<Overview<Card>>);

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
        let is_whole = overview.refresh(|id, run| card(id, run).to_string().into())?;
        let cards = overview.summaries().map(|(id, card)| (id.clone(), card.clone())).collect();
        Ok(Listing { cards, live: overview.live(), is_whole })
    }

    pub(crate) fn as_json(&self) -> Result<String, HistoryError> {
        let mut listing = self.list()?;
        while !listing.is_whole {
            listing = self.list()?;
        }
        Ok(format!("[{}]", Vec::from_iter(listing.cards.iter().map(|(_, card)| &**card)).join(",")))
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
    json!({
        "run_id": id, "name": String::from_iter(run.title().chars().take(200)), "kind": kind,
        "status": run.status, "pause": run.pause, "project": run.workspaces.first().unwrap_or(&run.directory),
        "started": run.started, "updated": run.updated, "seconds": run.seconds,
        "cost_usd": cost_usd, "cost_complete": cost_complete && kind != "interactive",
        "nodes": run.nodes.len(), "nodes_done": run.nodes.iter().filter(|node| node.is_done()).count(),
        "nodes_failed": count(Status::Failed), "nodes_running": count(Status::Running),
        "calls": run.calls.len(), "gaps": run.notices.iter().filter(|notice| notice.is_gap).count(),
        "questions": Vec::from_iter(run.questions.open()),
    })
}

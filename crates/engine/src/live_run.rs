//! A run as its journal has it, for the engine that is writing that journal. Templates get their values from here,
//! so a resumed run and an unbroken one give a node the same prompt.

use hobble_broker::{ARTIFACTS, Broker, Machine};
use hobble_graph::{Graph, NodeId, Values};
use hobble_history::{Run, Status, Tail};
use hobble_journal::{Answer, Artifact, Event, NoticeKind, Runs};
use hobble_policy::Masked;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde_json::Value;

use crate::findings::Findings;
use crate::{Attendance, EngineError, Prepared};

pub(crate) struct LiveRun<'a> {
    pub(crate) machine: &'a Machine,
    pub(crate) broker: &'a Broker<'a>,
    pub(crate) prepared: &'a Prepared,
    /// Set if the user takes an agent's place in this invocation.
    pub(crate) attendance: Option<&'a Attendance>,
    pub(crate) runs: Runs,
    tail: Mutex<Tail>,
    /// Up to the last record that went through [`Self::record`], at least.
    run: RwLock<Run>,
}

/// What one node or instance can be told.
pub(crate) struct NodeValues<'a> {
    pub(crate) live: &'a LiveRun<'a>,
    pub(crate) name: String,
    pub(crate) item: Option<(usize, Value)>,
}

impl<'a> LiveRun<'a> {
    pub(crate) fn new(
        machine: &'a Machine,
        broker: &'a Broker<'a>,
        prepared: &'a Prepared,
        attendance: Option<&'a Attendance>,
    ) -> Result<Self, EngineError> {
        let id = broker.journal().id();
        let tail = Mutex::new(Tail::open(&machine.places, id)?);
        let run = RwLock::new(Run::new(id.clone()));
        let live =
            Self { machine, broker, prepared, attendance, runs: Runs::new(&machine.places), tail, run };
        live.catch_up()?;
        Ok(live)
    }

    pub(crate) fn graph(&self) -> &'a Graph {
        &self.prepared.file.graph
    }

    pub(crate) fn record(&self, event: Event) -> Result<(), EngineError> {
        self.broker.record(event)?;
        self.catch_up()
    }

    /// Records a notice of a kind that the fold counts. Workers call this, so it does not lock the run to catch up.
    pub(crate) fn notice(
        &self,
        node: Option<&str>,
        kind: NoticeKind,
        text: Masked,
    ) -> Result<(), EngineError> {
        let node = node.map(str::to_owned);
        Ok(self.broker.record(Event::Notice { node, text, is_gap: false, kind: Some(kind) })?)
    }

    fn catch_up(&self) -> Result<(), EngineError> {
        let mut run = self.run.write();
        for record in self.tail.lock().read_new()? {
            run.apply(record);
        }
        Ok(())
    }

    pub(crate) fn folded(&self) -> RwLockReadGuard<'_, Run> {
        self.run.read()
    }

    pub(crate) fn known(&'a self, node: NodeId) -> NodeValues<'a> {
        NodeValues { live: self, name: self.graph().node(node).id.clone(), item: None }
    }

    pub(crate) fn save(&self, text: &str) -> Result<Artifact, EngineError> {
        Ok(self.broker.journal().save_artifact(&self.broker.masker().mask(text))?)
    }

    /// An artifact's text, which is empty where there is none.
    pub(crate) fn read(&self, artifact: Option<&Artifact>) -> Result<String, EngineError> {
        let Some(artifact) = artifact else { return Ok(String::new()) };
        Ok(self.runs.read_artifact(self.broker.journal().id(), artifact)?)
    }

    /// The reply of a node that has passed or was skipped.
    pub(crate) fn artifact(&self, node: NodeId) -> Option<Artifact> {
        let folded = self.folded();
        let node = folded.nodes.named(&self.graph().node(node).id)?;
        if node.is_done() { node.reply.clone() } else { None }
    }

    /// The findings of a `review` node. They outlast a loop that starts over.
    pub(crate) fn findings(&self, node: NodeId) -> Result<Option<String>, EngineError> {
        let (node, folded) = (self.graph().node(node), self.folded());
        let last = folded.nodes.named(&node.id).filter(|_| node.review.is_some());
        last.and_then(|run| run.last_verdict()).map(|reply| self.read(Some(reply))).transpose()
    }

    pub(crate) fn why_paused(&self, is_limited: bool) -> String {
        let folded = self.folded();
        let gates = folded.questions.open().filter_map(|question| {
            let who = if question.is_gate() { "gate" } else { "the agent of" };
            Some(format!("{who} `{}` waits for your answer", question.node.as_ref()?))
        });
        let limited = folded.nodes.with_instances().find(|node| is_limited && node.status == Status::Waiting);
        let limited = limited.map(|node| format!("`{}` cannot go on for now: {}", node.id, node.detail));
        gates.chain(limited).collect::<Vec<_>>().join("; ")
    }
}

impl Values for NodeValues<'_> {
    fn input(&self, name: &str) -> Option<&str> {
        self.live.prepared.inputs.input(name)
    }

    fn artifact_path(&self, node: NodeId) -> Option<String> {
        let file = self.live.graph().node(node).id.replace('/', "~");
        self.live.artifact(node).map(|_| format!("{ARTIFACTS}/{file}.out"))
    }

    fn artifact(&self, node: NodeId) -> Option<String> {
        self.live.read(Some(&self.live.artifact(node)?)).ok()
    }

    fn feedback(&self, node: NodeId) -> Option<String> {
        let payload =
            self.live.folded().nodes.named(&self.live.graph().node(node).id)?.memory.payload.to_string();
        // A loop that starts over has no payload yet, and its open findings still need mending.
        let blocks =
            |text: &String| Findings::stored(text).is_ok_and(|live| live.blockers().next().is_some());
        if payload.is_empty() { self.live.findings(node).ok()?.filter(blocks) } else { Some(payload) }
    }

    fn answer(&self, gate: NodeId) -> Option<String> {
        let (id, folded) = (&self.live.graph().node(gate).id, self.live.folded());
        let last = folded.questions.closed().rfind(|question| question.node.as_ref() == Some(id));
        last.filter(|last| last.answer == Some(Answer::Yes)).map(|last| last.comment.to_string())
    }

    fn previous(&self) -> Option<String> {
        let previous = self.live.folded().nodes.named(&self.name)?.memory.previous.clone()?;
        self.live.read(Some(&previous)).ok()
    }

    fn item(&self) -> Option<(usize, &Value)> {
        self.item.as_ref().map(|(index, item)| (*index, item))
    }
}

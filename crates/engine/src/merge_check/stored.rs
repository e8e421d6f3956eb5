//! Which checks a task has, by the graph that its run stored.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use hobble_broker::{ARTIFACTS, Machine};
use hobble_checkouts::with_sources;
use hobble_graph::{Graph, NodeId, Values, Work, load_with};
use hobble_history::{Run, Status};
use hobble_journal::{Artifact, Basis, Purpose, Runs, Worktree};
use hobble_policy::Hinted;
use serde_json::Value;

use super::MergeCheck;
use crate::resume::terms_over;
use crate::{EngineError, GraphFile, Prepared};

/// A run's graph, with the terms that it ran under.
pub(super) struct Stored {
    pub(super) machine: Machine,
    pub(super) prepared: Prepared,
    pub(super) run: Arc<Run>,
}

/// The checks of the work in these worktrees of `run`, which are of one repository.
pub fn checks_of(
    machine: &Machine,
    run: &Arc<Run>,
    worktrees: &[Worktree],
) -> Result<Vec<MergeCheck>, EngineError> {
    let (Purpose::Graph(source), Some(first)) = (&run.purpose, worktrees.first()) else {
        return Ok(Vec::new());
    };
    let fragments =
        BTreeMap::from_iter(source.fragments.iter().map(|(name, text)| (name.clone(), text.to_string())));
    let nodes = match load_with("", &source.text, &fragments) {
        Ok(loaded) => checking_nodes(&loaded.graph, run, worktrees),
        Err(_) if run.nodes.iter().all(|node| node.basis != Some(Basis::Verified)) => Vec::new(),
        Err(_) => return Err(masked()),
    };
    if nodes.is_empty() {
        return Ok(Vec::new());
    }

    let file = GraphFile::from_text(&source.file, source.text.to_string(), &fragments)?;
    let mut machine = machine.clone();
    machine.options = terms_over(&source.terms, &machine.options);
    // No agent runs, so its runtime needs no trust.
    let runtimes = Vec::from_iter(file.defined_runtimes().into_iter().map(str::to_owned));
    let inputs = source.inputs.iter().map(|(name, value)| (name.clone(), value.to_string())).collect();
    let prepared = Prepared::new(&machine, file, inputs, &run.directory, &runtimes)?;
    machine.graph_terms = prepared.file.graph.terms.clone().unwrap_or_default();
    let (stored, mut checks) = (Rc::new(Stored { machine, prepared, run: run.clone() }), Vec::new());
    for id in nodes {
        let (graph, root) = (&stored.prepared.file.graph, stored.prepared.workspace_of(id)?.root());
        if root != first.repository {
            return Err(EngineError::OtherWorkspace(root.to_owned()));
        }
        let node = graph.node(id);
        let items = match &node.for_each {
            Some(list) => list.items(&stored.values(None))?.into_iter().enumerate().map(Some).collect(),
            None => vec![None],
        };
        let own = match &node.work {
            Work::Shell(command) if node.work.is_proposed() => Some((command, None)),
            _ => None,
        };
        let verify = node.check.verify.as_ref().map(|verify| (&verify.command, Some(verify)));
        for values in items.into_iter().map(|item| stored.values(item)) {
            for (command, verify) in own.into_iter().chain(verify) {
                let command = command.render(&values)?;
                if command.contains("[masked]") && (source.is_masked || !source.masked_inputs.is_empty()) {
                    return Err(masked());
                }
                let folder = verify.and_then(|verify| verify.cwd.as_ref()).map(|cwd| cwd.render(&values));
                checks.push(MergeCheck {
                    command,
                    seen: seen_by(graph, run, id).map(str::to_owned),
                    base: first.base.clone(),
                    stored: stored.clone(),
                    node: id,
                    verify: verify.cloned(),
                    folder: folder.transpose()?.unwrap_or_default(),
                });
            }
        }
    }
    Ok(checks)
}

fn masked() -> EngineError {
    Hinted::from("the check held a secret, which was not stored").into()
}

/// The nodes that check this work, where it was done or in a copy. One that a later check follows counts only if it
/// saw the finished work, since it may have been about a step on the way.
fn checking_nodes(graph: &Graph, run: &Run, worktrees: &[Worktree]) -> Vec<NodeId> {
    let sources =
        BTreeSet::from_iter(worktrees.iter().flat_map(|worktree| with_sources(graph, &worktree.name)));
    let checks_it = |id: &NodeId| {
        let node = graph.node(*id);
        let mut line =
            std::iter::successors(node.worktree.as_deref(), |name| graph.worktrees.get(*name)?.parent());
        let home = line.find(|name| graph.worktrees.get(*name).is_some_and(|one| one.keeps_work()));
        (node.check.verify.is_some() || node.work.is_proposed())
            && home.is_some_and(|home| sources.contains(home))
            && run.nodes.named(&node.id).is_none_or(|so_far| so_far.status != Status::Skipped)
    };
    let mut nodes = Vec::from_iter(graph.ids().filter(checks_it));
    let followed = BTreeSet::from_iter(nodes.iter().flat_map(|id| graph.ancestors(*id)));
    let is_taken_in = |one: &Worktree| {
        worktrees
            .iter()
            .any(|other| other.name != one.name && with_sources(graph, &other.name).contains(&*one.name))
    };
    let finished = Vec::from_iter(worktrees.iter().filter(|one| !is_taken_in(one)).map(|one| &*one.commit));
    nodes.retain(|id| {
        !followed.contains(id) || seen_by(graph, run, *id).is_some_and(|seen| finished.contains(&seen))
    });
    nodes
}

fn seen_by<'a>(graph: &Graph, run: &'a Run, node: NodeId) -> Option<&'a str> {
    let node = graph.node(node);
    run.commits.checked_by(&node.id, node.worktree.as_deref()?)
}

impl Stored {
    pub(super) fn values(&self, item: Option<(usize, Value)>) -> StoredValues<'_> {
        StoredValues { stored: self, item }
    }

    fn reply(&self, node: NodeId) -> Option<&Artifact> {
        self.run.nodes.named(&self.prepared.file.graph.node(node).id)?.reply.as_ref()
    }

    pub(super) fn artifact_file(&self, node: NodeId) -> Option<PathBuf> {
        Some(Runs::new(&self.machine.places).artifact_file(&self.run.id, self.reply(node)?))
    }
}

/// What fills a check's tokens, as its run left it.
pub(super) struct StoredValues<'a> {
    stored: &'a Stored,
    item: Option<(usize, Value)>,
}

impl Values for StoredValues<'_> {
    fn input(&self, name: &str) -> Option<&str> {
        self.stored.prepared.inputs.input(name)
    }

    fn artifact_path(&self, node: NodeId) -> Option<String> {
        let file = self.stored.prepared.file.graph.node(node).id.replace('/', "~");
        self.stored.reply(node).map(|_| format!("{ARTIFACTS}/{file}.out"))
    }

    fn artifact(&self, node: NodeId) -> Option<String> {
        let Stored { machine, run, .. } = self.stored;
        Runs::new(&machine.places).read_artifact(&run.id, self.stored.reply(node)?).ok()
    }

    fn item(&self) -> Option<(usize, &Value)> {
        self.item.as_ref().map(|(index, item)| (*index, item))
    }
}

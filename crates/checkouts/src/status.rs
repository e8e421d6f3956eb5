//! Whether each worktree's work has passed, by the run's record alone.
//!
//! A node that has not passed holds back all the work that it sees: that of its worktree, and of those that
//! this started from or merged. What holds for some work then also holds for every worktree that started from
//! it or merged it.

use std::collections::{BTreeMap, BTreeSet};

use hobble_graph::{Graph, Node, NodeId, Start, Work};
use hobble_history::{Commit, Run, Status};
use hobble_journal::{Answer, Purpose};

#[derive(Debug, PartialEq, Eq)]
pub enum WorkStatus {
    Passed,
    Unfinished,
    /// The user's last answer at this gate was no.
    Rejected {
        gate: String,
    },
}

pub struct WorkStatuses<'a> {
    run: &'a Run,
    /// The run's graph. `None` for a conversation, and if masking has spoilt the stored text. The run then
    /// counts as a whole.
    pub(crate) graph: Option<Graph>,
    pub(crate) rejected: Marked,
    pub(crate) unfinished: Marked,
}

/// The worktrees and commits that hold some work, each with the name of the gate or worktree that marked it.
#[derive(Default)]
pub(crate) struct Marked {
    pub(crate) worktrees: BTreeMap<String, String>,
    pub(crate) commits: BTreeMap<String, String>,
}

impl<'a> WorkStatuses<'a> {
    pub fn of(run: &'a Run) -> Self {
        // A large graph is slow to load, and only its worktrees are asked about.
        let graph = if run.worktrees.is_empty() { None } else { stored_graph(run) };
        let mut statuses = Self { run, graph, rejected: Marked::default(), unfinished: Marked::default() };
        if run.status != Status::Passed {
            (statuses.rejected, statuses.unfinished) = statuses.judge();
        }
        statuses
    }

    pub fn get(&self, worktree: &str) -> WorkStatus {
        match self.rejected.worktrees.get(worktree) {
            Some(gate) => WorkStatus::Rejected { gate: gate.clone() },
            None if self.unfinished.worktrees.contains_key(worktree) => WorkStatus::Unfinished,
            None => WorkStatus::Passed,
        }
    }

    /// The worktrees that hold work which has passed.
    pub fn passed(&self) -> Vec<&'a str> {
        let with_work = self.run.worktrees.values().filter(|worktree| worktree.reference.is_some());
        with_work.map(|one| &*one.name).filter(|name| self.get(name) == WorkStatus::Passed).collect()
    }

    /// Follows the work that `mark` names through the run, in the order in which it was collected.
    pub(crate) fn spread(&self, mark: impl Fn(&Commit) -> Option<String>) -> Marked {
        let (mut marked, mut seen) = (Marked::default(), BTreeSet::new());
        for commit in self.run.commits.iter() {
            let mut held = [&commit.worktree].into_iter().chain(self.merged_in(commit));
            let inherited =
                held.find_map(|name| marked.worktrees.get(name)).or(marked.commits.get(&commit.id));
            let name = inherited.cloned().or_else(|| if commit.is_start { None } else { mark(commit) });
            // A fast-forward gives a worktree another's commit, and says nothing about that one.
            let is_own = seen.insert(&commit.id);
            if let Some(name) = name {
                marked.commits.extend(is_own.then(|| (commit.id.clone(), name.clone())));
                marked.worktrees.insert(commit.worktree.clone(), name);
            }
        }
        marked
    }

    /// What is rejected, and what is unfinished.
    fn judge(&self) -> (Marked, Marked) {
        let Some(graph) = &self.graph else {
            let gate = self.rejected_gates().into_iter().next();
            return (self.spread(|_| gate.cloned()), self.spread(|commit| Some(commit.worktree.clone())));
        };
        let gates = Vec::from_iter(graph.ids().filter(|id| graph.node(*id).is_gate()));
        let (passed, open): (Vec<_>, Vec<_>) =
            gates.into_iter().partition(|id| self.is_done(graph.node(*id)));
        let is_approved = |id: &NodeId| self.status(&graph.node(*id).id) == Status::Passed;
        let approved =
            passed.into_iter().filter(is_approved).flat_map(|gate| graph.leading_to(gate)).collect();

        let (said_no, mut rejected, mut unfinished) =
            (self.rejected_gates(), BTreeMap::new(), BTreeSet::new());
        for gate in open {
            let name = &graph.node(gate).id;
            for node in self.decided_at(graph, gate, &approved) {
                unfinished.extend(node.worktree.as_deref());
                rejected.extend(said_no.contains(name).then_some((&node.id, name)));
            }
        }
        for node in graph.nodes().iter().filter(|node| !self.is_done(node)) {
            let sent_back = node.feedback.as_ref().map(|feedback| graph.node(feedback.rerun));
            let judged = [node].into_iter().chain(sent_back).filter_map(|node| node.worktree.as_deref());
            unfinished.extend(judged.flat_map(|worktree| with_sources(graph, worktree)));
        }
        let is_unfinished = |name: &str| {
            self.run.status == Status::Running
                || self.run.changed_nothing
                || unfinished.contains(name)
                || !graph.worktrees.contains_key(name)
        };
        let gate_of =
            |commit: &Commit| self.authors(commit).find_map(|node| rejected.get(&node.id)).copied().cloned();
        (
            self.spread(gate_of),
            self.spread(|commit| is_unfinished(&commit.worktree).then(|| commit.worktree.clone())),
        )
    }

    /// The nodes whose work in worktrees a gate decides on: those that lead to it, less those that another gate
    /// has approved. A gate that is left with none, as after a bare merge, decides on all that came before it.
    fn decided_at<'g>(&self, graph: &'g Graph, gate: NodeId, approved: &BTreeSet<NodeId>) -> Vec<&'g Node> {
        let mut shown = graph.leading_to(gate);
        shown.retain(|id| graph.node(*id).worktree.is_some());
        let brings_work = |node: &&Node| {
            let is_its = |commit: &Commit| !commit.is_start && is_by(commit, node);
            !matches!(node.work, Work::Merge { .. })
                && (!self.is_done(node) || self.run.commits.iter().any(is_its))
        };
        let new = shown.iter().filter(|id| !approved.contains(id)).map(|id| graph.node(*id));
        let new = Vec::from_iter(new.filter(brings_work));
        if shown.is_empty() || !new.is_empty() {
            return new;
        }
        graph.ancestors(gate).into_iter().map(|id| graph.node(id)).collect()
    }

    fn rejected_gates(&self) -> BTreeSet<&'a String> {
        let answers = self.run.questions.closed().filter(|question| question.is_gate());
        let last =
            BTreeMap::from_iter(answers.filter_map(|question| question.node.as_ref().zip(question.answer)));
        last.into_iter().filter(|(_, answer)| *answer == Answer::No).map(|(gate, _)| gate).collect()
    }

    fn authors(&self, commit: &Commit) -> impl Iterator<Item = &Node> {
        let node = |id: &String| self.graph.as_ref().and_then(|graph| Some(graph.node(graph.find(id)?)));
        commit.during.iter().filter_map(node).filter(|node| is_by(commit, node))
    }

    /// The worktrees that a `merge` node took into this commit.
    fn merged_in(&self, commit: &Commit) -> impl Iterator<Item = &String> {
        self.authors(commit).flat_map(|node| match &node.work {
            Work::Merge { sources, .. } if !commit.is_start => sources.as_slice(),
            _ => &[],
        })
    }

    fn status(&self, node: &str) -> Status {
        self.run.nodes.named(node).map_or(Status::NotStarted, |node| node.status)
    }

    fn is_done(&self, node: &Node) -> bool {
        matches!(self.status(&node.id), Status::Passed | Status::Skipped)
    }
}

fn is_by(commit: &Commit, node: &Node) -> bool {
    node.worktree.as_ref() == Some(&commit.worktree) && commit.during.contains(&node.id)
}

/// A worktree, and all whose work it holds because it starts from them or merges them.
pub fn with_sources<'g>(graph: &'g Graph, worktree: &'g str) -> BTreeSet<&'g str> {
    let mut found = BTreeSet::new();
    let mut pending = vec![worktree];
    while let Some(name) = pending.pop() {
        if !found.insert(name) {
            continue;
        }
        if let Some(Start::Worktree(parent)) = graph.worktrees.get(name).map(|worktree| &worktree.from) {
            pending.push(parent);
        }
        for node in graph.nodes().iter().filter(|node| node.worktree.as_deref() == Some(name)) {
            if let Work::Merge { sources, .. } = &node.work {
                pending.extend(sources.iter().map(String::as_str));
            }
        }
    }
    found
}

fn stored_graph(run: &Run) -> Option<Graph> {
    let Purpose::Graph(source) = &run.purpose else { return None };
    let fragments =
        BTreeMap::from_iter(source.fragments.iter().map(|(name, text)| (name.clone(), text.to_string())));
    Some(hobble_graph::load_with("", &source.text, &fragments).ok()?.graph)
}

#[cfg(test)]
mod tests;

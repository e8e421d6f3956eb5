//! Sending a task back: who speaks, which agents hear it, and which nodes may run for it.

use std::collections::{BTreeMap, BTreeSet};

use hobble_broker::Machine;
use hobble_checkouts::{Task, TaskState, with_sources};
use hobble_graph::{Graph, NodeId, PermissionMode, Scheduler, TARGET, Work, Worktree};
use hobble_history::{NodeRun, Run, Status};
use hobble_journal::{Revised, Speaker};

use crate::graph_run::{both_ends, convert};
use crate::{EngineError, Prepared};

const MAX_COMMENT_BYTES: usize = 200_000;
const MAX_QUOTED_CHARS: usize = 30_000;

/// The default has no agent turn, and only runs the checks again on the worktree as it is.
#[derive(Default)]
pub struct Revision {
    pub message: Option<Message>,
    /// It is merged into the worktree first. The agent resolves its conflicts, and hobble verifies that.
    pub merge: Option<Merge>,
}

/// What the agent is told. Only a comment is given as the user's words.
pub enum Message {
    Comment(String),
    /// hobble's own finding, and the output of a check, which may be empty.
    Hobble {
        text: String,
        output: String,
    },
    /// `source` is hobble's name for where `text` is from, such as "the pull request's checks". The middle of a long
    /// text is left out. `keys` name the reports in it, which are on record as sent once the revision is.
    Outsider {
        source: String,
        text: String,
        keys: Vec<String>,
    },
}

pub enum Merge {
    /// The branch that the task started from, as it stands.
    Target,
    /// A commit that the user's repository has.
    Commit(String),
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum RevisionError {
    #[error("the comment is empty")]
    #[diagnostic(help("say what should change"))]
    Empty,
    #[error("the comment is over the limit of {MAX_COMMENT_BYTES} bytes")]
    #[diagnostic(help("shorten it, or commit the long part to the task's branch and name that file"))]
    TooLong,
    #[error("the task `{0}` is {1} already")]
    #[diagnostic(help("`hobble do GOAL` starts a new one"))]
    Closed(String, TaskState),
    #[error("the task `{0}` is discarded")]
    #[diagnostic(help("`hobble discard --undo {0}` takes that back"))]
    Discarded(String),
    #[error("the task `{task}` cannot be sent back while its run is at work")]
    #[diagnostic(help("`hobble watch {run}` follows it to its end, and `hobble cancel {run}` stops it"))]
    AtWork { task: String, run: String },
    #[error("the task `{0}` has no agent to send it back to")]
    #[diagnostic(help("only commands worked on it, so edit its graph and use `hobble resume`"))]
    NoAgent(String),
    #[error("several agents of the task `{0}` have a question")]
    #[diagnostic(help("`hobble answer {0}` lists them, each with its command"))]
    SeveralQuestions(String),
}

impl Revision {
    pub fn comment(text: impl Into<String>) -> Self {
        Self { message: Some(Message::Comment(text.into())), merge: None }
    }

    /// Fails for a comment that says nothing, and for a closed task.
    pub(crate) fn require_fit(&self, task: &Task) -> Result<(), RevisionError> {
        match &self.message {
            Some(Message::Comment(text)) if tidy(text).is_empty() => Err(RevisionError::Empty),
            Some(Message::Comment(text)) if text.len() > MAX_COMMENT_BYTES => Err(RevisionError::TooLong),
            _ if task.state == TaskState::Discarded => Err(RevisionError::Discarded(task.name().to_owned())),
            _ if task.state.is_closed() => Err(RevisionError::Closed(task.name().to_owned(), task.state)),
            _ => Ok(()),
        }
    }

    /// Its record. `run` is the task's, read under its lock.
    pub(super) fn address(
        self,
        machine: &Machine,
        run: &Run,
        task: &Task,
        prepared: &Prepared,
        scheduler: &Scheduler,
    ) -> Result<Revised, EngineError> {
        let (graph, name) = (&prepared.file.graph, task.name().to_owned());
        let sources = BTreeSet::from_iter(task.chosen.iter().flat_map(|name| with_sources(graph, name)));
        let agents = agents_in(graph, &sources);
        let mut told = last_agents(graph, run, &agents, &task.chosen);
        if told.is_empty() && (self.message.is_some() || self.merge.is_some()) {
            return Err(RevisionError::NoAgent(name).into());
        }
        if self.merge.is_some() {
            // Two agents cannot resolve one merge side by side.
            let by_worktree = BTreeMap::from_iter(told.iter().map(|id| (&graph.node(*id).worktree, *id)));
            told = by_worktree.into_values().collect();
        }

        let sees_it = |name: &str| {
            sources.contains(name) || task.chosen.iter().any(|own| with_sources(graph, name).contains(&**own))
        };
        let own = graph.ids().filter(|id| graph.node(*id).worktree.as_deref().is_some_and(sees_it));
        let own = Vec::from_iter(own);
        let mut scope = BTreeSet::from_iter(own.iter().flat_map(|id| graph.ancestors(*id)));
        let gates =
            scheduler.with_dependents(own.iter().copied()).into_iter().filter(|id| graph.node(*id).is_gate());
        let again = scheduler.with_dependents(told.iter().copied());
        scope.extend(own.iter().chain(&again).copied().chain(gates));
        let closed = run.tasks.iter().filter(|other| other.closed.is_some());
        let closed = Vec::from_iter(closed.flat_map(|other| &other.spec.worktrees));
        scope.retain(|id| !graph.node(*id).worktree.iter().any(|name| closed.contains(&name)));
        if self.message.is_none() {
            let is_done = |id: &NodeId| run.nodes.named(&graph.node(*id).id).is_some_and(NodeRun::is_done);
            told = agents.into_iter().filter(|id| again.contains(id) || !is_done(id)).collect();
        }

        let feedback = match &self.message {
            Some(Message::Outsider { keys, .. }) => keys.clone(),
            _ => Vec::new(),
        };
        let (speaker, text, quoted) = match self.message {
            None => (None, String::new(), String::new()),
            Some(Message::Comment(text)) => (Some(Speaker::User), text, String::new()),
            Some(Message::Hobble { text, output }) => (Some(Speaker::Hobble), text, output),
            Some(Message::Outsider { source, text, .. }) => (Some(Speaker::Outsider), source, text),
        };
        let masker = super::edits::masker(machine, prepared)?;
        let worktrees = task.chosen.iter().filter_map(|name| run.worktrees.get(name));
        Ok(Revised {
            task: name,
            speaker,
            text: masker.mask(&tidy(&text)),
            // Masked before it is cut, or the cut could leave half a secret.
            quoted: masker.mask(&both_ends(&masker.mask(&tidy(&quoted)), MAX_QUOTED_CHARS)),
            feedback,
            merge: self.merge.map(|merge| match merge {
                Merge::Target => TARGET.to_owned(),
                Merge::Commit(id) => id,
            }),
            told: convert::names(graph, &told),
            scope: convert::names(graph, &Vec::from_iter(scope)),
            seen: worktrees.map(|worktree| (worktree.name.clone(), worktree.commit.clone())).collect(),
        })
    }
}

pub(super) fn require_at_rest(task: &Task) -> Result<(), RevisionError> {
    let name = task.name().to_owned();
    if task.run.status == Status::Running {
        return Err(RevisionError::AtWork { task: name, run: task.run.name().to_owned() });
    }
    if task.run.is_graph() { Ok(()) } else { Err(RevisionError::NoAgent(name)) }
}

/// The same text, however its file was saved.
pub(crate) fn tidy(text: &str) -> String {
    text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n")
}

/// The nodes that may run in a revision: its own, and those with an open question, which must stay open.
pub(super) fn scope<'a>(
    run: &Run,
    graph: &Graph,
    scheduler: &Scheduler,
    own: impl IntoIterator<Item = &'a String>,
) -> BTreeSet<NodeId> {
    let asking = run.questions.open().filter_map(|question| convert::unit(graph, question.node.as_ref()?));
    let asking = scheduler.with_dependents(asking.map(|unit| unit.node));
    own.into_iter().filter_map(|id| graph.find(id)).chain(asking).collect()
}

/// The last of the agents that a comment on `task` would go to.
pub(super) fn agent_of(graph: &Graph, run: &Run, task: &Task) -> Result<NodeId, RevisionError> {
    let sources = BTreeSet::from_iter(task.chosen.iter().flat_map(|name| with_sources(graph, name)));
    let agent = last_agents(graph, run, &agents_in(graph, &sources), &task.chosen).pop();
    agent.ok_or_else(|| RevisionError::NoAgent(task.name().to_owned()))
}

/// The agents whose work is kept in these worktrees.
fn agents_in(graph: &Graph, worktrees: &BTreeSet<&str>) -> Vec<NodeId> {
    let works_there = |id: &NodeId| {
        let node = graph.node(*id);
        matches!(node.work, Work::Agent { .. })
            && node.worktree.as_deref().is_some_and(|name| worktrees.contains(name))
            && graph.worktree_of(node).is_some_and(Worktree::keeps_work)
    };
    graph.ids().filter(works_there).collect()
}

/// Of the agents that best fit a comment, those that no other of them follows. Best are those that worked in
/// the task's own worktree, and one that only looked at the work comes after one that can change it.
fn last_agents(graph: &Graph, run: &Run, agents: &[NodeId], own: &[String]) -> Vec<NodeId> {
    let fit = |id: &NodeId| {
        let (node, so_far) = (graph.node(*id), run.nodes.named(&graph.node(*id).id));
        let has_started = so_far.is_some_and(|node| node.started.is_some());
        let names_a_writer =
            |tool: &String| ["Write", "Edit"].iter().any(|name| tool.starts_with(name)) || tool == "Bash";
        let can_write = node.permission_mode != PermissionMode::Plan
            && (node.allowed_tools.is_empty()
                || node.allowed_tools.iter().any(names_a_writer)
                || run.commits.iter().any(|commit| !commit.is_start && commit.during.contains(&node.id)));
        (has_started, can_write, node.worktree.iter().any(|name| own.contains(name)))
    };
    let best = agents.iter().map(fit).max();
    let fitting = Vec::from_iter(agents.iter().copied().filter(|id| Some(fit(id)) == best));
    let followed = BTreeSet::from_iter(fitting.iter().flat_map(|id| graph.ancestors(*id)));
    fitting.into_iter().filter(|id| !followed.contains(id)).collect()
}

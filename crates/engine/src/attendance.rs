//! The user's own interactive CLI on a task. It is an invocation of the task's run like any other, in which the
//! user makes one agent's attempt.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hobble_agents::{AgentQuestion, Interactive};
use hobble_broker::{Machine, Stop, User};
use hobble_checkouts::Task;
use hobble_graph::NodeId;
use hobble_journal::{Asked, RunId};
use parking_lot::Mutex;

use crate::{Amendments, EngineError, GraphRun, Resumption, Revision, run_graph};

/// The goal of a new task until its first prompt.
pub const UNSTATED_GOAL: &str = "Interactive work";

pub struct Attendance {
    pub(crate) cli: Box<dyn Interactive>,
    /// Where the user is, in their own checkout.
    pub(crate) directory: PathBuf,
    /// The agent whose place they take.
    pub(crate) node: NodeId,
    /// `None` for a new task.
    task: Option<String>,
    /// The agents' questions that were open, by node. The user answers theirs in the conversation.
    questions: BTreeMap<String, AgentQuestion>,
    is_taken: AtomicBool,
    is_void: AtomicBool,
    exit: Mutex<Option<Result<i32, EngineError>>>,
}

/// The rest is in the run's journal.
pub struct Attended {
    pub run: RunId,
    /// How the CLI ended. `None` if the run did not get as far as to start it.
    pub exit: Option<Result<i32, EngineError>>,
}

/// Starts `run`, whose one node is an agent in a worktree, with `cli` in that agent's place.
pub fn attend_new(
    machine: &Machine,
    user: &dyn User,
    mut run: GraphRun,
    cli: Box<dyn Interactive>,
    stop: &Stop,
) -> Result<Attended, EngineError> {
    let node = run.prepared.file.graph.ids().next().ok_or_else(|| EngineError::NoNode(String::new()))?;
    let attendance = Attendance::new(cli, &run.prepared.directory, node, None);
    run.attendance = Some(attendance.clone());
    Ok(attendance.end(run_graph(machine, user, &run, stop)?))
}

/// Opens `cli` on `task`, and then runs the task's checks again.
pub fn attend(
    machine: &Machine,
    user: &dyn User,
    task: &Task,
    directory: &Path,
    cli: Box<dyn Interactive>,
    stop: &Stop,
) -> Result<Attended, EngineError> {
    let mut resumption = Resumption::revise(machine, task, Revision::default(), Amendments::default())?;
    let attendance = Attendance::new(cli, directory, resumption.agent_of(task)?, Some(task));
    resumption.attend(attendance.clone());
    Ok(attendance.end(resumption.run(user, stop)?))
}

impl Attendance {
    fn new(cli: Box<dyn Interactive>, directory: &Path, node: NodeId, task: Option<&Task>) -> Arc<Self> {
        let (directory, (is_taken, is_void, exit)) = (directory.to_owned(), Default::default());
        let mut questions = BTreeMap::new();
        for question in task.into_iter().flat_map(Task::questions) {
            if let (Some(node), Asked::Agent { text, options }) = (&question.node, &question.asked) {
                let options = options.iter().map(ToString::to_string).collect();
                questions.insert(node.clone(), AgentQuestion { text: text.to_string(), options });
            }
        }
        let task = task.map(|task| task.name().to_owned());
        Arc::new(Self { cli, directory, node, task, questions, is_taken, is_void, exit })
    }

    pub(crate) fn question_of(&self, node: &str) -> Option<&AgentQuestion> {
        self.questions.get(node)
    }

    fn end(&self, run: RunId) -> Attended {
        Attended { run, exit: self.exit.lock().take() }
    }

    pub(crate) fn is_new(&self) -> bool {
        self.task.is_none()
    }

    /// Whether this one of its run's tasks is the one that the user works on.
    pub(crate) fn is_on(&self, task: &str) -> bool {
        self.task.as_ref().is_none_or(|own| own == task)
    }

    /// Whether an attempt of `node` that begins now is the user's. Only one is.
    pub(crate) fn take(&self, node: NodeId) -> bool {
        node == self.node && !self.is_taken.swap(true, Ordering::SeqCst)
    }

    pub(crate) fn set_exit(&self, exit: Result<i32, EngineError>) {
        *self.exit.lock() = Some(exit);
    }

    /// Whether nothing was said or changed in a new task, so that nothing of it is to be kept.
    pub(crate) fn is_void(&self) -> bool {
        self.is_void.load(Ordering::SeqCst)
    }

    pub(crate) fn set_void(&self) {
        self.is_void.store(true, Ordering::SeqCst);
    }
}

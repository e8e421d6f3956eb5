//! An attempt that the user makes with their own interactive CLI. It takes the agent's turn, with no time limit and
//! none of the node's limits, and the node's checks follow as after any other.

use std::path::Path;

use hobble_agents::{AgentError, AgentQuestion, Conversation, OnTask, TurnObserver};
use hobble_broker::{BrokerError, Scope, Session};
use hobble_checkouts::{NewTask, open_task};
use hobble_journal::{Basis, Event, Fault, Moment, TaskChange};
use hobble_policy::{Explain, Masked};
use parking_lot::Mutex;

use super::{Attempt, AttemptFailure, Verdict};
use crate::EngineError;
use crate::attendance::{Attendance, UNSTATED_GOAL};
use crate::graph_run::briefing;

/// Keeps the task up to date with the conversation.
struct Turns<'a> {
    attempt: &'a Attempt<'a>,
    worktree: &'a str,
    /// Set from the first prompt on, to the last reply.
    reply: Mutex<Option<String>>,
}

impl Attempt<'_> {
    pub(super) fn attend(&mut self, attendance: &Attendance, worktree: &str) -> Verdict {
        let turns = Turns { attempt: self, worktree, reply: Mutex::default() };
        let exit = self.interact(attendance, &turns);
        let failure = match &exit {
            Ok(0) => None,
            Ok(code) => Some(AttemptFailure::new(Fault::NonzeroExit, format!("the CLI exited with {code}"))),
            Err(error) => Some(AttemptFailure::new(Fault::RunError, error.explain())),
        };
        attendance.set_exit(exit);
        let has_work = self.shared.checkouts.collected(worktree)?.is_some_and(|work| work.changed > 0);
        let reply = turns.reply.lock().clone();
        let is_unspoken = self.live.folded().stated_goal() == Some(UNSTATED_GOAL);
        if attendance.is_new() && is_unspoken {
            match has_work {
                true => turns.open_unless_named(&self.live.broker.masker().mask(UNSTATED_GOAL))?,
                false => {
                    attendance.set_void();
                    self.change_task(TaskChange::Discarded { nodes: Vec::new() })?;
                }
            }
        }
        if let Some(question) = attendance.question_of(&self.job.name).filter(|_| reply.is_none()) {
            self.so_far.question = Some(question.clone());
            return Err(AttemptFailure::new(Fault::Asked, "its question is still open"));
        }
        if let Some(reason) = self.stop.reason() {
            return Err(BrokerError::Stopped(reason).into());
        }
        if let Some(reply) = reply {
            self.so_far.cost_usd = None;
            // A CLI that has broken down may have left half a turn's work.
            failure.map_or(Ok(()), Err)?;
            // What the node's checks read must stay in the form that its prompt asked for.
            if self.node.output.is_none() && !self.node.check.reads_reply() && !reply.is_empty() {
                self.so_far.reply = Some(reply);
            }
        }
        self.so_far.reply.get_or_insert_default();
        let graph = self.live.graph();
        // The run ends as one that changed nothing, whatever a check would say of the project as it was.
        if !has_work && graph.must_change && graph.nodes().len() == 1 {
            return Ok(Basis::ExitOnly);
        }
        if self.node.check.verify.is_some() {
            self.live.broker.notice(None, "running the task's check")?;
        }
        self.between_points()
    }

    fn interact(&self, attendance: &Attendance, turns: &Turns) -> Result<i32, EngineError> {
        let (broker, checkout) = (self.live.broker, &self.job.workspace);
        let inside =
            attendance.directory.strip_prefix(self.live.prepared.workspace_of(self.job.node)?.root());
        let subfolder = inside.unwrap_or(Path::new(""));
        // Git does not bring a folder that is empty or untracked.
        if !checkout.root().join(subfolder).is_dir() {
            let folder = subfolder.to_string_lossy();
            broker.git(checkout)?.script("mkdir", r#"mkdir -p -- "$1""#, &[&folder]).run()?;
        }
        let mut scope = Scope::new(None, checkout);
        attendance.cli.widen(&mut scope);
        scope.accept_images(&self.live.machine.places).map_err(BrokerError::from)?;
        let kept = self.folder_of(self.job.conversation.as_deref().unwrap_or_default());
        let conversation = &Conversation::open(&kept, None).map_err(AgentError::from)?;
        let question = attendance.question_of(&self.job.name).map(AgentQuestion::whole);
        let briefing = self.briefing(question.as_deref());
        if let Some(question) = &question {
            broker.notice(None, &format!("the agent has asked: {question}"))?;
        }

        broker.allow_undo_when_idle()?;
        broker.mark_point(checkout, Moment::NodeStart { node: self.job.name.clone() })?;
        let exit =
            Session::open(broker, scope, self.stop).map_err(EngineError::from).and_then(|mut session| {
                let agents_cwd = &session.inside(&self.folder(self.node.cwd.as_ref())?);
                let task =
                    OnTask { conversation, agents_cwd, briefing: briefing.as_deref(), observer: turns };
                let cwd = session.workspace().join(subfolder).components().as_path().to_owned();
                Ok(attendance.cli.interact(&mut session, &cwd, Some(task))?)
            });
        broker.forbid_undo()?;
        self.save_the_end()?;
        exit
    }

    /// The name and the goal of the task, unless that has yet to be opened.
    fn task(&self) -> Option<(String, Masked)> {
        let (run, attendance) = (self.live.folded(), self.live.attendance?);
        let task = run.tasks.iter().find(|task| attendance.is_on(&task.spec.name))?;
        Some((task.spec.name.clone(), task.spec.goal.clone()))
    }

    fn change_task(&self, change: TaskChange) -> Result<(), EngineError> {
        self.task().map_or(Ok(()), |(name, _)| self.live.record(Event::TaskChanged { name, change }))
    }

    /// For a CLI that has not been in the task's conversation.
    fn briefing(&self, question: Option<&str>) -> Option<String> {
        let (_, goal) = self.task().filter(|(_, goal)| **goal != *UNSTATED_GOAL)?;
        Some(briefing(&goal, self.so_far.reply.as_deref().unwrap_or_default(), question))
    }
}

impl Turns<'_> {
    /// Makes `prompt` the goal of a task that has none yet.
    fn state_goal(&self, prompt: &str) -> Result<(), EngineError> {
        let live = self.attempt.live;
        if live.folded().stated_goal() != Some(UNSTATED_GOAL) || prompt.trim().is_empty() {
            return Ok(());
        }
        let goal = live.broker.masker().mask(prompt.trim());
        self.open_unless_named(&goal)?;
        self.attempt.shared.checkouts.state_goal(&goal);
        self.attempt.change_task(TaskChange::GoalStated { goal })
    }

    /// Has the task's agent go on with this CLI, which now has its conversation.
    fn join(&self) -> Result<(), EngineError> {
        let Attempt { node, shared, job, .. } = self.attempt;
        let runtime = shared.runtime_name(job.node).to_owned();
        self.attempt.change_task(TaskChange::Joined { node: node.id.clone(), runtime })
    }

    /// A task that the user has not named is opened only now, so that its name can be made from its goal.
    fn open_unless_named(&self, goal: &Masked) -> Result<(), EngineError> {
        let live = self.attempt.live;
        if !live.folded().tasks.is_empty() {
            return Ok(());
        }
        let (project, worktrees) =
            (live.prepared.workspace_of(self.attempt.job.node)?, vec![self.worktree.to_owned()]);
        let record = |event| live.record(event).map_err(|error| error.hinted().into());
        open_task(live.machine, project.root(), NewTask::default(), goal.clone(), worktrees, record)?;
        Ok(())
    }
}

impl TurnObserver for Turns<'_> {
    fn begun(&self, prompt: &str) -> Result<(), BrokerError> {
        let mut reply = self.reply.lock();
        let recorded =
            self.state_goal(prompt).and_then(|()| if reply.is_none() { self.join() } else { Ok(()) });
        recorded.map_err(|error| error.hinted())?;
        reply.get_or_insert_default();
        Ok(())
    }

    fn ended(&self, reply: Option<&str>) {
        if let Some(reply) = reply {
            *self.reply.lock() = Some(reply.to_owned());
        }
        if let Err(error) = self.attempt.shared.checkouts.collect(self.worktree) {
            let text =
                format!("this turn's work is in the checkout, but not on its branch: {}", error.explain());
            // A record that cannot be written stops the next call.
            let _ = self.attempt.live.broker.notice(None, &text);
        }
    }
}

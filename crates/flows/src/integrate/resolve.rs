//! Handing a task that conflicts, or breaks a check, back to its agent, with the result so far.

use std::sync::Arc;

use hobble_checkouts::{IntegrateError, Step, Tasks, Work};
use hobble_engine::{Amendments, Merge, Message, Resumption, Revision, WhichGraph};
use hobble_history::Catalog;
use hobble_journal::Purpose;
use hobble_policy::{Explain, Hinted};

use super::{IntegrateEvent, Refusal, Round, TaskOutcome};
use crate::FlowError;

const CONFLICT: &str = "Your work was to be merged into the user's branch, and conflicted with newer work there. \
    That is merged into this checkout now. Keep what both sides meant, and see that the check passes.";

impl Round<'_> {
    /// Afterwards `work` is the task as its agent has left it.
    pub(super) fn resolve(&mut self, work: &mut Work, refusal: Refusal) -> Result<TaskOutcome, FlowError> {
        let sent = self.send_back(work, &refusal);
        self.require_going_on()?;
        Ok(match sent {
            Ok(None) => TaskOutcome::new(work, Err(refusal)),
            Ok(Some(revised)) => {
                *work = revised;
                TaskOutcome { was_sent_back: true, ..TaskOutcome::new(work, self.take(work)?) }
            }
            Err(error) => {
                let outcome = TaskOutcome::new(work, Err(refusal));
                let Hinted { message, hint } = error.hinted();
                TaskOutcome { why: outcome.why.map(|why| format!("{why}\n{message}")), hint, ..outcome }
            }
        })
    }

    /// `None` if that is nothing for an agent.
    fn send_back(&self, work: &Work, refusal: &Refusal) -> Result<Option<Work>, FlowError> {
        let (all, Some(task)) = (self.integrator, &work.task) else { return Ok(None) };
        let (text, output, step) = match refusal {
            Refusal::Merge(IntegrateError::Conflict { step, .. }) => {
                (CONFLICT.to_owned(), String::new(), &**step)
            }
            Refusal::Check(broken) => {
                let text = format!(
                    "Your work was to be merged into the user's branch, and this check failed on the result: {}\n\
                     The newer work from there is merged into this checkout now. Make the check pass, and keep what \
                     both sides meant.",
                    broken.check.command()
                );
                (text, broken.failure.checked.output.to_string(), &broken.step)
            }
            Refusal::Merge(_) | Refusal::NoCheck(_) => return Ok(None),
        };
        let revision = Revision {
            message: Some(Message::Hobble { text, output }),
            merge: Some(Merge::Commit(step.onto.clone())),
        };
        let amendments = Amendments { graph: self.graph_on(work, step)?, ..Amendments::default() };
        let resumption = Resumption::revise(all.machine, task, revision, amendments)?;
        (self.tell)(IntegrateEvent::Resolving { task: task.name() });
        let id = resumption.run(all.user, all.stop)?;
        let run = Arc::new(Catalog::open(&all.machine.places)?.read(&id)?);
        Ok(Tasks::of_run(&run).iter().find(|revised| revised.name() == task.name()).map(Work::of_task))
    }

    /// The task's graph, with the pins of what is merged into it. The old ones would have its agent take back the
    /// user's change to a script.
    fn graph_on(&self, work: &Work, step: &Step) -> Result<WhichGraph, FlowError> {
        let Purpose::Graph(source) = &work.run.purpose else { return Ok(WhichGraph::Stored) };
        let mut text = source.text.to_string();
        for one in self.own_checks(work, step)? {
            let command = one.command_on(&step.onto, self.integrator)?;
            if command != one.check.command {
                text = hobble_graph::replace_value(&text, &one.check.command, &command);
            }
        }
        Ok(if text == *source.text { WhichGraph::Stored } else { WhichGraph::Rewritten(text) })
    }
}

//! `hobble claude -w` and `hobble codex -w`: the user works on a task themselves. A new one has the graph that
//! `hobble do` would give it, so all that follows is the same for both.

use std::path::Path;

use hobble_agents::{Interactive, TaskOptions};
use hobble_broker::{Machine, Stop, User};
use hobble_checkouts::{NewTask, Task, TaskName, Tasks};
use hobble_engine::{Attended, GraphRun, Prepared, UNSTATED_GOAL, attend, attend_new};
use hobble_history::Status;
use hobble_journal::Choices;
use hobble_workspace::Workspace;

use super::{Item, Tries, graph, require_allowed_check};
use crate::{Answers, Brief, Check, FlowError, Goal, VerifyCommand};

/// The task that the user is about to work on.
pub enum ByHand {
    New { name: Option<TaskName>, verify: Option<VerifyCommand> },
    Existing(Box<Task>),
}

impl ByHand {
    /// An open task by its exact name, or else a new one. `known` are the project's tasks.
    pub fn choose(
        machine: &Machine,
        directory: &Path,
        TaskOptions { name, verify_cmd }: TaskOptions,
        known: &Tasks,
    ) -> Result<Self, FlowError> {
        let Some(task) = known.open().find(|task| Some(task.name()) == name.as_deref()) else {
            let project = Workspace::find(directory, &machine.places)?;
            let check = match verify_cmd {
                Some(command) => Check::parse(&command),
                None => Answers::new(machine, &project, directory).check()?,
            };
            let verify = check.command().map(|command| VerifyCommand::new(machine, directory, command, None));
            return Ok(Self::New {
                name: name.map(|name| name.parse()).transpose()?,
                verify: verify.transpose()?,
            });
        };
        if task.run.status == Status::Running {
            return Err(FlowError::TaskAtWork {
                task: task.name().to_owned(),
                run: task.run.name().to_owned(),
            });
        }
        if verify_cmd.is_some_and(|command| Check::parse(&command) != Check::parse(&graph::check(&task.run)))
        {
            return Err(FlowError::OtherCheck(task.name().to_owned()));
        }
        Ok(Self::Existing(task.clone().into()))
    }

    /// Runs `cli` in the task's checkout until the user leaves it, and then the task's checks.
    pub fn work(
        self,
        machine: &Machine,
        user: &dyn User,
        directory: &Path,
        cli: Box<dyn Interactive>,
        stop: &Stop,
    ) -> Result<Attended, FlowError> {
        let (name, verify) = match self {
            Self::Existing(task) => return Ok(attend(machine, user, &task, directory, cli, stop)?),
            Self::New { name, verify } => (name, verify),
        };
        let choices = Choices { runtime: Some(cli.name().to_owned()), ..Choices::default() };
        let brief =
            Brief { goal: UNSTATED_GOAL.to_owned(), verify, choices: choices.clone(), ..Brief::default() };
        let mut goal = Goal::new(machine, directory, brief, user, stop)?;
        require_allowed_check(&goal)?;
        goal.check_the_start(false)?;
        let item = Item { goal: UNSTATED_GOAL.to_owned(), headings: String::new() };
        let (file, inputs) = graph::write(&goal, &item, &Tries::new(None, Vec::new())?)?;
        let run = GraphRun {
            choices,
            task: Some(NewTask { name, ..NewTask::default() }),
            batch: Some(goal.batch.name().to_owned()),
            ..GraphRun::new(Prepared::new(machine, file, inputs, directory, &[])?)
        };
        Ok(attend_new(machine, user, run, cli, stop)?)
    }
}

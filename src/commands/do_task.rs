//! `hobble do`: hands a goal to one agent.

use std::process::ExitCode;

use crate::error::Result;
use hobble_checkouts::TaskName;
use hobble_flows::{Brief, Goal, VerifyCommand};

use super::Context;
use super::invocation::{self, InvocationArgs};
use crate::linked::Linked;
use crate::terminal::{Progress, Terminal, stop_on_signals};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What should be done, in your own words
    goal: String,
    /// The command that builds and tests the project. hobble runs it, sandboxed, once the work is done
    #[arg(long, value_name = "COMMAND")]
    verify_cmd: Option<String>,
    /// Do not require the verify command to pass before the work
    #[arg(long)]
    no_baseline: bool,
    /// The task's name [default: made from the goal]
    #[arg(long, value_parser = crate::error::parse::<TaskName>)]
    name: Option<TaskName>,
    #[command(flatten)]
    pub(super) invocation: InvocationArgs,
}

pub(super) fn run(
    Args { goal, verify_cmd, no_baseline, name, invocation }: &Args,
    context: &Context,
) -> Result<ExitCode> {
    let Context { machine, directory } = context;
    if let Some(name) = name {
        context.tasks()?.require_free(name)?;
    }
    let verify = verify_cmd.clone().map(|command| VerifyCommand::new(machine, directory, command, None));
    let brief = Brief {
        goal: goal.clone(),
        verify: verify.transpose()?,
        choices: invocation.choices(),
        ..Brief::default()
    };
    let stop = stop_on_signals()?;
    let terminal = Terminal::new(invocation.questions, Progress::EveryCall);
    let mut goal = Goal::new(machine, directory, brief, &terminal, &stop)?;
    goal.check_the_start(!no_baseline)?;
    let id = goal.hand_over(name.clone(), &Linked::new(&terminal, machine, &invocation.page))?;
    invocation::finish(machine, &id, invocation.json)
}

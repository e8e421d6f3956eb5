//! `hobble auto`: its flags, and the report on each cycle. The cycles themselves are in `hobble_flows`.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use crate::error::{Result, ensure};
use hobble_broker::Machine;
use hobble_flows::{Assessment, AutoEvent, Brief, Check, CycleLimits, GaveUp, Goal, Pursuit};
use hobble_policy::Hinted;
use serde_json::json;

use super::Context;
use super::ahead::Ahead;
use super::goal::{self, GoalArgs};
use super::invocation::{self, InvocationArgs, dollars};
use crate::linked::Linked;
use crate::output::{self, aside, complain, counted, excerpt, shown};
use crate::report::{self, spent};
use crate::terminal::{Progress, Terminal, stop_on_signals};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if the run passed, 1 if not or if it changed nothing, 2 if it is paused, 3 if the project can be built and \
    no verify command is given, and 5 if that command fails before the work."
)]
pub(crate) struct Args {
    #[command(flatten)]
    goal: GoalArgs,
    /// Go on without a verify command, so that a pass rests on the agents' word
    #[arg(long, conflicts_with = "verify_cmd")]
    accept_no_build_evidence: bool,
    /// Give nodes your own CLAUDE.md, and your MCP servers that hobble's settings name
    #[arg(long)]
    accept_loaded_user_config: bool,
    /// Do not require the verify command to pass before the work
    #[arg(long)]
    no_baseline: bool,
    /// Let the planner ask me up to five questions first
    #[arg(long)]
    interview: bool,
    /// Print and save the plan, and do not run it
    #[arg(long, conflicts_with = "detach")]
    plan_only: bool,
    /// Plan, run and assess up to this often, until the goal is met
    #[arg(long, value_name = "N", default_value = "1")]
    max_cycles: NonZeroUsize,
    /// Begin no further cycle once all so far have cost this much
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_goal_budget_usd: Option<f64>,
    #[command(flatten)]
    pub(super) invocation: InvocationArgs,
}

pub(super) fn run(args: &Args, mut context: Context) -> Result<ExitCode> {
    context.machine.options.user_config = args.accept_loaded_user_config;
    let Context { machine, directory } = &context;
    let has_cycles = args.max_cycles.get() > 1;
    ensure!(!(args.plan_only && has_cycles), "--plan-only runs nothing, so there is no second cycle to plan");
    ensure!(
        has_cycles || args.max_goal_budget_usd.is_none(),
        Hinted::new("--max-goal-budget-usd counts between cycles", "add --max-cycles, or use --budget-usd")
    );
    ensure!(
        !args.interview || goal::can_interview(),
        Hinted::new("--interview needs a terminal", "put the details in the goal")
    );
    let mut brief = Brief {
        must_change: true,
        limits: CycleLimits { cycles: args.max_cycles, budget_usd: args.max_goal_budget_usd },
        ..args.goal.brief(&context, args.invocation.choices())?
    };
    let stop = stop_on_signals()?;
    let terminal = Terminal::new(args.invocation.questions, Progress::EveryCall);
    let ahead = Ahead { context: &context, terminal: &terminal, stop: &stop };
    if args.accept_no_build_evidence {
        ahead.ask_level_and_grants()?;
    } else {
        let check = ahead.ask_all(args.goal.verify_cmd.as_deref())?;
        brief.needs_verify = check != Check::Declined;
        brief.verify = args.goal.verify(&context, check.command())?;
    }
    let mut goal = Goal::new(machine, directory, brief, &terminal, &stop)?;
    goal.check_the_start(!args.no_baseline && !args.plan_only)?;
    if args.interview {
        goal::interview(&mut goal, &stop)?;
    }
    if args.plan_only {
        return only_plan(&mut goal, args.invocation.json);
    }
    pursue(machine, &mut goal, &Linked::new(&terminal, machine, &args.invocation.page), args.invocation.json)
}

/// Runs the goal's cycles, and reports on each.
pub(super) fn pursue(machine: &Machine, goal: &mut Goal, user: &Linked, as_json: bool) -> Result<ExitCode> {
    let Pursuit { cycles, last, gave_up } = goal.pursue(user, |event| {
        goal::show_planning(&event);
        match event {
            AutoEvent::Planned(plan) => aside(&format!("It is saved as {}\n", shown(&plan.file))),
            AutoEvent::Ran(run) if !as_json => invocation::print(machine, run)?,
            AutoEvent::Assessed { cycle, assessment, has_passed } => {
                aside(&describe(assessment, has_passed, cycle));
            }
            AutoEvent::Refused(_) | AutoEvent::Ran(_) => {}
        }
        Result::<_>::Ok(())
    })?;
    let code = match gave_up {
        Some(why) => {
            complain(&format!("the goal is not met, and {}", in_words(&why)));
            ExitCode::FAILURE
        }
        None => invocation::exit_code(&last),
    };
    if as_json {
        let (cost_usd, cost_complete) = goal.spent();
        let whole = json!({"cycles": cycles, "cost_usd": cost_usd, "cost_complete": cost_complete});
        output::json(&report::joined([report::as_json(machine, &last)?, json!({"goal": whole})]))?;
    } else {
        aside(&format!("In all, with planning: {}.", spent(goal.spent())));
    }
    Ok(code)
}

fn only_plan(goal: &mut Goal, as_json: bool) -> Result<ExitCode> {
    let plan = goal::plan(goal)?;
    if as_json {
        goal::print_json(goal, &plan.file)?;
    } else {
        aside("");
        output::raw_result(&std::fs::read(&plan.file)?)?;
        aside(&format!("\nNext: `hobble run {}`", shown(&plan.file)));
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(assessment: &Assessment, has_passed: bool, cycle: usize) -> String {
    let (verdict, text) = if !assessment.goal_met {
        ("work remains", &assessment.remaining)
    } else if has_passed {
        ("the goal is met", &assessment.evidence)
    } else {
        ("the goal is met, but the run did not pass", &assessment.evidence)
    };
    format!("\nAfter cycle {cycle}, in the assessor's word {verdict}:\n    | {}", excerpt(text, 600))
}

fn in_words(why: &GaveUp) -> String {
    match *why {
        GaveUp::CyclesUsed(cycles) => format!("its {} are used up", counted(cycles, "cycle")),
        GaveUp::BudgetSpent(budget) => format!("its budget of {} is spent", report::dollars(budget)),
        GaveUp::CostUnknown => "a cost is unknown, so its budget cannot be kept".to_owned(),
    }
}

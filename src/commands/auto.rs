use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use hobble_broker::Stop;
use hobble_engine::{GraphRun, run_graph};
use hobble_flows::{Assessment, Brief, Goal, build_evidence};
use hobble_history::{Catalog, Status};
use hobble_policy::printable_line;
use serde_json::json;

use super::Context;
use super::goal::{self, GoalArgs};
use super::invocation::{self, InvocationArgs, dollars, refuse};
use crate::linked::Linked;
use crate::output::{self, aside, counted, excerpt};
use crate::report::{self, spent};
use crate::terminal::{Progress, Terminal, stop_on_signals};

const NO_BUILD_EVIDENCE: u8 = 3;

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
    #[arg(long)]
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
    let context = &context;
    let (Context { machine, directory }, choices) = (context, args.invocation.choices());
    let is_codex = choices.runtime.as_deref() == Some("codex");
    ensure!(
        !args.accept_loaded_user_config || choices.runtime.as_deref().is_none_or(|name| name == "claude"),
        "--accept-loaded-user-config is only for Claude Code"
    );
    let has_cycles = args.max_cycles.get() > 1;
    ensure!(!(args.plan_only && has_cycles), "--plan-only runs nothing, so there is no second cycle to plan");
    if args.max_goal_budget_usd.is_some() {
        ensure!(
            has_cycles,
            "--max-goal-budget-usd counts between cycles\nhint: add --max-cycles, or use --budget-usd"
        );
        ensure!(!is_codex, "Codex reports no cost, so no budget can hold it");
    }
    ensure!(choices.auto_approve.is_empty(), "a plan has no gates\nhint: leave out --auto-approve");
    ensure!(
        !args.interview || goal::can_interview(),
        "--interview needs a terminal\nhint: put the details in the goal"
    );
    let brief = Brief { must_change: true, ..args.goal.brief(context, choices)? };
    let is_settled = args.goal.verify_cmd.is_some() || args.accept_no_build_evidence;
    if let Some((marker, command)) = build_evidence(directory).filter(|_| !is_settled) {
        let text = format!(
            "{} shows that this project can be built, and nothing would check that it still can\n\
             hint: add --verify-cmd '{command}' or your own, or else --accept-no-build-evidence",
            printable_line(&marker)
        );
        return Ok(refuse(&text, NO_BUILD_EVIDENCE));
    }

    let stop = stop_on_signals()?;
    let runner = |run: &GraphRun| {
        run_graph(machine, &Terminal::new(args.invocation.questions, Progress::EveryCall), run, &stop)
    };
    let goal = Goal::new(machine, directory, brief, &runner)?;
    pursue(args, context, goal, &stop).or_else(invocation::stopped_early)
}

fn pursue(args: &Args, Context { machine, .. }: &Context, mut goal: Goal, stop: &Stop) -> Result<ExitCode> {
    goal.check_the_start(!args.no_baseline && !args.plan_only)?;
    if args.interview {
        goal::interview(&mut goal, stop)?;
    }
    if args.plan_only {
        return only_plan(&mut goal, args.invocation.json);
    }
    let mut cycles = Vec::new();
    loop {
        let plan = goal::plan(&mut goal)?;
        aside(&format!("It is saved as {}\n", printable_line(&plan.file.to_string_lossy())));
        let terminal = Terminal::new(args.invocation.questions, Progress::EveryCall);
        let id = run_graph(
            machine,
            &Linked::new(terminal, machine, &args.invocation.page),
            &goal.prepare(&plan)?,
            stop,
        )?;
        let catalog = Catalog::open(&machine.places)?;
        let run = catalog.read(&id)?;
        goal.take_in(&run);
        let mut code = if args.invocation.json {
            invocation::exit_code(&run)
        } else {
            invocation::finish(machine, &id, false)?
        };
        let has_ended = matches!(run.status, Status::Passed | Status::Failed);
        let is_assessed = args.max_cycles.get() > 1 && has_ended && run.forbidden_remote_changes().is_empty();
        let assessment = is_assessed.then(|| goal.assess(&run)).transpose()?;
        cycles.push(json!({"run": id, "plan": plan.file, "status": run.status, "assessment": assessment}));
        if let Some(assessment) = assessment {
            let is_done = assessment.goal_met && run.status == Status::Passed;
            aside(&describe(&assessment, is_done, cycles.len()));
            match why_not_again(args, &goal, cycles.len()) {
                // Another cycle would find nothing to do either.
                _ if is_done || assessment.goal_met && run.is_no_change() => {}
                Some(why) => code = refuse(&format!("the goal is not met, and {why}"), 1),
                None => continue,
            }
        }
        let (cost_usd, cost_complete) = goal.spent();
        if args.invocation.json {
            let mut report = report::as_json(machine, &catalog, &run)?;
            let whole = json!({"cycles": cycles, "cost_usd": cost_usd, "cost_complete": cost_complete});
            report.as_object_mut().map(|fields| fields.insert("goal".to_owned(), whole));
            output::json(&report)?;
        } else {
            aside(&format!("In all, with planning: {}.", spent(goal.spent())));
        }
        return Ok(code);
    }
}

fn only_plan(goal: &mut Goal, as_json: bool) -> Result<ExitCode> {
    let plan = goal::plan(goal)?;
    if as_json {
        output::json(
            &json!({"file": plan.file, "cost_usd": goal.spent().0, "cost_complete": goal.spent().1}),
        )?;
    } else {
        aside("");
        output::raw_result(&std::fs::read(&plan.file)?)?;
        aside(&format!("\nNext: `hobble run {}`", printable_line(&plan.file.to_string_lossy())));
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(
    Assessment { goal_met, remaining, evidence }: &Assessment,
    is_done: bool,
    cycle: usize,
) -> String {
    let (verdict, text) = match (goal_met, is_done) {
        (_, true) => ("the goal is met", evidence),
        (true, false) => ("the goal is met, but the run did not pass", evidence),
        (false, _) => ("work remains", remaining),
    };
    format!("\nAfter cycle {cycle}, in the assessor's word {verdict}:\n    | {}", excerpt(text, 600))
}

fn why_not_again(args: &Args, goal: &Goal, cycles: usize) -> Option<String> {
    match (args.max_goal_budget_usd, goal.spent()) {
        _ if cycles >= args.max_cycles.get() => Some(format!("its {} are used up", counted(cycles, "cycle"))),
        (Some(budget), (usd, _)) if usd >= budget => {
            Some(format!("its budget of {} is spent", report::dollars(budget)))
        }
        (Some(_), (_, false)) => Some("a cost is unknown, so its budget cannot be kept".to_owned()),
        _ => None,
    }
}

//! What `auto` and `design` share: the options that shape a plan, and the steps up to it.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Result, ensure};
use hobble_broker::Stop;
use hobble_flows::{AutoEvent, Brief, Goal, Helpers, SavedPlan, VerifyCommand};
use hobble_graph::Node;
use hobble_journal::Choices;
use hobble_policy::{Explain, Hinted, printable_line};
use serde_json::json;

use super::Context;
use super::invocation::time_limit;
use super::run::InputArgs;
use crate::output::{self, Colour, aside, excerpt, shown, warn};
use crate::report::quoted;
use crate::terminal::{Progress, Questions, Terminal};

const MAX_CONVENTIONS_BYTES: u64 = 96 << 10;

#[derive(clap::Args)]
pub(super) struct GoalArgs {
    /// What should be done, in your own words
    goal: String,
    /// The command that builds and tests the project. hobble runs it, sandboxed, once the work is done
    #[arg(long, value_name = "COMMAND")]
    pub(super) verify_cmd: Option<String>,
    /// How long it may take [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = time_limit, requires = "verify_cmd")]
    verify_timeout: Option<Duration>,
    /// A further repository that the plan may work in (repeatable)
    #[arg(long, value_name = "DIR")]
    repo: Vec<PathBuf>,
    /// Work in your checkout, and not in a worktree
    #[arg(long)]
    in_place: bool,
    /// Text to put in front of every prompt
    #[arg(long, value_name = "FILE")]
    conventions: Option<PathBuf>,
    /// For the planner and every node [default: the one in your Claude Code settings]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    #[command(flatten)]
    inputs: InputArgs,
    /// Give no node to a subagent of yours whose name fits it
    #[arg(long)]
    no_agent_mapping: bool,
    /// Give no node to this subagent (repeatable)
    #[arg(long, value_name = "NAME")]
    no_agent: Vec<String>,
    /// Tell no node of your skills
    #[arg(long, alias = "no-skill-mapping")]
    no_skill_activation: bool,
    /// Offer the planner nothing from graphs/fragments
    #[arg(long)]
    no_reuse: bool,
}

impl GoalArgs {
    pub(super) fn verify(&self, context: &Context, command: Option<String>) -> Result<Option<VerifyCommand>> {
        let verify =
            |command| VerifyCommand::new(&context.machine, &context.directory, command, self.verify_timeout);
        Ok(command.map(verify).transpose()?)
    }

    pub(super) fn brief(&self, context: &Context, choices: Choices) -> Result<Brief> {
        Ok(Brief {
            goal: self.goal.clone(),
            inputs: self.inputs.read()?,
            verify: self.verify(context, self.verify_cmd.clone())?,
            conventions: self.conventions.as_deref().map(read_conventions).transpose()?,
            repos: self.repo.clone(),
            in_place: self.in_place,
            model: self.model.clone(),
            helpers: Helpers {
                subagents: !self.no_agent_mapping,
                declined_subagents: self.no_agent.iter().cloned().collect(),
                skills: !self.no_skill_activation,
                fragments: !self.no_reuse,
            },
            choices,
            ..Brief::default()
        })
    }
}

fn read_conventions(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|file| file.take(MAX_CONVENTIONS_BYTES + 1).read_to_end(&mut bytes));
    let size = read.map_err(|cause| format!("cannot read the conventions in {}: {cause}", file.display()))?;
    ensure!(
        size as u64 <= MAX_CONVENTIONS_BYTES,
        Hinted::new(format!("{} is over the limit of 96 KiB", file.display()), "shorten it")
    );
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().replace("\r\n", "\n"))
}

pub(super) fn can_interview() -> bool {
    io::stdin().is_terminal()
}

pub(super) fn interview(goal: &mut Goal, stop: &Stop) -> Result<()> {
    let terminal = Terminal::new(Questions::Ask, Progress::NoticesOnly);
    let ask = |question: &str| {
        let text = format!("\nThe planner asks: {}\nYour answer, or Enter to skip: ", excerpt(question, 600));
        terminal.line(&text, stop).unwrap_or_default()
    };
    Ok(goal.interview(ask)?)
}

/// Prints a plan, or why one was refused.
pub(super) fn show_planning(event: &AutoEvent) {
    match event {
        AutoEvent::Refused(reasons) => {
            warn(&format!("the plan was refused, and is asked for again:{}", quoted(reasons)));
        }
        AutoEvent::Planned(plan) => {
            aside(&format!("\n{} {}", Colour::Bold.err("Plan:"), excerpt(&plan.graph.name, 80)));
            for node in plan.graph.nodes() {
                aside(&describe(plan, node));
            }
            for checkout in &plan.out_of_reach {
                let text =
                    format!("the plan names {}, a checkout that its nodes cannot change", shown(checkout));
                let hint = "use relative paths in the goal, and --repo for a further repository";
                warn(&Hinted::new(text, hint).explain());
            }
        }
        AutoEvent::Ran(_) | AutoEvent::Assessed { .. } => {}
    }
}

pub(super) fn plan(goal: &mut Goal) -> Result<SavedPlan> {
    goal.plan(|event| {
        show_planning(&event);
        Ok(())
    })
}

/// Prints where the plan is, and what planning has cost.
pub(super) fn print_json(goal: &Goal, file: &Path) -> Result<()> {
    output::json(&json!({"file": file, "cost_usd": goal.spent().0, "cost_complete": goal.spent().1}))
}

fn describe(plan: &SavedPlan, node: &Node) -> String {
    let name = |id| plan.graph.node(id).id.as_str();
    let parents = Vec::from_iter(node.depends_on.iter().copied().map(name)).join(", ");
    let facts = [
        (!parents.is_empty()).then(|| format!("after {parents}")),
        node.worktree.as_ref().map(|worktree| format!("in worktree {worktree}")),
        node.agent.as_ref().map(|agent| format!("as your subagent {agent}")),
        (!node.allowed_tools.is_empty()).then(|| format!("with {}", node.allowed_tools.join(", "))),
        node.feedback.as_ref().map(|feedback| format!("may send the work back to {}", name(feedback.rerun))),
        node.check.verify.as_ref().map(|_| "then your verify command".to_owned()),
    ];
    let facts = printable_line(&Vec::from_iter(facts.into_iter().flatten()).join("; "));
    let task = plan.tasks.get(&node.id).map(|task| format!("\n    | {}", excerpt(task, 100)));
    format!("  {}  {}{}", node.id, Colour::Dim.err(&facts), task.unwrap_or_default())
}

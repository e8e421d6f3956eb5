//! `hobble pr`: its flags and its report. What may be pushed is decided in `hobble_flows`.

use std::process::ExitCode;
use std::time::Duration;

use crate::error::Result;
use hobble_flows::{
    Ending, Following, OnConcerns, Plan, Published, Publishing, follow, plan_publishing, publish,
};
use hobble_policy::{Explain, printable, printable_line};
use serde_json::{Value, json};

use super::invocation::{WAITING, time_limit};
use super::{Context, TermsArgs, exit};
use crate::output::{self, counted, note};
use crate::terminal::{Progress, Questions, Terminal, detach, stop_on_signals};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A ready task's name, or the start of it
    task: String,
    /// The branch to push to [default: the task's name]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The remote to push to, such as your fork [default: the one that git would push to]
    #[arg(long, value_name = "NAME")]
    remote: Option<String>,
    /// The branch that is to get the work [default: the one that the task started from]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// Refuse unless the work is at this commit, given in full
    #[arg(long, value_name = "ID")]
    commit: Option<String>,
    /// Open it as a draft
    #[arg(long)]
    draft: bool,
    /// Do not run your pre-push hook
    #[arg(long)]
    no_verify: bool,
    /// Do not ask about your own commits, CI files and the like. It does not count for later fixes
    #[arg(long, short)]
    yes: bool,
    /// Say what would be pushed and opened, and do neither
    #[arg(long, conflicts_with = "follow")]
    dry_run: bool,
    /// Send CI failures and review comments to the agent, and push its checked fixes. It never merges
    #[arg(long)]
    pub(super) follow: bool,
    /// How often this pull request may be sent back in all
    #[arg(long, value_name = "N", default_value_t = 3, requires = "follow")]
    max_rounds: usize,
    /// How long to follow it
    #[arg(long, value_name = "TIME", default_value = "12h", value_parser = time_limit, requires = "follow")]
    max_time: Duration,
    /// The shortest wait between two looks
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = time_limit, requires = "follow")]
    interval: Duration,
    /// Also send the comments of this account (repeatable)
    #[arg(long, value_name = "LOGIN", requires = "follow")]
    trust: Vec<String>,
    /// Return once it is being followed, and go on in the background
    #[arg(long, requires = "follow")]
    pub(super) detach: bool,
    /// What to do when an action needs your yes
    #[arg(long, value_enum, default_value_t)]
    questions: Questions,
    #[command(flatten)]
    pub(super) terms: TermsArgs,
    /// Print the result as JSON
    #[arg(long)]
    pub(super) json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let (machine, tasks, stop) = (&context.machine, context.tasks()?, stop_on_signals()?);
    let (task, terminal) = (tasks.find(&args.task)?, Terminal::new(args.questions, Progress::NoticesOnly));
    let how = Publishing {
        remote: args.remote.clone(),
        branch: args.branch.clone(),
        base: args.base.clone(),
        commit: args.commit.clone(),
        is_draft: args.draft,
        skips_hook: args.no_verify,
        concerns: if args.yes { OnConcerns::Accept } else { OnConcerns::Ask },
    };
    if args.dry_run {
        let plan = plan_publishing(machine, &terminal, task, &how, &stop)?;
        if args.json { output::json(&plan) } else { output::result(&foretell(&plan)) }?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut object =
        json!({"task": task.name(), "url": task.record.pushed.as_ref().map(|pushed| &pushed.url)});
    match publish(machine, &terminal, task, &how, &stop) {
        Ok(published) => {
            object = as_json(&published)?;
            if !args.json {
                output::result(&report(&published))?;
            } else if !args.follow || published.url.is_err() {
                output::json(&object)?;
            }
            published.url.map_err(|why| why.within("the branch is pushed, but has no pull request"))?;
        }
        Err(error) if args.follow && error.is_for_the_follower() => note(&error.to_string()),
        Err(error) => return Err(error.into()),
    }
    if !args.follow {
        return Ok(ExitCode::SUCCESS);
    }
    let how = Following {
        interval: args.interval,
        time_limit: args.max_time,
        max_rounds: args.max_rounds,
        trusted: args.trust.clone(),
        skips_hook: args.no_verify,
    };
    detach::leave_after(1);
    let ending = follow(machine, &terminal, task, &how, &stop)?;
    if args.json {
        object.as_object_mut().map(|fields| fields.insert("ending".to_owned(), json!(ending)));
        output::json(&object)?;
    } else {
        output::result(&ending.explain(task.name()))?;
    }
    Ok(if ending == Ending::NeedsYou { WAITING.into() } else { exit(ending.is_good()) })
}

fn as_json(Published { plan, url, was_opened }: &Published) -> Result<Value> {
    let mut fields: serde_json::Map<String, Value> = serde_json::from_value(json!(plan))?;
    let obstacle = url.as_ref().err().map(Explain::explain);
    let more =
        [("url", json!(url.as_ref().ok())), ("obstacle", json!(obstacle)), ("was_opened", json!(was_opened))];
    fields.extend(more.map(|(name, value)| (name.to_owned(), value)));
    Ok(fields.into())
}

fn place(Plan { branch, remote, address, .. }: &Plan) -> String {
    printable_line(&format!("{branch} on {remote} ({address})"))
}

fn report(Published { plan, url, was_opened }: &Published) -> String {
    let (commit, place) = (&plan.commit, place(plan));
    let push = if plan.is_pushed() {
        format!("{place} has {commit:.8} already.")
    } else {
        format!("Pushed {commit:.8} to {place}.")
    };
    match url {
        Ok(url) if *was_opened => format!("{push}\nOpened {url}"),
        Ok(url) => format!("{push}\nIts pull request is {url}"),
        Err(_) => push,
    }
}

fn foretell(plan: &Plan) -> String {
    let (commit, place, files) = (&plan.commit, place(plan), counted(plan.files.len(), "file"));
    let mut lines = vec![if plan.is_pushed() {
        format!("{place} has {commit:.8} already.")
    } else {
        format!("Would push {commit:.8} to {place}: {files}.")
    }];
    lines.extend(plan.concerns.iter().map(|concern| format!("Needs your yes. {concern}")));
    lines.push(match (&plan.url, &plan.repository) {
        (Some(url), _) => format!("Its pull request is {url}"),
        (None, Some(repository)) => {
            let kind = if plan.is_draft { "draft" } else { "pull request" };
            format!(
                "Would open this {kind} against {} in {repository}:\n\n# {}\n\n{}",
                plan.base, plan.title, plan.body
            )
        }
        (None, None) => {
            format!("Would open no pull request: {}", plan.obstacle.as_deref().unwrap_or_default())
        }
    });
    printable(lines.join("\n").trim_end())
}

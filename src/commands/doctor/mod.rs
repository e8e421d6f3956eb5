//! Tries this machine's protections for real, and says what is wrong and how to fix it.

mod canaries;
mod surroundings;

use std::process::ExitCode;

use crate::error::Result;
use hobble_broker::{Machine, Stop};
use hobble_policy::{Environment, Hinted, printable};
use hobble_sandbox::{APPARMOR_PROFILE, Backend};
use serde::Serialize;
use serde_json::json;

use super::{Context, exit};
use crate::output::{self, Colour};
use crate::terminal::{Progress, Questions, Terminal, stop_on_signals};
use canaries::Trial;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print the AppArmor profile that Ubuntu needs, and check nothing
    #[arg(long, conflicts_with = "json")]
    apparmor: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Known, announced or up to the user, so no failure.
    Warning,
    Failed,
    Skipped,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    detail: String,
    fix: Option<String>,
}

impl Check {
    fn new(name: &'static str, status: Status, finding: impl Into<Hinted>) -> Self {
        let Hinted { message: detail, hint: fix } = finding.into();
        Self { name, status, detail, fix }
    }

    fn line(&self) -> String {
        let (word, colour) = match self.status {
            Status::Ok => ("ok     ", Colour::Green),
            Status::Warning => ("warning", Colour::Yellow),
            Status::Failed => ("FAILED ", Colour::Red),
            Status::Skipped => ("skipped", Colour::Dim),
        };
        let fix = self.fix.iter().map(|fix| format!("\nfix: {fix}")).collect::<String>();
        let text = printable(&format!("{}{fix}", self.detail)).replace('\n', &format!("\n{:26}", ""));
        format!("{} {:<17} {text}", colour.out(word), self.name)
    }
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    if args.apparmor {
        output::raw_result(APPARMOR_PROFILE.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    let (stop, trial) = (stop_on_signals()?, Trial::new()?);
    let loaded = Context::load().and_then(|context| {
        context.machine.terms(context.workspace().ok().as_ref().map(|workspace| workspace.root()))?;
        Ok(context)
    });
    let mut checks = vec![match &loaded {
        Ok(_) => Check::new("settings", Status::Ok, "yours and this project's can be read"),
        Err(error) => Check::new("settings", Status::Failed, error.hinted.clone()),
    }];
    // The sandbox is tried even so, without the settings.
    let machine = loaded.as_ref().map(|context| context.machine.clone()).or_else(|_| {
        let pinned = std::env::vars_os().filter(|(name, _)| name == "HOBBLE_SANDBOX");
        Machine::load(Environment::new(pinned.chain([("HOME".into(), trial.home.clone().into())])))
    });
    let questions = if args.json { Questions::Refuse } else { Questions::Auto };
    let tried =
        machine.map_err(Into::into).and_then(|machine| try_sandbox(&machine, &trial, questions, &stop));
    let backend = tried.as_ref().ok().map(|(backend, _)| *backend);
    match tried {
        Ok((_, found)) => checks.extend(found),
        Err(error) => checks.push(Check::new("sandbox", Status::Failed, error.hinted)),
    }
    if let (Ok(context), Some(_)) = (&loaded, backend) {
        checks.extend(surroundings::clis(context, &stop));
        checks.push(surroundings::search_path(context, &trial, &stop));
    }

    let passed = checks.iter().all(|check| check.status != Status::Failed);
    if args.json {
        let gaps =
            Vec::from_iter(backend.iter().flat_map(|backend| backend.gaps()).map(|gap| gap.to_string()));
        let backend = backend.map(|backend| backend.to_string());
        output::json(&json!({"passed": passed, "backend": backend, "gaps": gaps, "checks": checks}))?;
    } else {
        checks.iter().try_for_each(|check| output::result(&check.line()))?;
    }
    Ok(exit(passed))
}

fn try_sandbox(
    machine: &Machine,
    trial: &Trial,
    questions: Questions,
    stop: &Stop,
) -> Result<(Backend, Vec<Check>)> {
    let backend = machine.settle_backend(Some(&Terminal::new(questions, Progress::NoticesOnly)), stop)?;
    let summary = match (backend, backend.announcement()) {
        (Backend::Off, Some(text)) => {
            Check::new("sandbox", Status::Failed, Hinted::new(text, "unset HOBBLE_SANDBOX"))
        }
        (_, Some(text)) => Check::new("sandbox", Status::Warning, text.replace("; ", ";\n")),
        (_, None) => Check::new("sandbox", Status::Ok, "hobble's own namespaces, with no gap"),
    };
    Ok((backend, [summary].into_iter().chain(trial.canaries(machine, backend, stop)?).collect()))
}

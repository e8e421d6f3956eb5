use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use hobble_broker::Stop;
use hobble_engine::{Status, Undo};
use hobble_policy::printable_line;
use hobble_workspace::{ChangeKind, GitUndo};
use serde_json::json;

use super::Context;
use crate::output::{self, excerpt};
use crate::report::{GIT_MOVED, files_as_json};
use crate::terminal::{Progress, Questions, Terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A restore point to return to, or a run to take back [default: the last that changed something]
    point: Option<String>,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Leave the files that were changed again after the run, and take back the rest
    #[arg(long)]
    skip_conflicts: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let Context { machine, directory } = context;
    let (undo, _) = context
        .with_catalog(|catalog| Ok(Undo::plan(machine, catalog, directory, args.point.as_deref())?))?;
    let say = |text: &str| {
        if args.json {
            output::aside(text)
        } else {
            output::result(text)?
        };
        anyhow::Ok(())
    };
    say(&preview(&undo))?;
    if !undo.plan.conflicts().is_empty() && !args.skip_conflicts {
        bail!(
            "nothing was undone, since it would lose later edits\n\
             hint: `--skip-conflicts` takes back the rest; `hobble undo {}` returns everything to before the run",
            undo.span.from.short()
        );
    }
    let terminal = Terminal::new(Questions::Ask, Progress::NoticesOnly);
    if undo.plan.is_empty() {
        say("There is nothing to change.")?;
    } else {
        match args.yes.then_some(true).or_else(|| terminal.confirm("Go ahead?", &Stop::default())) {
            Some(true) => undo.apply(machine, &terminal)?,
            Some(false) => bail!("nothing was undone"),
            None => bail!("nothing was undone, since there is no terminal to ask on\nhint: add `--yes`"),
        }
        say(&format!("Done. To reverse this: hobble undo {}", undo.now.short()))?;
    }
    if args.json {
        let conflicts: Vec<_> = undo.plan.conflicts().iter().map(|path| path.to_string_lossy()).collect();
        output::json(&json!({
            "run": undo.span.run.as_ref().map(|run| &run.id), "files": files_as_json(undo.plan.steps()),
            "conflicts": conflicts, "git_restored": undo.plan.git() == GitUndo::Restored, "reverse": undo.now.to_string(),
        }))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn preview(Undo { span, plan, .. }: &Undo) -> String {
    let mut lines = vec![match &span.run {
        Some(run) => format!("Taking back run {} ({}):", run.id, excerpt(&run.title(), 60)),
        None => format!("Returning to restore point {}:", span.from.short()),
    }];
    let shown = |path: &Path| printable_line(&path.to_string_lossy());
    lines.extend(plan.steps().iter().map(|step| match step.kind {
        ChangeKind::Added => format!("  bring back  {}", shown(&step.path)),
        ChangeKind::Modified => format!("  restore     {}", shown(&step.path)),
        ChangeKind::Deleted => format!("  delete      {}", shown(&step.path)),
    }));
    lines.extend(
        plan.conflicts().iter().map(|path| format!("  leave       {} (changed again since)", shown(path))),
    );
    match plan.git() {
        GitUndo::Unchanged => {}
        GitUndo::Restored => lines.push(format!("  restore     {GIT_MOVED}")),
        GitUndo::MovedSince => lines.push(format!("  leave       {GIT_MOVED} (changed again since)")),
    }
    if span.run.as_ref().is_some_and(|run| run.status == Status::Abandoned) {
        lines.push("That run was killed, so this includes all that has changed since, by anyone.".to_owned());
    }
    lines.join("\n")
}

//! `hobble clean`: shows the space that hobble takes, and frees what the flags name.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::error::{Result, ensure};
use hobble_checkouts::{GRACE_DAYS, KeptCheckouts, Leftovers, Tasks, Tidying, remove_kept_checkouts};
use hobble_engine::{Needed, OldRuns, ProjectSpace, Prune, Space, clean};
use hobble_policy::human_size;
use hobble_workspace::{Store, Workspace};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::Context;
use crate::output::{self, aside, counted, note, shown};
use crate::table::{Cell, table};
use crate::terminal::{Terminal, stop_on_signals};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Prune the unnamed restore points that are older than this many days
    #[arg(long, value_name = "DAYS")]
    older_than: Option<u16>,
    /// Remove the runs and closed tasks that are older than this many days, unless something needs them
    #[arg(long, value_name = "DAYS")]
    runs: Option<u16>,
    /// Delete the packages that commands have downloaded
    #[arg(long)]
    caches: bool,
    /// Remove the checkouts that ended runs have kept, once branches hold their work
    #[arg(long)]
    worktrees: bool,
    /// With --worktrees: also those with ignored or secret files, which are lost
    #[arg(long, requires = "worktrees")]
    force: bool,
    /// Delete the caches and every restore point, named ones too
    #[arg(long, conflicts_with = "older_than")]
    all: bool,
    /// For that project instead of this one. Its folder may be gone
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// For every project
    #[arg(long, conflicts_with = "project")]
    everywhere: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let machine = &context.machine;
    let prune = match args.older_than {
        _ if args.all => Prune::All,
        Some(days) => Prune::UnnamedBefore(SystemTime::now() - Duration::from_hours(24) * days.into()),
        None => Prune::OverQuota,
    };
    let is_plain =
        matches!(prune, Prune::OverQuota) && !args.caches && !args.worktrees && args.runs.is_none();
    let projects = projects(args, context, is_plain)?;
    let stop = stop_on_signals()?;
    let before = Space::measure(&machine.places).total();
    let checkouts = if args.worktrees {
        let terminal = Terminal::quiet();
        let leftovers = if args.force { Leftovers::Delete } else { Leftovers::Keep };
        remove_kept_checkouts(machine, &terminal, &projects, leftovers, &stop)?
    } else {
        KeptCheckouts::default()
    };
    ensure!(stop.reason().is_none(), "interrupted, so no restore point or cache was removed");
    context.with_catalog(|catalog| {
        for project in &projects {
            let (tasks, how) = match args.runs {
                Some(days) => (
                    Tasks::recent(machine, &Terminal::quiet(), catalog, project.root()),
                    Tidying::Thorough(days.min(GRACE_DAYS)),
                ),
                None => (Tasks::recent_on_record(catalog, project.root()), Tidying::Unhurried),
            };
            context.tidy_these(catalog, &tasks, how);
        }
        Ok(())
    })?;
    let cleaned = clean(machine, &projects, prune, args.caches || args.all)?;
    let mut runs = OldRuns::default();
    if let Some(days) = args.runs {
        let before = Timestamp::now().checked_sub(SignedDuration::from_hours(24 * i64::from(days)));
        let projects = (!args.everywhere).then_some(&projects[..]);
        runs = OldRuns::plan(&machine.places, projects, before.unwrap_or(Timestamp::MIN))?;
        runs.apply(machine, &Terminal::quiet())?;
    }
    let (space, quota) = (Space::measure(&machine.places), machine.settings.store.quota());
    let freed = before.saturating_sub(space.total());
    if args.json {
        return output::json(&json!({
            "freed": freed, "pruned_points": cleaned.pruned_points, "working_runs": cleaned.working_runs,
            "worktrees": checkouts, "runs": runs, "quota": quota, "total": space.total(), "space": space,
        }));
    }
    for folder in &checkouts.removed {
        output::result(&format!("Removed {}", shown(folder)))?;
    }
    if !space.projects.is_empty() {
        output::result(&table(["PROJECT", "RESTORE POINTS", "CACHES"], space.projects.iter().map(row)))?;
    }
    let [total, records, worktrees, temporary, quota, freed] =
        [space.total(), space.records, space.worktrees, space.temporary, quota, freed].map(human_size);
    output::result(&format!(
        "In all {total}, with {records} of records, {worktrees} of worktrees and {temporary} of temporary files.\n\
         A project's restore points may take {quota}.\nFreed {freed}, and pruned {}.",
        counted(cleaned.pruned_points, "restore point")
    ))?;
    if let Some(days) = args.runs {
        output::result(&format!("Removed {}.", counted(runs.removed.len(), "run")))?;
        for need in BTreeSet::from_iter(runs.kept.values()) {
            let count = runs.kept.values().filter(|other| *other == need).count();
            note(&format!("kept {} {}", counted(count, "old run"), why_kept(*need, days)));
        }
    }
    if is_plain {
        aside(
            "hint: `--older-than DAYS`, `--runs DAYS`, `--caches`, `--worktrees` or `--all` free more, here or `--everywhere`",
        );
    }
    for run in &checkouts.unfinished_runs {
        note(&format!("run {run} has not ended, so its worktrees stay; `hobble cancel {run}` ends it"));
    }
    for run in cleaned.working_runs.iter().filter(|_| !is_plain) {
        note(&format!("run {run} is still working, so its restore points and its project's caches stay"));
    }
    Ok(())
}

fn why_kept(need: Needed, days: u16) -> String {
    match need {
        Needed::Unfinished => "still working or paused; `hobble cancel RUN` ends one".to_owned(),
        Needed::ByTask => {
            "with a task that is open or was just closed; `hobble status --all` lists them".to_owned()
        }
        Needed::ByCheckout => "with a checkout; `--worktrees` removes those".to_owned(),
        Needed::ByRestorePoints => {
            format!("that restore points need; `--older-than {days}` prunes the unnamed ones")
        }
        Needed::ByAnotherRun => "for the sake of a run that stays".to_owned(),
    }
}

fn projects(args: &Args, context: &Context, is_plain: bool) -> Result<Vec<Workspace>> {
    let places = &context.machine.places;
    Ok(match &args.project {
        _ if args.everywhere => Store::workspaces(places),
        Some(dir) => {
            let dir = std::path::absolute(dir).map_err(|_| "`--project` needs a folder")?;
            let known = Store::workspaces(places).into_iter().find(|workspace| workspace.root() == dir);
            vec![known.map_or_else(|| Workspace::find(&dir, places), Ok)?]
        }
        // Showing the space needs no project.
        None if is_plain => Vec::from_iter(context.workspace()),
        None => vec![context.workspace()?],
    })
}

fn row(project: &ProjectSpace) -> [Cell; 3] {
    let path = shown(&project.path) + if project.exists { "" } else { " (gone)" };
    [path, human_size(project.restore_points), human_size(project.caches)].map(Into::into)
}

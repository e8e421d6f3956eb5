//! What `hobble undo` says of the project's caches, and does to them where it has no file to take back.

use hobble_broker::Stop;
use hobble_engine::{CachesToEmpty, all_caches, caches_to_empty, empty_caches};
use hobble_history::{HistoryError, Undo};
use hobble_policy::Hinted;

use super::Context;
use super::undo::Args;
use crate::error::{Result, bail};
use crate::terminal::Terminal;

/// Names the caches that `undo` empties. One that changes no file is not applied, so they are emptied here.
pub(super) fn with(undo: &Undo, args: &Args, context: &Context, stop: &Stop) -> Result<()> {
    let caches = caches_to_empty(&context.machine.places, undo)?;
    name(&caches, args)?;
    if undo.plan.has_something_to_tell() { Ok(()) } else { empty(&caches, args, context, stop) }
}

/// For an undo that has found no change to a file. It fails with `error`, unless runs have written in a cache.
pub(super) fn alone(error: HistoryError, args: &Args, context: &Context, stop: &Stop) -> Result<()> {
    use HistoryError::{AllUndone, NothingChanged, RestWasKept};
    let (NothingChanged(root) | AllUndone(root) | RestWasKept(root)) = &error else {
        return Err(error.into());
    };
    let caches = all_caches(&context.machine.places, root)?;
    if caches.changed.names.is_empty() {
        return Err(error.into());
    }
    args.say("No change to a file is left to take back, but runs have written in caches:")?;
    name(&caches, args)?;
    empty(&caches, args, context, stop)?;
    if args.json {
        crate::output::json(&serde_json::json!({"workspace": root, "files": [], "applied": false}))?;
    }
    Ok(())
}

fn name(CachesToEmpty { changed: caches, used_by }: &CachesToEmpty, args: &Args) -> Result<()> {
    if caches.names.is_empty() {
        return Ok(());
    }
    if let Some(run) = used_by {
        return args.say(&format!(
            "  {:<11} these caches, which run {run} uses: {}",
            "keep",
            caches.names.join(", ")
        ));
    }
    args.say(&format!(
        "  {:<11} what commands have put in these caches: {}",
        "delete",
        caches.names.join(", ")
    ))
}

fn empty(caches: &CachesToEmpty, args: &Args, context: &Context, stop: &Stop) -> Result<()> {
    if caches.changed.names.is_empty() || args.dry_run {
        return Ok(());
    }
    match args.yes.then_some(true).or_else(|| Terminal::quiet().confirm("Empty them?", stop)) {
        Some(true) => empty_caches(&context.machine.places, caches)?,
        Some(false) => bail!("nothing was undone"),
        None => bail!(Hinted::new("nothing was undone, since there is no terminal to ask on", "add `--yes`")),
    }
    args.say("The caches are emptied.")
}

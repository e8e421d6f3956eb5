//! Setting up a new checkout. What it has afterwards is noted, and is not taken for the work of its nodes.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use hobble_broker::{Capture, Scope, Session, ShellCall, Stop, Streams};
use hobble_journal::{Origin, Runs, Worktree};
use hobble_policy::{outer_lines, printable};
use hobble_workspace::Workspace;

use crate::git::tree_of;
use crate::{CheckoutError, Checkouts, Result, WorktreeKind, strays};

const SETUP_TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const SETUP_LINES_SHOWN: usize = 15;

impl Checkouts<'_> {
    pub(crate) fn set_up(&self, workspace: &Workspace, record: &Worktree, stop: &Stop) -> Result<()> {
        let (spec, ..) = self.worktree(&record.name)?;
        let command = spec.setup.clone().or(self.broker.worktree_settings(&spec.repository)?.setup);
        let command = command.filter(|command| !command.is_empty() && spec.kind != WorktreeKind::Export);
        if let Some(command) = &command {
            self.run_setup(&record.name, command, workspace, stop)?;
        }
        if spec.kind == WorktreeKind::Branch {
            let checkout = self.visit(workspace, record)?;
            let snapshot = checkout.snapshot()?;
            strays::note_given(&checkout, &snapshot)?;
            if record.commit == record.base && snapshot.commit != record.base {
                let tree = tree_of(&checkout.git, &snapshot.commit)?.unwrap_or_default();
                fs::write(self.tree_after_setup(&record.name), tree)?;
            }
        }
        // A worktree with a setup command installs its own packages.
        if let Some((parent, _)) = self.parent(spec)
            && spec.takes_dependencies()
            && command.is_none()
            && let Some((from, folders)) = self.installed_in(parent)?
        {
            from.update(workspace, &folders)?;
        }
        Ok(())
    }

    /// Whether any worktree's files differ from what they were once it was set up.
    pub fn have_changed(&self) -> Result<bool> {
        for name in self.worktrees.keys() {
            let (spec, state) = self.spec(name)?;
            let Some(record) = state.record.as_ref().filter(|record| record.changed > 0) else { continue };
            let Ok(after_setup) = fs::read_to_string(self.tree_after_setup(name)) else { return Ok(true) };
            if tree_of(&self.broker.git(&spec.repository)?, &record.commit)? != Some(after_setup) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The file with the id of a worktree's tree, if its setup changed that. It outlasts the checkout.
    fn tree_after_setup(&self, name: &str) -> PathBuf {
        Runs::new(&self.places).folder(self.broker.journal().id()).join(format!("{name}.tree"))
    }

    fn run_setup(&self, name: &str, command: &str, workspace: &Workspace, stop: &Stop) -> Result<()> {
        let session = Session::open(self.broker, Scope::new(None, workspace), stop)?;
        let index = self.worktrees.keys().take_while(|other| *other != name).count();
        let mut call = ShellCall::new(Origin::User, command.to_owned(), session.workspace());
        call.variables.insert("HOBBLE_WORKTREE".to_owned(), name.to_owned());
        call.variables.insert("HOBBLE_WORKTREE_INDEX".to_owned(), index.to_string());
        let mut output = Capture::new(Vec::new());
        let exit = stop.within(SETUP_TIME_LIMIT, || session.run(call, Streams::merged(&mut output)))?.exit;
        if exit == 0 {
            return Ok(());
        }
        let output = printable(&output.text());
        let output = outer_lines(&output, SETUP_LINES_SHOWN)
            .into_iter()
            .map(|line| format!("\n    | {line}"))
            .collect();
        Err(CheckoutError::Setup { name: name.to_owned(), exit, output })
    }
}

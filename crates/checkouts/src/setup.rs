//! Setting up a new checkout. What it has afterwards is noted, and is not taken for the work of its nodes.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use hobble_broker::{Capture, Scope, Session, ShellCall, Stop, Streams};
use hobble_journal::{Origin, Runs, Worktree};
use hobble_policy::printable;
use hobble_workspace::Workspace;

use crate::git::tree_of;
use crate::{CheckoutError, Checkouts, Result, WorktreeKind, WorktreeSpec, strays};

const SETUP_TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const SETUP_LINES_SHOWN: usize = 15;

impl Checkouts<'_> {
    pub(crate) fn set_up(
        &self,
        spec: &WorktreeSpec,
        workspace: &Workspace,
        record: &Worktree,
        stop: &Stop,
    ) -> Result<()> {
        self.run_setup_command(&record.name, spec, workspace, stop)?;
        if spec.kind == WorktreeKind::Branch {
            let git = self.broker.git(workspace)?;
            let snapshot = self.snapshot(&git, workspace, record)?;
            strays::note_given(&git, workspace, &spec.repository, &snapshot)?;
            if record.commit == record.base && snapshot.commit != record.base {
                let tree = tree_of(&git, &snapshot.commit)?.unwrap_or_default();
                fs::write(self.tree_after_setup(&record.name), tree)?;
            }
        }
        // A worktree with a setup command installs its own packages.
        if let Some((parent, _)) = self.parent(spec)
            && spec.takes_dependencies()
            && self.setup_command(spec)?.is_none()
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

    fn setup_command(&self, spec: &WorktreeSpec) -> Result<Option<String>> {
        let command = spec.setup.clone().or(self.broker.worktree_settings(&spec.repository)?.setup);
        Ok(command.filter(|command| !command.is_empty() && spec.kind != WorktreeKind::Export))
    }

    fn run_setup_command(
        &self,
        name: &str,
        spec: &WorktreeSpec,
        workspace: &Workspace,
        stop: &Stop,
    ) -> Result<()> {
        let Some(command) = self.setup_command(spec)? else { return Ok(()) };
        let session = Session::open(self.broker, Scope::new(None, workspace), stop)?;
        let index = self.worktrees.keys().take_while(|other| *other != name).count();
        let mut call = ShellCall::new(Origin::User, command, session.workspace());
        call.variables.insert("HOBBLE_WORKTREE".to_owned(), name.to_owned());
        call.variables.insert("HOBBLE_WORKTREE_INDEX".to_owned(), index.to_string());
        let mut output = Capture::new(Vec::new());
        let exit = stop.within(SETUP_TIME_LIMIT, || session.run(call, Streams::merged(&mut output)))?.exit;
        if exit == 0 {
            return Ok(());
        }
        let output = printable(&String::from_utf8_lossy(&output.kept));
        let last = output.lines().skip(output.lines().count().saturating_sub(SETUP_LINES_SHOWN));
        let output = last.map(|line| format!("\n    | {line}")).collect();
        Err(CheckoutError::Setup { name: name.to_owned(), exit, output })
    }
}

//! A task's check, on a commit that its run has not seen. Each is a small run of its own, under the terms of the
//! task's run, in a throwaway checkout.

mod stored;

use std::path::PathBuf;
use std::rc::Rc;

use hobble_broker::{
    BrokerError, Capture, End, Scope, Session, ShellCall, Start, Stop, StopReason, Streams, User, with_run,
};
use hobble_checkouts::{CheckoutError, Checkouts, Source, Step, WorktreeKind, WorktreeSpec};
use hobble_graph::{Node, NodeId, Values, Verify};
use hobble_journal::{Checked, Origin, Purpose};
use hobble_policy::{Explain, Hinted, Masked};
use hobble_sandbox::{Content, Mount, Use};
use hobble_workspace::Workspace;

use crate::attempt::CheckOutput;
use crate::{EngineError, control};
use stored::Stored;
pub use stored::checks_of;

#[derive(Clone)]
pub struct MergeCheck {
    /// With its tokens filled in.
    pub command: String,
    /// The commit on which it passed in the task's run.
    pub seen: Option<String>,
    /// The commit that the task started from.
    pub base: String,
    stored: Rc<Stored>,
    node: NodeId,
    /// `None` for a node whose own command is the check.
    verify: Option<Verify>,
    /// As the graph gives it.
    folder: String,
}

/// Why a check has not passed, with what it printed.
pub struct CheckFailure {
    pub why: String,
    pub checked: Checked,
}

impl MergeCheck {
    /// Whether the same command would be run in the same place, and be judged in the same way.
    pub fn is_judged_like(&self, other: &Self) -> bool {
        let (own, theirs) = (self.verify.as_ref(), other.verify.as_ref());
        self.folder == other.folder && own.map(Verify::expects) == theirs.map(Verify::expects)
    }

    /// Runs `command` in its place on `commit`, with the packages that were installed for `steps`.
    pub fn run(
        &self,
        command: &str,
        commit: &str,
        steps: &[&Step],
        user: &dyn User,
        stop: &Stop,
    ) -> Result<Option<CheckFailure>, EngineError> {
        self.in_checkout(WorktreeKind::Throwaway, commit, steps, user, stop, |place| {
            let (verdict, printed) = match place.run(command) {
                Ok((exit, printed)) => {
                    let verdict = match &self.verify {
                        Some(verify) => verify.judge(exit, &printed.whole),
                        None => self.node().check.judge_reply(exit == 0, &printed.whole),
                    };
                    (verdict.map_err(|mismatch| mismatch.to_string()), printed.checked)
                }
                Err(error @ BrokerError::Stopped(StopReason::TimedOut(_))) => {
                    let command = place.session.masker().mask(command);
                    (Err(error.explain()), Checked { command, output: Masked::default() })
                }
                Err(error) => return Err(error.into()),
            };
            let end = End::passed_if(verdict.is_ok());
            Ok((verdict.err().map(|why| CheckFailure { why, checked: printed }), end))
        })
    }

    /// What `script` prints in the check's folder, among the bare files of `commit`.
    pub fn read(
        &self,
        script: &str,
        commit: &str,
        user: &dyn User,
        stop: &Stop,
    ) -> Result<String, EngineError> {
        self.in_checkout(WorktreeKind::Export, commit, &[], user, stop, |place| match place.run(script)? {
            (0, printed) => Ok((place.session.masker().mask(&printed.whole).to_string(), End::Passed)),
            (_, printed) => Err(Hinted::from(printed.checked.output.to_string()).into()),
        })
    }

    fn node(&self) -> &Node {
        self.stored.prepared.file.graph.node(self.node)
    }

    fn in_checkout<T>(
        &self,
        kind: WorktreeKind,
        commit: &str,
        steps: &[&Step],
        user: &dyn User,
        stop: &Stop,
        work: impl FnOnce(&Place) -> Result<(T, End), EngineError>,
    ) -> Result<T, EngineError> {
        let (Stored { machine, prepared, run, .. }, node) = (&*self.stored, self.node());
        let name = node.worktree.clone().unwrap_or_default();
        let own = prepared.worktrees.get(&name).ok_or_else(|| CheckoutError::Unknown(name.clone()))?;
        let spec =
            WorktreeSpec { from: Source::Revision(commit.to_owned()), kind, is_shared: false, ..own.clone() };
        let start = Start::new(&run.directory, &own.repository);
        machine.settle_backend(Some(user), stop)?;
        with_run(
            machine,
            user,
            start,
            |_| Purpose::Check { of: run.id.to_string() },
            |broker| {
                let checkouts = Checkouts::new(machine, broker, &[(name.clone(), spec)].into())?;
                let worked = control::serve(machine, broker, stop, &control::no_gates, || {
                    // A time limit triggers its stop, which must not end the whole command.
                    let own_stop = Stop::default();
                    let with_the_command = own_stop.clone();
                    stop.on_trigger(move || with_the_command.trigger(StopReason::Cancelled));
                    let checkout = checkouts.enter(&name, &own_stop)?;
                    for step in steps {
                        step.worktrees
                            .iter()
                            .try_for_each(|from| checkouts.add_installs(&step.run, from, &checkout))?;
                    }
                    let folder = prepared.folder_at(&self.folder, &checkout)?;
                    let session = Session::open(broker, self.scope(&checkout), &own_stop)?;
                    work(&Place { check: self, folder: session.inside(&folder), session, stop: &own_stop })
                });
                checkouts.finish(true)?;
                worked
            },
        )
    }

    /// What the node's check was given in its own run.
    fn scope(&self, checkout: &Workspace) -> Scope {
        let (node, values) = (self.node(), self.stored.values(None));
        let artifacts = node.artifact_paths().into_iter().filter_map(|other| {
            let source = self.stored.artifact_file(other)?;
            let content = Content::Host { source, writable: false, usage: Use::DataOnly };
            Some(Mount::new(values.artifact_path(other)?, content))
        });
        let mut scope = Scope {
            only_hosts: node.only_hosts.clone(),
            limits: node.limits.unwrap_or_default(),
            shared: artifacts.collect(),
            ..Scope::new(Some("check"), checkout).for_check()
        };
        scope.reach.hosts.clone_from(&node.hosts);
        scope
    }
}

/// A sandbox on the throwaway checkout.
struct Place<'a> {
    check: &'a MergeCheck,
    session: Session<'a>,
    folder: PathBuf,
    stop: &'a Stop,
}

struct Printed {
    whole: String,
    checked: Checked,
}

impl Place<'_> {
    fn run(&self, command: &str) -> Result<(i32, Printed), BrokerError> {
        let limit = self.check.verify.as_ref().map_or(self.check.node().timeout, |verify| verify.timeout);
        let (call, mut output) =
            (ShellCall::new(Origin::Check, command, &self.folder), Capture::new(Vec::new()));
        let finished = self.stop.within(limit, || self.session.run(call, Streams::merged(&mut output)))?;
        let whole = output.text();
        let checked = CheckOutput::new(command.to_owned(), &finished, whole.clone(), None);
        Ok((finished.exit, Printed { whole, checked: checked.for_the_record(self.session.masker(), false) }))
    }
}

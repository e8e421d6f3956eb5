//! What a yes carries.
//!
//! No login enters the sandbox in which a command's text runs. There, each program that needs one is replaced
//! by a stand-in, which calls the `desk`. The desk checks the call against the [`Pass`], and carries it out
//! where nothing that the project chose can run beside the login.

mod desk;
mod git;
mod outside;
mod stand_in;
mod tools;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use hobble_guard::{Invocation, Purpose, Verdict};
use hobble_policy::{HostRule, Outcome};
use hobble_sandbox::{Content, Gap, Mount, Plan, Use};

pub(crate) use desk::Desk;
pub use stand_in::{is_stand_in, run_stand_in};

use crate::Session;
use git::{Git, Push, Remote};
use outside::Outside;
use stand_in::{DESK_SOCKET, STAND_IN, STAND_INS};
use tools::Tool;

/// What one command gets beyond its files. It is fixed before the question is asked, so what the question
/// shows is what is used.
#[derive(Default)]
pub(crate) struct Pass {
    /// Whether the user sees the question. If not, standing grants have answered it.
    is_asked: bool,
    /// Those that the command's own words send data to.
    hosts: BTreeSet<String>,
    /// Set if the command may reach a git remote.
    git: Option<Git>,
    pushes: Vec<Push>,
    calls: Vec<(Invocation, Tool)>,
    may_track_branches: bool,
}

impl Pass {
    pub(crate) fn new(session: &Session, verdict: &Verdict) -> Self {
        // Without a root of its own, a sandbox can hold no stand-in, and keep no login from the project.
        let started = if session.machine().has_gap(Gap::OwnRoot) { &[] } else { verdict.invocations() };
        let may_track_branches = started.iter().any(git::may_change_tracking) && !session.scope.read_only;
        let mut pass = Self { may_track_branches, ..Self::default() };
        if session.policy.terms.offline || verdict.outcome() == Outcome::Deny {
            return pass;
        }
        pass.is_asked = verdict.outcome() == Outcome::Confirm;
        let outside = Outside::new(session);
        pass.calls =
            started.iter().filter_map(|call| Some((call.clone(), Tool::find(&outside, call)?))).collect();
        pass.may_track_branches |= pass.calls.iter().any(|(call, _)| call.name == "gh pr checkout");
        if started.iter().any(git::may_connect) || pass.calls.iter().any(|(_, tool)| tool.uses_git()) {
            pass.git = Git::load(&outside, session.site.triggers.git_folders());
        }
        if let Some(git) = &pass.git {
            pass.pushes = Push::all(git, started);
        }
        let is_plain_request = |call: &&Invocation| {
            call.purpose == Purpose::Change
                && ["curl", "http", "https", "wget", "xh"].contains(&call.program())
        };
        let addresses =
            started.iter().filter(is_plain_request).flat_map(|call| call.arguments.iter().flatten());
        pass.hosts = addresses
            .filter_map(|word| {
                Some(Remote::parse(word.split(['?', '#']).next()?)?.public_host()?.to_string())
            })
            .collect();
        pass
    }

    /// All that it gives, in the user's words.
    pub(crate) fn names(&self) -> Vec<String> {
        let hosts = self.hosts.iter().map(|host| format!("a connection to {host}"));
        let pushes = self.pushes.iter().filter_map(Push::describe);
        let calls = self.calls.iter().filter(|(call, _)| self.holds_login_for(call));
        let mut names: Vec<String> =
            hosts.chain(pushes).chain(calls.map(|(_, tool)| tool.describe(self.git.as_ref()))).collect();
        names.dedup();
        names
    }

    /// For any other call, the desk looks for a standing grant, or asks.
    fn holds_login_for(&self, call: &Invocation) -> bool {
        self.is_asked || call.purpose > Purpose::Read
    }

    pub(crate) fn needs_own_sandbox(&self) -> bool {
        self.needs_desk() || !self.hosts.is_empty()
    }

    fn needs_desk(&self) -> bool {
        self.git.is_some() || !self.calls.is_empty()
    }

    pub(crate) fn add_to(&self, plan: &mut Plan) -> io::Result<()> {
        plan.hosts.extend(self.hosts.iter().filter_map(|host| host.parse::<HostRule>().ok()));
        if self.needs_desk() {
            let transports = self.git.iter().flat_map(|_| git::TRANSPORTS);
            add_stand_ins(plan, self.calls.iter().map(|(call, _)| call.program()).chain(transports))?;
            plan.mounts.extend(self.git.as_ref().map(Git::mount));
        }
        Ok(())
    }

    pub(crate) fn add_variables(&self, variables: &mut BTreeMap<String, String>) {
        if self.needs_desk() {
            put_stand_ins_first(variables);
        }
        if let Some(git) = &self.git {
            git.add_variables(variables);
        }
        if self.may_track_branches {
            git::tracking::add_variables(variables);
        }
    }

    /// Once the command has ended. Gives what its caller should know.
    pub(crate) fn finish(&self, session: &Session) -> Option<String> {
        let kept = self.may_track_branches.then(|| git::tracking::keep(session))?;
        kept.err().map(|cause| format!("the upstream of a branch could not be saved: {cause}"))
    }
}

fn add_stand_ins<'a>(plan: &mut Plan, names: impl Iterator<Item = &'a str>) -> io::Result<()> {
    let source = std::env::current_exe()?;
    plan.mounts.push(Mount::new(STAND_IN, Content::Host { source, writable: false, usage: Use::Anything }));
    plan.mounts.extend(
        names.map(|name| Mount::new(Path::new(STAND_INS).join(name), Content::Link(STAND_IN.into()))),
    );
    plan.socket = Some(DESK_SOCKET.into());
    Ok(())
}

fn put_stand_ins_first(variables: &mut BTreeMap<String, String>) {
    variables.entry("PATH".into()).or_default().insert_str(0, &format!("{STAND_INS}:"));
}

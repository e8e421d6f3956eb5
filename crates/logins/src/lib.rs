//! What a yes carries.
//!
//! No login enters the sandbox in which a command's text runs. There, each program that needs one is replaced by
//! a shim, which calls the `server`. The server checks the call against the command's [`Logins`], and carries it
//! out where nothing that the project chose can run beside the login. All that it needs of the broker is the
//! trait [`Broker`].

#![forbid(unsafe_code)]

mod destination;
mod git;
mod host_programs;
mod server;
mod shim;
mod tools;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use hobble_guard::{Invocation, Purpose, Verdict};
use hobble_mounts::{Additions, GitFolders, GitSettings};
use hobble_policy::{HostRule, Outcome};
use hobble_sandbox::{Content, Mount};

pub use destination::{Destination, ForgeRepository};
pub use git::ADDED_REMOTE;
pub use git::drafts::GitDrafts;
pub use git::preflight::GitShim;
pub use git::signing::Signer;
pub use host_programs::HostPrograms;
pub use server::{Broker, Caller, Need, Server};
pub use shim::{is_shim, run_shim};

use git::{Git, Push, Remote};
use shim::{SHIM, SHIM_SOCKET, SHIMS, shim_mount};
use tools::Tool;

/// Where a command is to run.
pub struct Place<'a> {
    pub programs: HostPrograms<'a>,
    pub git_folders: Option<&'a GitFolders>,
    pub git_settings: &'a GitSettings,
    /// Lists the files of git's settings that no command can write, for the logins in them.
    pub git_configs: Box<dyn Fn() -> Vec<PathBuf> + 'a>,
    pub offline: bool,
    /// Without a root of its own, a sandbox can hold no shim, and keep no login from the project.
    pub has_own_root: bool,
}

/// What one command gets beyond its files. It is fixed before the question is asked, so what the question
/// shows is what is used.
#[derive(Default)]
pub struct Logins {
    /// Whether the user sees the question. If not, standing grants have answered it.
    is_asked: bool,
    /// The command is hobble's own, so it may read the remote that it names.
    is_confirmed: bool,
    /// Those that the command's own words send data to.
    hosts: BTreeSet<String>,
    /// Set if the command may reach a git remote.
    git: Option<Git>,
    pushes: Vec<Push>,
    calls: Vec<(Invocation, Tool)>,
}

impl Logins {
    pub fn new(place: &Place, verdict: &Verdict) -> Self {
        let started = if place.has_own_root { verdict.invocations() } else { &[] };
        let mut logins = Self::default();
        if place.offline || verdict.outcome() == Outcome::Deny {
            return logins;
        }
        logins.is_asked = verdict.outcome() == Outcome::Confirm;
        logins.calls = started
            .iter()
            .filter_map(|call| Some((call.clone(), Tool::find(&place.programs, call)?)))
            .collect();
        if started.iter().any(git::may_connect)
            || git::may_need_lfs(started, place.git_folders)
            || logins.calls.iter().any(|(_, tool)| tool.uses_git())
        {
            logins.git = Git::load(place);
        }
        if let Some(git) = &logins.git {
            logins.pushes = Push::all(git, started, logins.is_asked);
        }
        let is_plain_request = |call: &&Invocation| {
            call.purpose == Purpose::Change
                && ["curl", "http", "https", "wget", "xh"].contains(&call.program())
        };
        let addresses =
            started.iter().filter(is_plain_request).flat_map(|call| call.arguments.iter().flatten());
        logins.hosts = addresses
            .filter_map(|word| {
                Some(Remote::parse(word.split(['?', '#']).next()?)?.public_host()?.to_string())
            })
            .collect();
        logins
    }

    /// For a command of hobble's own that the user has asked for. Its reads need no standing grant, and `gh` gets
    /// the login for the host that it names.
    pub fn confirm(&mut self) {
        (self.is_asked, self.is_confirmed) = (true, true);
        for (call, tool) in &mut self.calls {
            tool.keep_named_host(call);
        }
    }

    /// All that it gives, in the user's words.
    pub fn names(&self) -> Vec<String> {
        let hosts = self.hosts.iter().map(|host| format!("a connection to {host}"));
        let pushes = self.pushes.iter().filter_map(Push::describe);
        let calls = self.calls.iter().filter(|(call, _)| self.holds_login_for(call));
        let mut names: Vec<String> =
            hosts.chain(pushes).chain(calls.map(|(_, tool)| tool.describe(self.git.as_ref()))).collect();
        names.dedup();
        names
    }

    /// For any other call, the server looks for a standing grant, or asks.
    fn holds_login_for(&self, call: &Invocation) -> bool {
        self.is_asked || call.purpose > Purpose::Read
    }

    pub fn needs_own_sandbox(&self) -> bool {
        self.needs_server() || !self.hosts.is_empty()
    }

    fn needs_server(&self) -> bool {
        self.git.is_some() || !self.calls.is_empty()
    }

    /// What the command's own sandbox gets.
    pub fn additions(&self) -> io::Result<Additions> {
        let hosts = self.hosts.iter().filter_map(|host| host.parse::<HostRule>().ok()).collect();
        let mut additions = Additions { hosts, ..Additions::default() };
        if self.needs_server() {
            let transports =
                self.git.iter().flat_map(|_| git::TRANSPORTS.into_iter().chain([git::lfs::AGENT]));
            add_shims(&mut additions, self.calls.iter().map(|(call, _)| call.program()).chain(transports))?;
        }
        Ok(additions)
    }

    pub fn add_variables(&self, variables: &mut BTreeMap<String, String>) {
        if self.needs_server() {
            put_shims_first(variables);
        }
        if let Some(git) = &self.git {
            git.add_variables(variables);
        }
    }
}

fn shim_link(name: &str) -> Mount {
    Mount::new(Path::new(SHIMS).join(name), Content::Link(SHIM.into()))
}

fn add_shims<'a>(additions: &mut Additions, names: impl Iterator<Item = &'a str>) -> io::Result<()> {
    additions.mounts.push(shim_mount()?);
    additions.mounts.extend(names.map(shim_link));
    additions.socket = Some(SHIM_SOCKET.into());
    Ok(())
}

fn put_shims_first(variables: &mut BTreeMap<String, String>) {
    variables.entry("PATH".into()).or_default().insert_str(0, &format!("{SHIMS}:"));
}

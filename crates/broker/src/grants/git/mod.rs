//! Git with a login.
//!
//! The git that a command starts reads the repository's settings and runs its hooks as ever, with no login.
//! Only its `transport` is replaced. The other end is a `link` to one remote, which reads nothing of the
//! repository but its objects, and for a fetch not even those.

mod link;
mod push;
mod receive;
mod remote;
mod settings;
pub(super) mod tracking;
pub(super) mod transport;

use std::path::Path;

use hobble_guard::{Invocation, Purpose};
use hobble_policy::Grant;

pub(super) use push::Push;
pub(super) use remote::Remote;
pub(super) use settings::Git;
pub(super) use tracking::may_change_tracking;
pub(super) use transport::TRANSPORTS;

use super::desk::{Caller, Desk, Need};
use super::stand_in::Reply;
use crate::BrokerError;
use link::Link;

pub(super) fn may_connect(call: &Invocation) -> bool {
    let updates_submodules = call.name == "git submodule"
        && call.arguments.iter().flatten().any(|word| word == "update" || word == "add");
    call.program() == "git" && (call.purpose != Purpose::Other || updates_submodules)
}

/// The answer is the exit code.
pub(super) fn may_read(desk: &Desk, url: &str) -> Result<Reply, BrokerError> {
    let (git, remote) = parse(desk, url)?;
    let stands = reading(desk, git, &remote).grant.is_some_and(|grant| desk.stands(&grant));
    Ok(Reply::Exit(u8::from(!stands && !is_open(desk, &remote))))
}

pub(super) fn fetch(desk: &Desk, url: &str, caller: Caller) -> Result<Reply, BrokerError> {
    let (git, remote) = parse(desk, url)?;
    if !is_open(desk, &remote) {
        desk.require(reading(desk, git, &remote))?;
        desk.unused().remotes.push(remote.clone());
    }
    Link::open(desk, git, &remote)?.fetch(caller).map(Reply::Exit)
}

pub(super) fn push(desk: &Desk, url: &str, repository: &Path, caller: Caller) -> Result<Reply, BrokerError> {
    let (git, remote) = parse(desk, url)?;
    let push = Push::take(desk, &remote)?;
    receive::receive(desk, &Link::open(desk, git, &remote)?, &push, repository, caller).map(Reply::Exit)
}

fn parse<'a>(desk: &Desk<'a>, url: &str) -> Result<(&'a Git, Remote), BrokerError> {
    let git =
        desk.pass.git.as_ref().ok_or_else(|| desk.refusal("this command was not judged to use a remote"))?;
    Ok((
        git,
        Remote::parse(url).ok_or_else(|| desk.refusal("this is no HTTP or SSH address of a repository"))?,
    ))
}

/// Whoever may push to a remote may read it, as in `git pull && git push`.
fn is_open(desk: &Desk, remote: &Remote) -> bool {
    desk.pass.pushes.iter().any(|push| push.goes_to(remote)) || desk.unused().remotes.contains(remote)
}

/// An address can itself carry data out, so the standing grant is for those where that is nothing new.
fn reading(desk: &Desk, git: &Git, remote: &Remote) -> Need {
    let is_allowed_host = desk.session.scope.reach.hosts.iter().any(|host| remote.is_on(host))
        || desk
            .session
            .site
            .terms()
            .grants()
            .any(|grant| matches!(grant, Grant::Host(host) if remote.is_on(host)));
    Need {
        what: "read a repository with your login",
        gets: format!("{}, to read {remote}", remote.login()),
        undo: "Nothing changes there.",
        grant: (is_allowed_host || git.remotes().any(|own| own == *remote))
            .then(|| Grant::Login("git".into())),
    }
}

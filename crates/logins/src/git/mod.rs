//! Git with a login.
//!
//! The git that a command starts reads the repository's settings and runs its hooks as ever, with no login.
//! Only its `transport` is replaced. The other end is a `connection` to one remote, which reads nothing of the
//! repository but its objects, and for a fetch not even those.

mod connection;
mod push;
mod receive;
mod remote;
mod settings;
pub(crate) mod signing;
pub(crate) mod tracking;
pub(crate) mod transport;

use std::io;
use std::path::Path;

use hobble_guard::{Invocation, Purpose};
use hobble_policy::Grant;

pub(crate) use push::Push;
pub(crate) use remote::Remote;
pub(crate) use settings::Git;
pub(crate) use tracking::may_change_tracking;
pub(crate) use transport::TRANSPORTS;

use crate::server::{Caller, Need, Server};
use crate::shim::Reply;
use connection::Connection;

pub(crate) fn may_connect(call: &Invocation) -> bool {
    let updates_submodules = call.name == "git submodule"
        && call.arguments.iter().flatten().any(|word| word == "update" || word == "add");
    call.program() == "git" && (call.purpose != Purpose::Other || updates_submodules)
}

/// The answer is the exit code.
pub(crate) fn may_read(server: &Server, url: &str) -> io::Result<Reply> {
    let (git, remote) = parse(server, url)?;
    let stands = reading(server, git, &remote).grant.is_some_and(|grant| server.is_granted(&grant));
    Ok(Reply::Exit(u8::from(!stands && !is_open(server, &remote))))
}

pub(crate) fn fetch(server: &Server, url: &str, caller: Caller) -> io::Result<Reply> {
    let (git, remote) = parse(server, url)?;
    if !is_open(server, &remote) {
        server.require(reading(server, git, &remote))?;
        server.unused().remotes.push(remote.clone());
    }
    Connection::open(server, git, &remote)?.fetch(caller).map(Reply::Exit)
}

pub(crate) fn push(server: &Server, url: &str, repository: &Path, caller: Caller) -> io::Result<Reply> {
    let (git, remote) = parse(server, url)?;
    let push = Push::take(server, &remote)?;
    receive::receive(server, &Connection::open(server, git, &remote)?, &push, repository, caller)
        .map(Reply::Exit)
}

fn parse<'a>(server: &Server<'a>, url: &str) -> io::Result<(&'a Git, Remote)> {
    let git = server
        .logins
        .git
        .as_ref()
        .ok_or_else(|| io::Error::other("this command was not judged to use a remote"))?;
    Ok((
        git,
        Remote::parse(url)
            .ok_or_else(|| io::Error::other("this is no HTTP or SSH address of a repository"))?,
    ))
}

/// Whoever may push to a remote may read it, as in `git pull && git push`.
fn is_open(server: &Server, remote: &Remote) -> bool {
    server.logins.pushes.iter().any(|push| push.goes_to(remote)) || server.unused().remotes.contains(remote)
}

/// An address can itself carry data out, so the standing grant is for those where that is nothing new.
fn reading(server: &Server, git: &Git, remote: &Remote) -> Need {
    let is_allowed_host = server.broker.hosts().iter().any(|host| remote.is_on(host));
    Need {
        what: "read a repository with your login",
        gets: format!("{}, to read {remote}", remote.login()),
        undo: "Nothing changes there.",
        grant: (is_allowed_host || git.remotes().any(|own| own == *remote))
            .then(|| Grant::Login("git".into())),
    }
}

//! Git with a login.
//!
//! The git that a command starts reads the repository's settings and runs its hooks as ever, with no login.
//! Only its `transport` is replaced. The other end is a `connection` to one remote, which reads nothing of the
//! repository but its objects, and for a fetch not even those.

mod connection;
pub(crate) mod drafts;
mod forecast;
pub(crate) mod lfs;
mod lfs_server;
pub(crate) mod preflight;
mod push;
mod receive;
mod remote;
mod settings;
pub(crate) mod signing;
mod stored;
mod take_over;
pub(crate) mod transport;

use std::io;
use std::path::Path;

use hobble_guard::{Invocation, Purpose};
use hobble_mounts::GitFolders;
use hobble_policy::Grant;

pub(crate) use push::Push;
pub(crate) use remote::{Remote, Scheme};
pub use settings::ADDED_REMOTE;
pub(crate) use settings::Git;
pub(crate) use transport::TRANSPORTS;

use crate::server::{Caller, Need, Server};
use crate::shim::Reply;
use connection::Connection;
use lfs::Operation;

const CHECK_OUT: &str =
    "checkout cherry-pick merge rebase reset restore revert sparse-checkout switch worktree";

pub(crate) fn may_connect(call: &Invocation) -> bool {
    let updates_submodules = call.name == "git submodule"
        && call.arguments.iter().flatten().any(|word| word == "update" || word == "add");
    call.program() == "git" && (call.purpose != Purpose::Other || updates_submodules)
}

/// Whether all that it does is git's, and may write out files whose content Git LFS has yet to fetch. Any other
/// program would miss the processes of the work sandbox.
pub(crate) fn may_need_lfs(calls: &[Invocation], folders: Option<&GitFolders>) -> bool {
    let checks_out =
        |call: &Invocation| CHECK_OUT.split(' ').any(|name| call.name.split(' ').nth(1) == Some(name));
    calls.iter().any(checks_out)
        && calls.iter().all(|call| call.program() == "git")
        && folders.is_some_and(|git| git.common.join("lfs/objects").is_dir())
}

/// The answer is the exit code.
pub(crate) fn may_read(server: &Server, url: &str) -> io::Result<Reply> {
    let (git, remote) = parse(server, url)?;
    let stands = server.logins.is_confirmed
        || reading(server, git, &remote).grant.is_some_and(|grant| server.is_granted(&grant));
    Ok(Reply::Exit(u8::from(!stands && !is_open(server, &remote))))
}

pub(crate) fn fetch(server: &Server, url: &str, caller: Caller) -> io::Result<Reply> {
    let (git, remote) = parse(server, url)?;
    open_for_reading(server, git, &remote)?;
    Connection::open(server, git, &remote, Operation::Download)?.fetch(caller).map(Reply::Exit)
}

/// Content goes where the command may push, and comes from where it may fetch.
pub(crate) fn carry_lfs(
    server: &Server,
    url: &str,
    operation: Operation,
    caller: Caller,
) -> io::Result<Reply> {
    let (git, remote) = parse(server, url)?;
    if operation == Operation::Download {
        open_for_reading(server, git, &remote)?;
    } else if !server.logins.pushes.iter().any(|push| push.goes_to(&remote)) {
        let gets = format!("{}, to upload to {remote}", remote.login());
        server.require(Need { what: "upload files for Git LFS", gets, undo: push::FINAL, grant: None })?;
    }
    lfs_server::carry(server, git, &remote, url, operation, caller).map(Reply::Exit)
}

fn open_for_reading(server: &Server, git: &Git, remote: &Remote) -> io::Result<()> {
    if !is_open(server, remote) && !server.logins.is_confirmed {
        server.require(reading(server, git, remote))?;
        server.unused().remotes.push(remote.clone());
    }
    Ok(())
}

pub(crate) fn push(server: &Server, url: &str, repository: &Path, caller: Caller) -> io::Result<Reply> {
    let (git, remote) = parse(server, url)?;
    let push = Push::take(server, &remote)?;
    receive::receive(
        server,
        &Connection::open(server, git, &remote, Operation::Upload)?,
        &push,
        repository,
        caller,
    )
    .map(Reply::Exit)
}

/// The address of an LFS server stands for its repository's, which a remote may spell without the `.git`.
fn parse<'a>(server: &Server<'a>, url: &str) -> io::Result<(&'a Git, Remote)> {
    let git = server.logins.git.as_ref();
    let git = git.ok_or_else(|| io::Error::other("this command was not judged to use a remote"))?;
    let repository = url.strip_suffix(lfs::SERVER_PATH);
    let shorter = repository.and_then(|url| Remote::parse(url.strip_suffix(".git")?));
    let shorter = shorter.filter(|remote| is_open(server, remote) || git.remotes().any(|own| own == *remote));
    let remote = shorter.or_else(|| Remote::parse(repository.unwrap_or(url)));
    Ok((git, remote.ok_or_else(|| io::Error::other("this is no HTTP or SSH address of a repository"))?))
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

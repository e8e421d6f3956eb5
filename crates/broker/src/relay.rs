//! The relay: hobble's binary as the only `sh`, `bash` and `git` of an agent sandbox. It runs nothing.
//! It hands its arguments and its three descriptors to hobble, and exits as it is told.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use hobble_sandbox::wire;
use serde::{Deserialize, Serialize};

/// hobble runs [`run_relay`] when it is started under one of these names.
pub const RELAY_NAMES: [&str; 3] = ["sh", "bash", "git"];
pub(crate) const RELAY_SOCKET: &str = "/run/hobble/relay.sock";

#[derive(Serialize, Deserialize)]
struct Request {
    name: String,
    args: Vec<String>,
    cwd: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct RelayReply {
    pub exit: u8,
    /// A file for the relay to write, and its content. This is how a CLI learns that its shell moved.
    pub leave: Option<(PathBuf, String)>,
}

/// Returns the exit code.
pub fn run_relay(name: &str, args: Vec<String>) -> io::Result<u8> {
    let socket = UnixStream::connect(RELAY_SOCKET)?;
    let request = Request { name: name.to_owned(), args, cwd: std::env::current_dir()? };
    wire::send(&socket, &request, &[io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()])?;
    let (reply, _) = wire::receive::<RelayReply>(&socket)?;
    if let Some((file, content)) = reply.leave {
        fs::write(file, content)?;
    }
    Ok(reply.exit)
}

/// One start of the relay, as hobble sees it. Nothing in it is trusted.
pub struct RelayCall {
    pub name: String,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub stdio: [File; 3],
}

pub(crate) fn answer(
    socket: &UnixStream,
    handle: impl FnOnce(RelayCall, BorrowedFd) -> RelayReply,
) -> io::Result<()> {
    let (Request { name, args, cwd }, fds) = wire::receive(socket)?;
    let stdio = <[_; 3]>::try_from(fds).map_err(|_| io::ErrorKind::InvalidData)?.map(File::from);
    wire::send(socket, &handle(RelayCall { name, args, cwd, stdio }, socket.as_fd()), &[])
}

//! hobble's binary in the place of a program that needs a login. It runs beside the project's code, holds no
//! secret, and is not trusted: it hands its descriptors to the server, and exits as it is told.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use hobble_mounts::GIT_SIGNER;
use hobble_sandbox::{Content, Mount, Use, wire};
use serde::{Deserialize, Serialize};

use super::git::{lfs, preflight, signing, transport};

pub(crate) const SHIM: &str = "/run/hobble/shim";
/// Holds a link to it under each name that it stands in for.
pub(crate) const SHIMS: &str = "/run/hobble/shims";
pub(crate) const SHIM_SOCKET: &str = "/run/hobble/logins.sock";

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Run {
        name: String,
        arguments: Vec<String>,
        cwd: PathBuf,
    },
    /// Whether a remote may be read with the login, as things stand.
    MayRead {
        url: String,
    },
    /// To speak git's protocol for fetching.
    Fetch {
        url: String,
    },
    /// Likewise for pushing, from the repository in this folder.
    Push {
        url: String,
        repository: PathBuf,
    },
    /// To carry objects of Git LFS.
    Lfs {
        url: String,
        operation: lfs::Operation,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Exit(u8),
    Refused(String),
    /// The real program is to run here, with no login, once for each list of arguments.
    RunHere(Vec<Vec<String>>),
}

pub(crate) fn shim_mount() -> io::Result<Mount> {
    Ok(Mount::new(SHIM, Content::Host { source: env::current_exe()?, writable: false, usage: Use::Anything }))
}

pub fn is_shim() -> bool {
    fs::read_link("/proc/self/exe")
        .is_ok_and(|program| program == Path::new(SHIM) || preflight::covers_git(&program))
}

/// Returns the exit code.
pub fn run_shim(name: &str, arguments: Vec<String>) -> u8 {
    let is_git = name == "git" || env::current_exe().is_ok_and(|program| preflight::covers_git(&program));
    let reply = match name {
        _ if env::args_os().next() == Some(GIT_SIGNER.into()) => signing::shim(&arguments),
        _ if is_git && let Some(failure) = preflight::shim(name) => Err(failure),
        lfs::AGENT => lfs::shim(),
        _ if let Some(reply) = transport::shim(name, &arguments) => reply,
        _ => env::current_dir()
            .and_then(|cwd| call_server(&Request::Run { name: name.into(), arguments, cwd })),
    };
    let ended = reply.and_then(|reply| match reply {
        Reply::Exit(code) => Ok(code),
        Reply::Refused(reason) => Err(io::Error::other(reason)),
        Reply::RunHere(calls) => run_here(name, &calls),
    });
    ended.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "hobble: {error}");
        126
    })
}

pub(crate) fn call_server(request: &Request) -> io::Result<Reply> {
    call_server_on(request, [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()])
}

pub(crate) fn call_server_on(request: &Request, stdio: [BorrowedFd; 3]) -> io::Result<Reply> {
    let server = UnixStream::connect(SHIM_SOCKET)?;
    wire::send(&server, request, &stdio)?;
    Ok(wire::receive(&server)?.0)
}

/// The one that a shim of this name stands in for.
pub(crate) fn real_program(name: &str) -> io::Result<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let mut others = env::split_paths(&search_path);
    let is_real =
        |program: &PathBuf| program.canonicalize().is_ok_and(|real| real.is_file() && real != *SHIM);
    let real = others.find_map(|folder| Some(folder.join(name)).filter(is_real));
    real.ok_or_else(|| io::Error::other(format!("{name} is not installed where commands can see it")))
}

fn run_here(name: &str, calls: &[Vec<String>]) -> io::Result<u8> {
    let real = real_program(name)?;
    let Some((last, earlier)) = calls.split_last() else { return Ok(0) };
    for arguments in earlier {
        let status = Command::new(&real).args(arguments).status()?;
        if !status.success() {
            return Ok(status.code().map_or(1, |code| code as u8));
        }
    }
    Err(Command::new(real).args(last).exec())
}

//! The shim as git's `ssh` and as its helper for HTTP. This side has no login and is not trusted.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};

use crate::shim::{Reply, Request, call_server};

pub(crate) const SSH: &str = "hobble-ssh";
pub(crate) const TRANSPORTS: [&str; 3] = [SSH, "git-remote-http", "git-remote-https"];
/// Tells the helper that git is only trying whether a remote is public.
const ANONYMOUS: &str = "HOBBLE_ANONYMOUS";
/// How git reports a remote that wants a login. Some answer that there is no such repository.
const WANTS_LOGIN: [&str; 5] =
    ["could not read", "Authentication failed", "not found", "error: 401", "error: 403"];

/// `None` if `name` is no transport.
pub(crate) fn shim(name: &str, arguments: &[String]) -> Option<io::Result<Reply>> {
    TRANSPORTS.contains(&name).then(|| if name == SSH { ssh(arguments) } else { http(arguments) })
}

fn ssh(arguments: &[String]) -> io::Result<Reply> {
    let unknown = || io::Error::other("only git's own fetch and push go through ssh");
    let [options @ .., host, command] = arguments else { return Err(unknown()) };
    let (service, path) = command.split_once(' ').ok_or_else(unknown)?;
    let path = path.trim_matches('\'');
    let url = match options.iter().skip_while(|option| *option != "-p").nth(1) {
        Some(port) => format!("ssh://{host}:{port}/{}", path.trim_start_matches('/')),
        None => format!("{host}:{path}"),
    };
    match service {
        "git-upload-pack" => call_server(&Request::Fetch { url }),
        "git-receive-pack" => push(url),
        _ => Err(unknown()),
    }
}

fn http(arguments: &[String]) -> io::Result<Reply> {
    let url = arguments.last().cloned().unwrap_or_default();
    if std::env::var_os(ANONYMOUS).is_some() || (!is_push() && !needs_login(&url)?) {
        return Ok(Reply::RunHere(vec![arguments.to_vec()]));
    }
    // Unbuffered, since what follows these lines is for the server to read.
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let say = |text: &str| io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush());
    loop {
        let (mut line, mut byte) = (Vec::new(), [0]);
        while input.read(&mut byte)? == 1 && byte != *b"\n" {
            line.extend(byte);
        }
        match line.as_slice() {
            b"capabilities" if is_push() => say("connect\n\n")?,
            b"capabilities" => say("stateless-connect\n\n")?,
            b"stateless-connect git-upload-pack" => return call_server(&Request::Fetch { url }),
            b"connect git-receive-pack" => return say("\n").and_then(|()| push(url)),
            b"" => return Ok(Reply::Exit(0)),
            _ => return Err(io::Error::other("only git's own fetch and push go through HTTP with a login")),
        }
    }
}

/// Git says what it wants only once a helper has said what it can do, which is too late to leave a public
/// fetch to the real one. So this reads the trail of commands that git keeps for its traces.
fn is_push() -> bool {
    let trail = std::env::var("GIT_TRACE2_PARENT_NAME").unwrap_or_default();
    trail.rsplit('/').find(|name| !name.starts_with('_')) == Some("push")
}

fn needs_login(url: &str) -> io::Result<bool> {
    if matches!(call_server(&Request::MayRead { url: url.into() })?, Reply::Exit(0)) {
        return Ok(true);
    }
    let mut git = Command::new("git");
    let tried = git
        .args(["ls-remote", "--", url, "HEAD"])
        .env(ANONYMOUS, "1")
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output()?;
    let complaint = String::from_utf8_lossy(&tried.stderr);
    Ok(!tried.status.success() && WANTS_LOGIN.iter().any(|words| complaint.contains(words)))
}

fn push(url: String) -> io::Result<Reply> {
    let found =
        Command::new("git").args(["rev-parse", "--git-path", "objects"]).stdin(Stdio::null()).output()?;
    let mut repository =
        std::fs::canonicalize(String::from_utf8_lossy(&found.stdout).trim_end_matches('\n'))?;
    repository.pop();
    call_server(&Request::Push { url, repository })
}

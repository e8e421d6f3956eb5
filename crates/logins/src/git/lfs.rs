//! Git LFS with a login.
//!
//! The command's LFS hands each object to the shim, which is its transfer agent (`docs/custom-transfers.md` in Git
//! LFS). The shim has no login. It passes the content to or from a second LFS, which has the login and reads nothing
//! of the repository.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::{self, JoinHandle};

use hobble_mounts::BASH;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Remote;
use super::remote::Scheme;
use crate::shim::{Reply, Request, call_server, call_server_on};

pub(crate) const AGENT: &str = "hobble-lfs";
pub(super) const SCRIPT: &str = include_str!("lfs.sh");
/// One agent at a time, so that a command asks each of its questions once.
pub(super) const SETTINGS: [(&str, &str); 3] = [
    ("lfs.customtransfer.hobble.concurrent", "false"),
    ("lfs.customtransfer.hobble.path", AGENT),
    ("lfs.standalonetransferagent", "hobble"),
];
/// Follows a repository's address in that of its LFS server.
pub(super) const SERVER_PATH: &str = "/info/lfs";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Operation {
    Download,
    Upload,
}

impl Operation {
    pub(super) fn name(self) -> &'static str {
        if self == Self::Upload { "upload" } else { "download" }
    }
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Event {
    Init { operation: Operation, remote: String },
    Download(Object),
    Upload(Object),
    Terminate,
}

#[derive(Deserialize)]
struct Object {
    oid: String,
    size: u64,
    /// Of an upload's content.
    #[serde(default)]
    path: PathBuf,
}

/// In the command's sandbox.
pub(crate) fn shim() -> io::Result<Reply> {
    let mut agent = None;
    for line in io::stdin().lines() {
        let answer = match (serde_json::from_str(&line?)?, &mut agent) {
            (Event::Init { operation, remote }, agent) => {
                *agent = Some(Agent::new(operation, &remote)?);
                json!({})
            }
            (Event::Download(object) | Event::Upload(object), Some(agent)) => match agent.carry(&object) {
                Ok(path) => json!({"event": "complete", "oid": object.oid, "path": path}),
                Err(cause) => {
                    let error = json!({"code": 1, "message": format!("hobble: {cause}")});
                    json!({"event": "complete", "oid": object.oid, "error": error})
                }
            },
            _ => break,
        };
        writeln!(io::stdout(), "{answer}")?;
    }
    Ok(Reply::Exit(0))
}

struct Agent {
    operation: Operation,
    /// Of the LFS server, or of a repository that is reached by SSH or by its path.
    url: String,
    /// Where LFS can take a download from.
    downloads: PathBuf,
    carrier: Carrier,
    /// The server may be public, so the login waits until that has been tried.
    may_turn_to_login: bool,
}

impl Agent {
    fn new(operation: Operation, remote: &str) -> io::Result<Self> {
        let url = address(operation, remote)?;
        let scheme = Remote::parse(&url).map(|remote| remote.scheme);
        let is_open = || matches!(call_server(&Request::MayRead { url: url.clone() }), Ok(Reply::Exit(0)));
        let has_login =
            scheme.is_some_and(|scheme| scheme == Scheme::Ssh || operation == Operation::Upload || is_open());
        let carrier =
            if has_login { Carrier::with_login(operation, &url)? } else { Carrier::here(operation, &url)? };
        let facts = git(&["lfs", "env"]).unwrap_or_default();
        let downloads = facts.lines().find_map(|line| line.strip_prefix("TempDir="));
        let downloads = path::absolute(downloads.ok_or(io::ErrorKind::NotFound)?)?;
        Ok(Self { operation, url, downloads, carrier, may_turn_to_login: !has_login && scheme.is_some() })
    }

    /// Gives the file that holds the content.
    fn carry(&mut self, object: &Object) -> io::Result<PathBuf> {
        let file = match self.operation {
            Operation::Download => self.downloads.join(format!("hobble-{}", object.oid)),
            Operation::Upload => object.path.clone(),
        };
        fs::create_dir_all(&self.downloads)?;
        match self.carrier.carry(self.operation, object, &file) {
            Err(_) if std::mem::take(&mut self.may_turn_to_login) => {
                self.carrier = Carrier::with_login(self.operation, &self.url)?;
                self.carry(object)
            }
            carried => carried.map(|()| file),
        }
    }
}

/// As Git LFS finds it. See `docs/api/server-discovery.md` there.
fn address(operation: Operation, remote: &str) -> io::Result<String> {
    let is_upload = operation == Operation::Upload;
    let of_remote = ["lfspushurl", "lfsurl"].map(|name| format!("remote.{remote}.{name}"));
    let keys =
        [("lfs.pushurl", is_upload), ("lfs.url", true), (&of_remote[0], is_upload), (&of_remote[1], true)];
    let shared = format!("{}/.lfsconfig", git(&["rev-parse", "--show-toplevel"]).unwrap_or_default());
    let set = |key: &str| git(&["config", key]).or_else(|| git(&["config", "--file", &shared, key]));
    if let Some(url) = keys.into_iter().filter(|(_, counts)| *counts).find_map(|(key, _)| set(key)) {
        return Ok(url);
    }
    let url = git(&["remote", "get-url", if is_upload { "--push" } else { "--no-push" }, remote]);
    let url = url.as_deref().unwrap_or(remote).trim_end_matches('/');
    Ok(match Remote::parse(url) {
        Some(remote) if remote.scheme == Scheme::Ssh => url.to_owned(),
        Some(_) => format!("{}.git{SERVER_PATH}", url.trim_end_matches(".git")),
        None if url.contains("://") => url.to_owned(),
        None => format!("file://{}", Path::new(url).canonicalize()?.display()),
    })
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

/// A running [`SCRIPT`].
struct Carrier {
    socket: BufReader<UnixStream>,
    end: Option<JoinHandle<io::Result<Reply>>>,
    /// Why it carries nothing.
    refusal: Option<String>,
}

impl Carrier {
    fn with_login(operation: Operation, url: &str) -> io::Result<Self> {
        let request = Request::Lfs { url: url.to_owned(), operation };
        Self::start(move |socket| {
            call_server_on(&request, [socket.as_fd(), io::stderr().as_fd(), io::stderr().as_fd()])
        })
    }

    fn here(operation: Operation, url: &str) -> io::Result<Self> {
        let mut script = Command::new(BASH);
        script
            .args(["--norc", "-c", SCRIPT, "lfs", operation.name(), &format!("lfs.url={url}")])
            .stdout(io::stderr());
        Self::start(move |socket| script.stdin(socket).status().map(|_| Reply::Exit(1)))
    }

    fn start(run: impl FnOnce(OwnedFd) -> io::Result<Reply> + Send + 'static) -> io::Result<Self> {
        let (ours, its) = UnixStream::pair()?;
        let end = thread::Builder::new().spawn(move || run(its.into()))?;
        Ok(Self { socket: BufReader::new(ours), end: Some(end), refusal: None })
    }

    fn carry(
        &mut self,
        operation: Operation,
        Object { oid, size, .. }: &Object,
        file: &Path,
    ) -> io::Result<()> {
        let mut content = (operation == Operation::Upload).then(|| File::open(file)).transpose()?;
        let mut status = String::new();
        // If the other end has gone, no status comes.
        let _ = writeln!(self.socket.get_mut(), "{oid} {size}")
            .and_then(|()| {
                content.iter_mut().try_for_each(|content| io::copy(content, self.socket.get_mut()).map(drop))
            })
            .and_then(|()| self.socket.read_line(&mut status));
        match &*status {
            "ok\n" if content.is_some() => Ok(()),
            "ok\n" => io::copy(&mut (&mut self.socket).take(*size), &mut File::create(file)?).map(drop),
            "" => {
                if let Some(Ok(Ok(Reply::Refused(why)))) = self.end.take().map(JoinHandle::join) {
                    self.refusal = Some(why);
                }
                Err(io::Error::other(
                    self.refusal.as_deref().unwrap_or("the way to the LFS server has closed"),
                ))
            }
            _ => Err(io::Error::other(status.trim_start_matches("failed").trim())),
        }
    }
}

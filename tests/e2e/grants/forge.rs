//! A git host, a package registry and a forge's API, each of which wants the user's login.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use serde_json::json;

use super::{PASSWORD, SEARCH};
use crate::kit::{World, accept_tls, write};

pub(super) const URL: &str = "https://git.example.com/private.git";
/// `user:` and the password.
const BASIC: &str = "dXNlcjpvcGVuLXNlc2FtZQ==";
/// Goes in the place of a user's name.
pub(super) const TOKEN: &str = "open-sesame-2";
const BASIC_TOKEN: &str = "b3Blbi1zZXNhbWUtMjo=";

/// Given a request's method, target and body, it may give a status, and the headers and body that follow.
type Api = dyn Fn(&str, &str, &[u8]) -> Option<(u16, Vec<u8>)> + Send + Sync;

/// The first line and the body of each request that came with the login.
#[derive(Clone, Default)]
pub(crate) struct Forge(Arc<Mutex<Vec<String>>>);

impl Forge {
    /// Serves the repositories in `/home/forge`. `api` sees each request that has the login first.
    pub(crate) fn listen(world: &World, api: Box<Api>) -> Self {
        let forge = Self::default();
        let log = forge.clone();
        let names = ["git.example.com", "npm.example.com", "other.example.com"];
        write("/home/ca.pem", accept_tls(&names, move |stream| log.serve(stream, &api)));
        for name in ["GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"] {
            world.set(name, "/home/ca.pem");
        }
        write("../.git-credentials", format!("https://user:{PASSWORD}@git.example.com\n"));
        forge
    }

    /// The project's `origin` is private, and its default branch has an unusual name.
    pub(super) fn start(world: &World) -> Self {
        let forge = Self::listen(world, Box::new(|_, _, _| None));
        write("search", SEARCH);
        let script = format!(
            "git config --global credential.helper store && git remote add origin {URL} &&
             for name in private public second; do
                 git init -q --bare -b stable /home/forge/$name.git && git push -q /home/forge/$name.git main:stable
             done && git fetch -q && git checkout -qb feature && git commit -qm work --allow-empty"
        );
        world.outside(&script).succeeds();
        forge.0.lock().unwrap().clear();
        forge
    }

    pub(crate) fn logged_in(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    fn serve(&self, stream: impl Read + Write, api: &Api) {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head).unwrap_or(0) == 0 {
                return;
            }
        }
        let header = |name: &str| {
            let mut headers = head.lines().filter_map(|line| line.split_once(": "));
            headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
        };
        let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
        stream.read_exact(&mut body).unwrap();
        let [method, target, ..] = head.split(' ').collect::<Vec<_>>()[..] else { return };
        let is_logged_in =
            [BASIC, BASIC_TOKEN, PASSWORD].iter().any(|login| header("authorization").ends_with(login));
        if is_logged_in {
            self.0.lock().unwrap().push(format!(
                "{method} {}{target} {}",
                header("host"),
                String::from_utf8_lossy(&body)
            ));
        }
        let as_json =
            |value: serde_json::Value| format!("Content-Type: application/json\r\n\r\n{value}").into_bytes();
        let (status, reply) = match target {
            _ if !is_logged_in
                && !target.starts_with("/public.git")
                && header("host") != "other.example.com" =>
            {
                (401, b"WWW-Authenticate: Basic realm=\"forge\"\r\n\r\n".to_vec())
            }
            _ if let Some(answer) = api(method, target, &body) => answer,
            "/hostile" => {
                let dist = json!({"tarball": "https://npm.example.com/hostile.tgz"});
                let version =
                    json!({"name": "hostile", "version": "1.0.0", "hasInstallScript": true, "dist": dist});
                (
                    200,
                    as_json(
                        json!({"name": "hostile", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}),
                    ),
                )
            }
            "/api/graphql" => {
                let repository = json!({
                    "id": "R1", "name": "app", "owner": {"login": "team"}, "viewerPermission": "WRITE",
                    "defaultBranchRef": {"name": "stable"}, "pullRequests": {"nodes": []},
                });
                let created =
                    json!({"pullRequest": {"id": "P1", "url": "https://git.example.com/team/app/pull/1"}});
                (200, as_json(json!({"data": {"repository": repository, "createPullRequest": created}})))
            }
            "/hostile.tgz" => {
                (200, [b"\r\n".to_vec(), fs::read("/home/forge/hostile.tgz").unwrap()].concat())
            }
            _ if target.ends_with("/info/lfs/objects/batch") => (200, as_json(lfs_batch(&body))),
            // Like a forge's storage, this host must never get the login.
            _ if let Some(oid) = target.strip_prefix("/lfs/") => {
                let file = format!("/home/forge/{oid}");
                if method == "PUT" {
                    fs::write(&file, &body).unwrap();
                }
                (200, [b"\r\n".to_vec(), fs::read(file).unwrap()].concat())
            }
            _ if target.contains(".git/") => {
                let (path, query) = target.split_once('?').unwrap_or((target, ""));
                let mut git = Command::new("git");
                git.arg("http-backend").envs([
                    ("GIT_PROJECT_ROOT", "/home/forge"),
                    ("GIT_HTTP_EXPORT_ALL", "1"),
                    ("REMOTE_USER", "user"),
                    ("REQUEST_METHOD", method),
                    ("PATH_INFO", path),
                    ("QUERY_STRING", query),
                    ("CONTENT_TYPE", header("content-type")),
                    ("HTTP_CONTENT_ENCODING", header("content-encoding")),
                    ("GIT_PROTOCOL", if path.starts_with("/old.git") { "" } else { header("git-protocol") }),
                ]);
                let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
                git.stdin.take().unwrap().write_all(&body).unwrap();
                (200, git.wait_with_output().unwrap().stdout)
            }
            _ => (200, as_json(json!({"login": "test-user", "seen": header("authorization")}))),
        };
        let length = reply.len()
            - reply
                .windows(4)
                .position(|four| four == b"\r\n\r\n")
                .filter(|_| reply[0] != b'\r')
                .map_or(2, |at| at + 4);
        let start = format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n");
        let _ = stream
            .get_mut()
            .write_all(&[start.into_bytes(), reply].concat())
            .and_then(|()| stream.get_mut().flush());
    }
}

/// The answer of Git LFS's batch API.
fn lfs_batch(request: &[u8]) -> serde_json::Value {
    let mut batch: serde_json::Value = serde_json::from_slice(request).unwrap();
    let operation = batch["operation"].as_str().unwrap().to_owned();
    for object in batch["objects"].as_array_mut().unwrap() {
        let href = format!("https://other.example.com/lfs/{}", object["oid"].as_str().unwrap());
        object["actions"] = json!({&operation: {"href": href}});
    }
    json!({"objects": batch["objects"]})
}

/// Makes `origin` an alias in the user's ssh settings, for a real sshd that takes the user's key.
pub(crate) fn switch_to_ssh(world: &World) {
    world.add_account();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    write(
        "../.ssh/config",
        format!("Host forge\nHostName 127.0.0.1\nPort {port}\nIdentityFile ~/.ssh/forge\n"),
    );
    let settings = "HostKey /home/forge/key\nAuthorizedKeysFile /home/user/.ssh/forge.pub\nStrictModes no\nAcceptEnv GIT_PROTOCOL\nSetEnv PATH=/home/forge/bin:/usr/bin:/bin\n";
    write("/home/forge/sshd_config", settings);
    let lfs =
        json!({"href": format!("{URL}/info/lfs"), "header": {"Authorization": format!("Basic {BASIC}")}});
    write("/home/forge/bin/git-lfs-authenticate", format!("#!/bin/sh\necho '{lfs}'\n"));
    let script = format!(
        "ssh-keygen -qt ed25519 -N '' -f /home/forge/key && ssh-keygen -qt ed25519 -N '' -f ~/.ssh/forge &&
         echo \"[127.0.0.1]:{port} $(cat /home/forge/key.pub)\" > ~/.ssh/known_hosts && chmod 600 ~/.ssh/config &&
         git remote set-url origin forge:/home/forge/private.git"
    );
    world.outside(&script).succeeds();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut sshd = Command::new("/usr/sbin/sshd");
            sshd.args(["-i", "-q", "-f", "/home/forge/sshd_config"]);
            sshd.stdin(OwnedFd::from(stream.try_clone().unwrap())).stdout(OwnedFd::from(stream));
            thread::spawn(move || sshd.status());
        }
    });
}

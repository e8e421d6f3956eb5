//! Every tool but the shell. A CLI runs its own file tools beside its login, on the path that was judged; a runtime
//! without any has them run in the work sandbox. Neither runs in hobble's process.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use hobble_guard::{Access, Action, Verdict};
use hobble_journal::Origin;
use hobble_mounts::BASH;
use hobble_policy::{Ends, Explain, Outcome};
use hobble_sandbox::{Command, Sandbox};

use crate::call::{CallEnd, Confinement, Judged, Running};
use crate::facts::is_shared;
use crate::folders::ToolCopy;
use crate::shell::memory_file;
use crate::{BrokerError, MAX_REPLY_BYTES, Session};

const NOT_FOUND: i32 = 44;
const READ: &str = r#"[[ -f $1 ]] && exec cat -- "$1"; [[ -e $1 ]] || exit 44; echo "this is a folder, or not a plain file" >&2; exit 1"#;
const WRITE: &str = r#"[[ -e $1 && ! -f $1 ]] && { echo "this is a folder, or not a plain file" >&2; exit 1; }
mkdir -p -- "${1%/*}" && exec cat > "$1""#;
const LIST: &str = r#"cd -- "$1" 2>/dev/null || exit 44
find . \( "${@:2}" \) -prune -o ! -type d -print0 2>/dev/null | head -c 16000000"#;
/// grep's complaints are passed on only if they are about the pattern, which the first grep tries on nothing.
const SEARCH: &str = r#"[[ -e $1 ]] || exit 44; grep -E "$2" </dev/null; (( $? < 2 )) || exit 1
grep -rnsHIE --null -D skip "${@:2}" -- "$1" | head -c 16000000"#;
/// Where both of those stop.
const MAX_FOUND_BYTES: usize = 16_000_000;
pub(crate) const SKIPPED_FOLDERS: [&str; 5] = [".git", ".venv", "__pycache__", "node_modules", "target"];

pub struct Found<T> {
    pub items: Vec<T>,
    /// The list is cut short.
    pub is_cut: bool,
}

/// Any action but a shell command.
pub struct ToolCall<'a> {
    pub origin: Origin,
    pub action: Action<'a>,
    pub cwd: &'a Path,
}

/// A tool's call that may run now, once. If it is dropped before [`Self::finish`], it is recorded as cut short.
pub struct Permit<'s> {
    pub(crate) running: Running<'s>,
    writes: bool,
    /// What a tool reads in the place of a path outside that its sandbox does not show.
    copy: Option<ToolCopy>,
}

impl Session<'_> {
    pub fn admit_tool(&self, ToolCall { origin, action, cwd }: ToolCall) -> Result<Permit<'_>, BrokerError> {
        let judged = Judged::new(self, origin, &action, cwd, Confinement::AsJudged)?;
        let (verdict, is_read) = (judged.verdict(), matches!(action, Action::Read { .. }));
        let outside = verdict.path().map(Path::to_owned).filter(|path| {
            is_read
                && verdict.outcome() == Outcome::Allow
                && (self.is_opened_late(path) || self.may_ask_for(path))
        });
        let obstacle = self.obstacle(verdict);
        if let (Some(obstacle), None) = (obstacle, &outside) {
            return Err(judged.refuse(self, obstacle));
        }
        let running = judged.admit(self)?.begin(self)?;
        let copy = outside.map(|path| running.copy_for_tool(&path)).transpose()?.flatten();
        let permit = Permit { running, writes: matches!(action, Action::Write { .. }), copy };
        match obstacle.filter(|_| permit.copy.is_none()) {
            Some(obstacle) => {
                permit.finish(Err(obstacle)).and(Err(BrokerError::Refused(self.masker().mask(obstacle))))
            }
            None => Ok(permit),
        }
    }

    /// Why a file tool cannot work on the path itself. A grant takes a fresh sandbox, which only a command can have.
    fn obstacle(&self, verdict: &Verdict) -> Option<&'static str> {
        let is_closed = |access: &Access| match access {
            Access::ReadSecret(path) | Access::ChangeSecret(path) => self.is_secret_file(path),
            Access::Protected(path) => self.is_protected(path),
            Access::NotHeld(_) => true,
        };
        if verdict.outcome() == Outcome::Deny {
            return None;
        }
        if verdict.access().iter().any(is_closed)
            || verdict.path().is_some_and(|path| self.is_secret_file(path))
        {
            return Some(
                "This file is closed to file tools. If the task needs it, use a shell command, which the user can allow.",
            );
        }
        let (path, policy) = (verdict.path()?, self.policy());
        if self.cli().is_some() && verdict.writes(path) && self.is_fixture(path) {
            return Some(
                "File tools can only read this file, since it has a secret's name. A shell command can change it.",
            );
        }
        if self.is_outdated_for_cli(path) {
            return Some(
                "A secret file has changed here, which file tools cannot be kept from. Name a narrower path, or use a shell command.",
            );
        }
        if self.may_show_git_login(path) {
            return Some("Git's settings there hold a login, so only a shell command can read them.");
        }
        if !is_shared(&policy, path) && !path.starts_with("/tmp") && !policy.cli_paths.holds(path) {
            return Some(
                "File tools reach only the workspace and /tmp. A shell command can also read installed tools. The user can open a folder with `hobble allow read FOLDER`.",
            );
        }
        self.is_opened_late(path).then_some(
            "This folder was opened after the CLI started, so only a shell command can write in it.",
        )
    }
}

impl Permit<'_> {
    /// With every link resolved. `None` for a tool that touches no file.
    pub fn path(&self) -> Option<&Path> {
        self.copy.as_ref().map(|copy| copy.path.as_path()).or(self.running.call().verdict.path())
    }

    pub fn finish(self, result: Result<(), &str>) -> Result<(), BrokerError> {
        let output = Ends::of(result.err().unwrap_or_default());
        self.running.finish(CallEnd { exit: Some(result.is_err().into()), output, ..CallEnd::default() })
    }

    /// The file's exact bytes: mask them before they go to a model.
    pub fn read_file(&self) -> io::Result<Vec<u8>> {
        self.run_on_file(READ, &[], &[])
    }

    /// The files in and below a folder, relative to it.
    pub fn list_files(&self) -> io::Result<Found<String>> {
        let skipped = SKIPPED_FOLDERS.iter().flat_map(|name| ["-o", "-name", name]).skip(1);
        let listed = self.run_on_file(LIST, &Vec::from_iter(skipped), &[])?;
        let (is_cut, listed) = (listed.len() >= MAX_FOUND_BYTES, String::from_utf8_lossy(&listed));
        let items =
            listed.split('\0').filter_map(|path| path.strip_prefix("./")).map(str::to_owned).collect();
        Ok(Found { items, is_cut })
    }

    /// Each file and `NUMBER:LINE` that fits `pattern`. A sandbox may show a secret file to commands, and
    /// never to this.
    pub fn search_files(&self, pattern: &str) -> io::Result<Found<(PathBuf, String)>> {
        let mut args = vec![format!("--regexp={pattern}")];
        args.extend(SKIPPED_FOLDERS.map(|name| format!("--exclude-dir={name}")));
        let found = self.run_on_file(SEARCH, &Vec::from_iter(args.iter().map(String::as_str)), &[])?;
        let (is_cut, found) = (found.len() >= MAX_FOUND_BYTES, String::from_utf8_lossy(&found));
        let (mut rest, mut items) = (&*found, Vec::new());
        while let Some((path, after)) = rest.split_once('\0')
            && let Some((line, after)) = after.split_once('\n')
        {
            if !self.running.session().is_secret_file(path.as_ref()) {
                items.push((path.into(), line.to_owned()));
            }
            rest = after;
        }
        Ok(Found { items, is_cut })
    }

    pub fn write_file(&self, content: &[u8]) -> io::Result<()> {
        if !self.writes {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        self.run_on_file(WRITE, &[], content).map(drop)
    }

    fn run_on_file(&self, script: &str, more: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        let path = self.path().and_then(Path::to_str).ok_or(io::ErrorKind::InvalidFilename)?;
        let work = self.running.session().work_sandbox().map_err(|error| error.to_io())?;
        self.running.run_script(&work.sandbox, script, &[&[path], more].concat(), input)
    }
}

impl Running<'_> {
    /// Runs a script of hobble's own, and gives what it prints.
    pub(crate) fn run_script(
        &self,
        sandbox: &Sandbox,
        script: &str,
        words: &[&str],
        input: &[u8],
    ) -> io::Result<Vec<u8>> {
        let args = ["--norc", "-c", script, "bash"].iter().chain(words).map(ToString::to_string).collect();
        let env = BTreeMap::from([("PATH".to_owned(), "/usr/bin:/bin".to_owned())]);
        let (input, (output, theirs)) = (memory_file(input)?, io::pipe()?);
        let command = Command { program: BASH.to_owned(), args, cwd: "/".into(), env };
        let process = self.spawn(sandbox, command, &[input.as_fd(), theirs.as_fd(), theirs.as_fd()])?;
        drop(theirs);
        let mut said = Vec::new();
        if (&output).take(MAX_REPLY_BYTES as u64 + 1).read_to_end(&mut said)? > MAX_REPLY_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        match process.wait()?.code {
            0 => Ok(said),
            NOT_FOUND => Err(io::Error::new(io::ErrorKind::NotFound, "no such file or folder")),
            _ => Err(io::Error::other(String::from_utf8_lossy(&said).trim_end().to_owned())),
        }
    }
}

//! File tools. A CLI runs its own beside its login, on the path that was judged; a runtime without any
//! has them run in the work sandbox. Neither runs in hobble's process.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use hobble_guard::{Access, Action};
use hobble_journal::{Event, Origin};
use hobble_policy::{Masked, Outcome};
use hobble_sandbox::Command;

use crate::facts::KnownSecrets;
use crate::shell::{BASH, memory_file};
use crate::steps::Begun;
use crate::{BrokerError, Capture, Session};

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
const SKIPPED_FOLDERS: [&str; 5] = [".git", ".venv", "__pycache__", "node_modules", "target"];

pub struct Found<T> {
    pub items: Vec<T>,
    /// There are more.
    pub is_cut: bool,
}

/// Any action but a shell command.
pub struct FileCall<'a> {
    pub origin: Origin,
    pub action: Action<'a>,
    pub cwd: &'a Path,
}

/// Leave to use one path, once. Hand it back to [`Session::finish_file`].
pub struct FilePermit {
    pub(crate) begun: Begun,
    writes: bool,
}

impl FilePermit {
    /// With every link resolved. `None` for a tool that touches no file.
    pub fn path(&self) -> Option<&Path> {
        self.begun.verdict().path()
    }
}

impl Session<'_> {
    /// Steps 1 to 3.
    pub fn admit_file(&self, FileCall { origin, action, cwd }: FileCall) -> Result<FilePermit, BrokerError> {
        let judged = self.judge(origin, &action, cwd)?;
        let verdict = &judged.verdict;
        let is_closed = |access: &Access| match access {
            Access::ReadSecret(path) | Access::ChangeSecret(path) => self.is_secret_file(path),
            Access::Trigger(path) => self.site.triggers.is_protected(path),
        };
        let is_visible =
            |path: &Path| self.with_files(&self.policy, |files| files.is_visible_to_file_tools(path));
        // A grant takes a fresh sandbox, which only a command can have. So there is nothing to ask.
        let obstacle = match verdict.outcome() {
            Outcome::Deny => None,
            _ if verdict.access().iter().any(is_closed)
                || verdict.path().is_some_and(|path| self.is_secret_file(path)) =>
            {
                Some(
                    "This file is closed to file tools. If the task needs it, use a shell command, which the user can allow.",
                )
            }
            _ if verdict.path().is_some_and(|path| !is_visible(path)) => Some(
                "File tools reach only the workspace and /tmp. A shell command can also read installed tools.",
            ),
            _ => None,
        };
        match obstacle {
            Some(reason) => Err(self.refuse(judged.call, reason)),
            None => Ok(FilePermit {
                begun: self.begin(self.admit(judged)?)?,
                writes: matches!(action, Action::Write { .. }),
            }),
        }
    }

    /// Step 6.
    pub fn finish_file(&self, permit: FilePermit, result: Result<(), &str>) -> Result<(), BrokerError> {
        self.save_after(&permit.begun)?;
        self.broker.record(Event::CallFinished {
            call: permit.begun.call(),
            exit: Some(result.is_err().into()),
            hosts: Vec::new(),
            refused_hosts: Vec::new(),
            output: result.map_or_else(|error| self.masker().mask(error), |()| Masked::default()),
        })
    }

    /// The file's exact bytes: mask them before they go to a model.
    pub fn read_file(&self, permit: &FilePermit) -> io::Result<Vec<u8>> {
        self.run_on_file(permit, READ, &[], &[])
    }

    /// The files in and below a folder, relative to it.
    pub fn list_files(&self, permit: &FilePermit) -> io::Result<Found<String>> {
        let skipped = SKIPPED_FOLDERS.iter().flat_map(|name| ["-o", "-name", name]).skip(1);
        let listed = self.run_on_file(permit, LIST, &Vec::from_iter(skipped), &[])?;
        let (is_cut, listed) = (listed.len() >= MAX_FOUND_BYTES, String::from_utf8_lossy(&listed));
        let items =
            listed.split('\0').filter_map(|path| path.strip_prefix("./")).map(str::to_owned).collect();
        Ok(Found { items, is_cut })
    }

    /// Each file and `NUMBER:LINE` that fits `pattern`. A sandbox may show a secret file to commands, and
    /// never to this.
    pub fn search_files(&self, permit: &FilePermit, pattern: &str) -> io::Result<Found<(PathBuf, String)>> {
        let mut args = vec![format!("--regexp={pattern}")];
        args.extend(SKIPPED_FOLDERS.map(|name| format!("--exclude-dir={name}")));
        let found =
            self.run_on_file(permit, SEARCH, &Vec::from_iter(args.iter().map(String::as_str)), &[])?;
        let (is_cut, found) = (found.len() >= MAX_FOUND_BYTES, String::from_utf8_lossy(&found));
        let (mut rest, mut items) = (&*found, Vec::new());
        while let Some((path, after)) = rest.split_once('\0')
            && let Some((line, after)) = after.split_once('\n')
        {
            if !self.is_secret_file(path.as_ref()) {
                items.push((path.into(), line.to_owned()));
            }
            rest = after;
        }
        Ok(Found { items, is_cut })
    }

    pub fn write_file(&self, permit: &FilePermit, content: &[u8]) -> io::Result<()> {
        if !permit.writes {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        self.run_on_file(permit, WRITE, &[], content).map(drop)
    }

    fn run_on_file(
        &self,
        permit: &FilePermit,
        script: &str,
        more: &[&str],
        input: &[u8],
    ) -> io::Result<Vec<u8>> {
        let path = permit.path().and_then(Path::to_str).ok_or(io::ErrorKind::InvalidFilename)?;
        let args =
            ["--norc", "-c", script, "bash", path].iter().chain(more).map(ToString::to_string).collect();
        let env = BTreeMap::from([("PATH".to_owned(), "/usr/bin:/bin".to_owned())]);
        let (input, (mut output, theirs)) = (memory_file(input)?, io::pipe()?);
        let command = Command { program: BASH.to_owned(), args, cwd: "/".into(), env };
        let process = self.work.sandbox().spawn(command, &[input.as_fd(), theirs.as_fd(), theirs.as_fd()])?;
        drop(theirs);
        let mut capture = Capture::new(Vec::new());
        io::copy(&mut output.by_ref().take(crate::MAX_REPLY_BYTES as u64 + 1), &mut capture)?;
        if capture.overflowed() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        match process.wait()?.code {
            0 => Ok(capture.kept),
            NOT_FOUND => Err(io::Error::new(io::ErrorKind::NotFound, "no such file or folder")),
            _ => Err(io::Error::other(String::from_utf8_lossy(&capture.kept).trim_end().to_owned())),
        }
    }
}

//! The git that hobble itself runs. A repository that an agent could write can make git start programs, so
//! it runs in a sandbox that shows what a command would see there, with no host and no secret file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hobble_guard::Access;
use hobble_mounts::{GIT_CONFIG, GIT_DEFAULTS, GitSettings, Role};
use hobble_policy::{Hinted, paths, printable};
use hobble_sandbox::{Command, Sandbox};
use hobble_workspace::Workspace;

use crate::sandboxes::{Granted, Sandboxes};
use crate::{Broker, BrokerError, Scope, Scratch, Stop};

const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const MAX_COMPLAINT_BYTES: u64 = 2000;
const FILTER_HINT: &str =
    "git's filters run in a sandbox; `hobble allow read FOLDER` shows it a program that one needs";
/// These outrank the repository's settings. The timeouts are for tasks that write refs at the same moment.
const SETTINGS: [&str; 12] = [
    "core.fsmonitor=false",
    "core.fsyncMethod=batch",
    "core.hooksPath=/dev/null",
    "core.packedRefsTimeout=10000",
    "core.safecrlf=false",
    "gc.auto=0",
    "lfs.skipDownloadErrors=true",
    "maintenance.auto=false",
    "merge.autoStash=false",
    "reftable.lockTimeout=10000",
    "rerere.enabled=false",
    "submodule.recurse=false",
];
const VARIABLES: [(&str, &str); 9] = [
    ("GIT_CONFIG_GLOBAL", GIT_CONFIG),
    ("GIT_CONFIG_SYSTEM", GIT_DEFAULTS),
    ("GIT_LITERAL_PATHSPECS", "1"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("LC_ALL", "C"),
    ("TMPDIR", "/tmp"),
];

/// Its clock is its own, so that the work of a node that was stopped is still collected.
pub struct OwnGit {
    sandbox: Sandbox,
    root: PathBuf,
    variables: BTreeMap<String, String>,
    hidden: Vec<PathBuf>,
    stop: Stop,
    /// Declared last, so that it is removed after the sandbox has ended.
    scratch: Scratch,
}

impl Broker<'_> {
    pub fn git(&self, workspace: &Workspace) -> Result<OwnGit, BrokerError> {
        self.start_git(workspace, &[])
    }

    /// This one can also write the tracked files that other tools act on unasked, such as `.envrc`.
    pub fn git_for_checkout(&self, workspace: &Workspace) -> Result<OwnGit, BrokerError> {
        let open = self.open(workspace)?;
        open.review_protected();
        let protected = open.protected().outside_git();
        self.start_git(workspace, &Vec::from_iter(protected.into_iter().map(Access::Protected)))
    }

    pub fn is_protected(&self, workspace: &Workspace, relative: &Path) -> Result<bool, BrokerError> {
        let open = self.open(workspace)?;
        Ok(open.protected().is_protected(&open.placement().at().join(relative))
            || paths::is_protected(relative))
    }

    fn start_git(&self, workspace: &Workspace, files: &[Access]) -> Result<OwnGit, BrokerError> {
        let sandboxes = Sandboxes::new(self, Scope::new(None, workspace), &Stop::default())?;
        // The level limits the agent, and not what hobble does with its work.
        let (sandbox, hidden) =
            sandboxes.start(Role::OwnGit { files }, &Granted { read_only: false, ..sandboxes.granted() })?;
        let Sandboxes { open, stop, scratch, .. } = sandboxes;
        let home = self.machine().places.home.to_string_lossy();
        let variables = VARIABLES.into_iter().chain([("HOME", &*home), ("PATH", &open.git().search_path)]);
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Ok(OwnGit { sandbox, variables, root: open.placement().at().to_owned(), hidden, stop, scratch })
    }
}

impl OwnGit {
    pub fn call(&self, args: &[&str]) -> GitCall<'_> {
        let settings = SETTINGS.iter().flat_map(|setting| ["-c", *setting]);
        let name = args.iter().find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or(&"");
        self.program(format!("git {name}"), ["git"].into_iter().chain(settings).chain(args.iter().copied()))
    }

    /// A script of hobble's own for `sh`, which ends at the first command that fails.
    pub fn script(&self, name: &str, script: &str, arguments: &[&str]) -> GitCall<'_> {
        self.program(
            name.to_owned(),
            ["sh", "-ec", script, "sh"].into_iter().chain(arguments.iter().copied()),
        )
    }

    /// One of git's own files, such as `info/exclude`. A missing one is empty.
    pub fn read(&self, name: &str) -> Result<Vec<u8>, BrokerError> {
        self.read_within("".as_ref(), name)
    }

    /// The same for the repository `at` that path.
    pub fn read_within(&self, at: &Path, name: &str) -> Result<Vec<u8>, BrokerError> {
        let path = self.call(&["rev-parse", "--git-path", name]).within(at).line()?;
        self.program("cat".into(), ["cat", "--", &path]).within(at).output()?.bytes()
    }

    pub fn settings(&self, at: &Path) -> Result<GitSettings, BrokerError> {
        Ok(GitSettings::parse(&self.call(&GitSettings::LIST).within(at).line()?, |_| false))
    }

    /// What `commit-tree` needs in order to sign as `git commit` would.
    pub fn signing_option(&self, at: &Path) -> Result<&'static str, BrokerError> {
        let signs = self.call(&["config", "--type=bool", "commit.gpgSign"]).within(at).answer()?;
        Ok(if signs.is_some_and(|signs| signs == "true") { "--gpg-sign" } else { "--no-gpg-sign" })
    }

    /// The files in which Git LFS keeps content, for the repository `at` that path.
    pub fn lfs_objects(&self, at: &Path) -> Result<Vec<PathBuf>, BrokerError> {
        let script = r#"store=$(git rev-parse --git-common-dir)/lfs/objects; [ ! -d "$store" ] || find "$store" -type f -print0"#;
        self.program("find".into(), ["sh", "-ec", script]).within(at).paths()
    }

    /// A file's content, to be piped to another call.
    pub fn open(&self, at: &Path, file: &Path) -> Result<GitOutput, BrokerError> {
        self.program("cat".into(), ["cat", "--", &file.to_string_lossy()]).within(at).output()?.checked()
    }

    /// A copy of the index of the repository `at` that path, for [`GitCall::with_index`].
    pub fn copy_index(&self, at: &Path) -> Result<String, BrokerError> {
        let script = r#"own=$(git rev-parse --git-path index); copy=$(mktemp -d)/index
            [ ! -f "$own" ] || cp -p "$own" "$copy"; echo "$copy""#;
        self.program("cp".into(), ["sh", "-ec", script]).within(at).line()
    }

    /// The relative paths that git sees as empty, since they are secret.
    pub fn hidden(&self) -> impl Iterator<Item = &Path> {
        self.hidden.iter().filter_map(|path| path.strip_prefix(&self.root).ok())
    }

    pub fn hides(&self, relative: &Path) -> bool {
        self.hidden().any(|hidden| relative.starts_with(hidden))
    }

    fn program<'a>(&self, name: String, words: impl IntoIterator<Item = &'a str>) -> GitCall<'_> {
        let env = self.variables.clone();
        let args = words.into_iter().map(str::to_owned).collect();
        let command = Command { program: "/usr/bin/env".to_owned(), args, cwd: self.root.clone(), env };
        GitCall { git: self, name, command, input: Input::Bytes(Vec::new()) }
    }
}

#[must_use]
pub struct GitCall<'a> {
    git: &'a OwnGit,
    name: String,
    command: Command,
    input: Input,
}

enum Input {
    Bytes(Vec<u8>),
    File(File),
}

impl GitCall<'_> {
    pub fn within(mut self, relative: &Path) -> Self {
        self.command.cwd.push(relative);
        self
    }

    pub fn with_index(mut self, index: &str) -> Self {
        self.command.env.insert("GIT_INDEX_FILE".to_owned(), index.to_owned());
        self
    }

    /// Git before 2.40 goes by the checkout's own.
    pub fn with_attributes_of(mut self, commit: &str) -> Self {
        self.command.env.insert("GIT_ATTR_SOURCE".to_owned(), commit.to_owned());
        self
    }

    pub fn input(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { input: Input::Bytes(bytes.into()), ..self }
    }

    pub fn piped_from(self, output: GitOutput) -> Self {
        Self { input: Input::File(output.stdout), ..self }
    }

    /// Whatever its exit code.
    pub fn output(self) -> Result<GitOutput, BrokerError> {
        let OwnGit { sandbox, stop, scratch, .. } = self.git;
        let file = || tempfile::tempfile_in(scratch.path());
        let mut stdin = match self.input {
            Input::File(file) => file,
            Input::Bytes(bytes) => file().and_then(|mut file| file.write_all(&bytes).map(|()| file))?,
        };
        stdin.rewind()?;
        let (mut stdout, mut stderr) = (file()?, file()?);
        let fds = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
        let ended = stop.within(TIME_LIMIT, || sandbox.spawn(self.command, &fds)?.wait());
        let exit = ended.map_err(|error| stop.reason().map_or(error.into(), BrokerError::Stopped))?.code;
        stdout.rewind().and_then(|()| stderr.rewind())?;
        let mut complaint = Vec::new();
        stderr.take(MAX_COMPLAINT_BYTES).read_to_end(&mut complaint)?;
        let complaint = String::from_utf8_lossy(&complaint).trim().to_owned();
        Ok(GitOutput { exit, complaint, name: self.name, stdout })
    }

    pub fn run(self) -> Result<(), BrokerError> {
        self.output()?.checked().map(drop)
    }

    pub fn line(self) -> Result<String, BrokerError> {
        self.output()?.checked()?.text()
    }

    /// For a question, where exit code 1 means no.
    pub fn answer(self) -> Result<Option<String>, BrokerError> {
        let output = self.output()?;
        if output.exit == 1 { Ok(None) } else { output.checked()?.text().map(Some) }
    }

    pub fn paths(self) -> Result<Vec<PathBuf>, BrokerError> {
        self.output()?.checked()?.paths()
    }
}

pub struct GitOutput {
    pub exit: i32,
    pub complaint: String,
    name: String,
    stdout: File,
}

impl GitOutput {
    pub fn checked(self) -> Result<Self, BrokerError> {
        if self.exit == 0 {
            return Ok(self);
        }
        let complaint = printable(&self.complaint);
        let message = format!("`{}` exited with {}: {complaint}", self.name, self.exit);
        let hint = complaint.contains("filter").then(|| FILTER_HINT.to_owned());
        Err(Hinted { message, hint }.into())
    }

    pub fn text(self) -> Result<String, BrokerError> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end().to_owned())
    }

    /// What `-z` makes git print.
    pub fn paths(self) -> Result<Vec<PathBuf>, BrokerError> {
        let bytes = self.bytes()?;
        let names = bytes.split(|&byte| byte == 0).filter(|name| !name.is_empty());
        Ok(names.map(|name| OsString::from_vec(name.to_vec()).into()).collect())
    }

    pub fn bytes(self) -> Result<Vec<u8>, BrokerError> {
        let mut bytes = Vec::new();
        if self.stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)? as u64 == MAX_OUTPUT_BYTES {
            return Err(BrokerError::Other("git printed more than the limit of 256 MiB".into()));
        }
        Ok(bytes)
    }
}

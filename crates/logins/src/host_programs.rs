//! The user's own programs, which keep their logins: git's credential helpers, `ssh`, `gh`, a CLI's key helper and the
//! clipboard's readers. They are started at `/` and found outside all that a command can write, so nothing in a
//! project configures them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use hobble_mounts::{GitSettings, Host, outside_workspace};
use hobble_policy::os::nameless_file;

const WITHOUT_FETCHING: [(&str, &str); 3] =
    [("GIT_ALLOW_PROTOCOL", ""), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_NO_REPLACE_OBJECTS", "1")];
const WORD_ENDS: &str = " \t\n;:=,&|<>()`'\"";
const MAX_READ_BYTES: u64 = 64 << 20;
const TIME_TO_READ: Duration = Duration::from_secs(10);

/// What those programs need in order to find a keyring, an agent, a token or the desktop.
const PASSED_ON: &[&str] = &[
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "GH_CONFIG_DIR",
    "GH_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GITLAB_TOKEN",
    "GIT_ASKPASS",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_CONFIG_SYSTEM",
    "GNUPGHOME",
    "HOME",
    "HTTPS_PROXY",
    "KRB5CCNAME",
    "LANG",
    "LOGNAME",
    "NO_PROXY",
    "PASSWORD_STORE_DIR",
    "SSH_AUTH_SOCK",
    "USER",
    "VSCODE_GIT_ASKPASS_EXTRA_ARGS",
    "VSCODE_GIT_ASKPASS_MAIN",
    "VSCODE_GIT_ASKPASS_NODE",
    "VSCODE_GIT_IPC_HANDLE",
    "WAYLAND_DISPLAY",
    "WSL_INTEROP",
    "XAUTHORITY",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "https_proxy",
    "no_proxy",
];

pub struct HostPrograms<'a> {
    pub(crate) host: Host<'a>,
    pub(crate) writable: Vec<PathBuf>,
}

impl<'a> HostPrograms<'a> {
    /// `writable` are the folders that commands can write.
    pub fn new(host: Host<'a>, writable: Vec<PathBuf>) -> Self {
        Self { host, writable }
    }

    /// Where a path leads, if no command could change that.
    pub(crate) fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let is_out_of_reach = self.writable.iter().all(|root| outside_workspace(path, Some(root)).is_some());
        path.canonicalize().ok().filter(|_| is_out_of_reach)
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.host.environment.search_path().filter_map(|folder| self.resolve(&folder))
    }

    /// The user's PATH, less the folders that a command could put a program in.
    pub fn search_path(&self) -> OsString {
        std::env::join_paths(self.folders().chain(["/usr/bin".into()])).unwrap_or_else(|_| "/usr/bin".into())
    }

    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let is_program =
            |path: PathBuf| path.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0);
        self.folders().map(|folder| folder.join(name)).find(|path| self.resolve(path).is_some_and(is_program))
    }

    pub(crate) fn launcher(&self) -> Launcher {
        Launcher { variables: self.host.environment.select(PASSED_ON), search_path: self.search_path() }
    }

    pub(crate) fn command(&self, program: &Path) -> Command {
        self.launcher().command(program)
    }

    /// Whether a command could change what is at this path, or where it leads.
    pub fn is_within_reach(&self, path: &Path) -> bool {
        let mut steps = path.ancestors().filter_map(|step| step.canonicalize().ok());
        steps.any(|real| self.writable.iter().any(|root| real.starts_with(root)))
    }

    /// A line of shell from the user's own settings, with those of `variables` that name nothing which a command
    /// could change. The error is such a path in the line.
    pub fn shell(&self, line: &str, variables: BTreeMap<String, String>) -> Result<Command, PathBuf> {
        let is_reached = |path: &PathBuf| self.is_within_reach(path);
        let safe = variables.into_iter().filter(|(_, value)| !self.paths_in(value).iter().any(is_reached));
        let variables = BTreeMap::from_iter(safe);
        // Longer names first, so that `$A` is not found in `$AB`.
        let expanded = variables.iter().rev().fold(line.to_owned(), |line, (name, value)| {
            line.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
        });
        let mut paths = [self.paths_in(line), self.paths_in(&expanded)].concat();
        for name in line.split(|c| WORD_ENDS.contains(c)).filter(|word| !word.contains('/')) {
            paths.extend(self.folders().map(|folder| folder.join(name)));
        }
        if let Some(path) = paths.into_iter().find(is_reached) {
            return Err(path);
        }
        let launcher = Launcher { variables, search_path: self.search_path() };
        let mut command = launcher.command("/bin/sh".as_ref());
        command.args(["-c", line]);
        Ok(command)
    }

    /// The absolute paths that a line of shell or a variable may mean.
    fn paths_in(&self, text: &str) -> Vec<PathBuf> {
        let home = self.host.places.home.to_string_lossy();
        let text = text.replace("${HOME}", &home).replace("$HOME", &home);
        let words = shlex::split(&text).into_iter().flatten().chain([text.clone()]);
        let mut paths = Vec::new();
        for word in words {
            for separators in [";:=", WORD_ENDS] {
                let parts = word.split(|c| separators.contains(c));
                paths.extend(parts.map(|part| self.host.places.with_home(part.as_ref())));
            }
        }
        paths.retain(|path| path.is_absolute());
        paths
    }

    /// As the user's git has them in the repository whose `.git` this is. There are none where git is not
    /// installed.
    pub fn git_settings(&self, git_folder: &Path) -> io::Result<GitSettings> {
        let Some(git) = self.find("git") else { return Ok(GitSettings::default()) };
        let mut command = self.command(&git);
        // Git would wait for ever on a pipe.
        if git_folder.is_file() || git_folder.join("HEAD").is_file() {
            command.env("GIT_DIR", git_folder);
        }
        let mut output = command.args(GitSettings::LIST).stdin(Stdio::null()).output()?;
        // A repository that git cannot read has no settings, and the user still has theirs.
        if !output.status.success() {
            output = command.env_remove("GIT_DIR").output()?;
        }
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(io::Error::other(format!("git cannot read your settings: {}", complaint.trim_end())));
        }
        let is_private = |file: &Path| {
            file.canonicalize()
                .is_ok_and(|real| self.host.private.iter().any(|private| real.starts_with(private)))
        };
        let mut settings = GitSettings::parse(&String::from_utf8_lossy(&output.stdout), is_private);
        settings.read_conditional(|including, path| {
            let file = including.with_file_name("").join(self.host.places.with_home(path.as_ref()));
            let file = Some(file).filter(|file| file.is_file())?;
            let listing = self.output(
                &git,
                &[&GitSettings::LIST[..], &["--includes", "--file", file.to_str()?]].concat(),
                "",
            )?;
            Some(GitSettings::parse(&listing, is_private))
        });
        Ok(settings)
    }

    /// The one that is checked out.
    pub fn branch(&self, git_folder: &Path) -> Option<String> {
        let head = self.read_repository(git_folder, &["symbolic-ref", "HEAD"], Vec::new())?;
        Some(String::from_utf8(head).ok()?.trim_end().strip_prefix("refs/heads/")?.to_owned())
    }

    /// The id of HEAD's commit.
    pub fn head_commit(&self, git_folder: &Path) -> Option<String> {
        let line = self.read_repository(git_folder, &["cat-file", "--batch-check"], b"HEAD\n".into())?;
        Some(str::from_utf8(&line).ok()?.split_once(" commit ")?.0.to_owned())
    }

    /// What HEAD holds at each of these paths from the checkout's top.
    pub fn committed(&self, git_folder: &Path, paths: &[&Path]) -> Vec<Option<Vec<u8>>> {
        let names =
            paths.iter().map(|path| format!("HEAD:{}\n", path.display().to_string().replace('\n', "\0")));
        let listing =
            self.read_repository(git_folder, &["cat-file", "--batch"], String::from_iter(names).into());
        let mut rest = listing.as_deref().unwrap_or_default();
        let mut next = || {
            let header = rest.split_off(..=rest.iter().position(|byte| *byte == b'\n')?)?;
            let size: usize = str::from_utf8(header).ok()?.trim_end().rsplit(' ').next()?.parse().ok()?;
            Some(rest.split_off(..=size)?.split_last()?.1.to_vec())
        };
        paths.iter().map(|_| next()).collect()
    }

    /// For the two subcommands above, which no setting can make start a program. A command may have left a pipe or
    /// a huge object in the repository, so time and size are limited.
    fn read_repository(&self, git_folder: &Path, arguments: &[&str], input: Vec<u8>) -> Option<Vec<u8>> {
        let (mut command, mut question) = (self.command(&self.find("git")?), nameless_file().ok()?);
        question.write_all(&input).and_then(|()| question.rewind()).ok()?;
        command.args(arguments).env("GIT_DIR", git_folder).envs(WITHOUT_FETCHING);
        limited_output(command.stdin(question))
    }

    /// What a program prints within the limits on time and size, whether or not it succeeds.
    pub fn limited_output(&self, program: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
        limited_output(self.command(program).args(arguments).stdin(Stdio::null()))
    }

    /// What a program prints, if it succeeds.
    pub(crate) fn output(&self, program: &Path, arguments: &[&str], input: &str) -> Option<String> {
        output(self.command(program).args(arguments), input)
    }
}

fn limited_output(command: &mut Command) -> Option<Vec<u8>> {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let (output, (sender, answer)) = (child.stdout.take()?, mpsc::channel());
    let reader = thread::Builder::new().spawn(move || {
        let mut bytes = Vec::new();
        sender.send(output.take(MAX_READ_BYTES).read_to_end(&mut bytes).map(|_| bytes))
    });
    let answer = reader.ok().and_then(|_| answer.recv_timeout(TIME_TO_READ).ok()?.ok());
    let _ = child.kill().and_then(|()| child.wait());
    answer
}

pub(crate) fn output(command: &mut Command, input: &str) -> Option<String> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let _ = child.stdin.take()?.write_all(input.as_bytes());
    let output = child.wait_with_output().ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok()
}

/// Starts the user's programs with what they need of the user's variables.
pub(crate) struct Launcher {
    variables: BTreeMap<String, String>,
    search_path: OsString,
}

impl Launcher {
    /// With no terminal, and in a process group of its own.
    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables).env("PATH", &self.search_path);
        command.env("GIT_TERMINAL_PROMPT", "0").current_dir("/");
        hobble_sandbox::detach(&mut command);
        hobble_sandbox::open_files::restore_limit(&mut command);
        command
    }
}

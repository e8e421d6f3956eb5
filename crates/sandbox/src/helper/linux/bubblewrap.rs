//! The plan as arguments for the system's bubblewrap. What runs inside it has no capability and needs none.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::{FdFlags, fcntl_setfd};

use super::root::{open_on_host, to_hide_in_proc};
use super::wrapper::{INSIDE, hand_over};
use super::{HELPER_NAME, Step, namespaces};
use crate::plan::on_host;
use crate::protocol::{Setup, SetupError};
use crate::refusal::SetupPhase;
use crate::{Backend, Content, Mount};

/// Where bubblewrap is looked for. Never on PATH, which a project can add to.
const PROGRAMS: [&str; 3] = ["/usr/bin/bwrap", "/usr/local/bin/bwrap", "/run/current-system/sw/bin/bwrap"];
const CONFINEMENT: &[&str] = &[
    "--unshare-all",
    "--unshare-user",
    "--die-with-parent",
    "--as-pid-1",
    "--cap-drop",
    "ALL",
    "--chdir",
    "/",
];

pub(super) fn run(control: &UnixStream, setup: &Setup) -> Result<(), SetupError> {
    let program =
        PROGRAMS.into_iter().find(|program| Path::new(program).exists()).ok_or(SetupError::Missing {
            cause: "bubblewrap is not installed".into(),
            fix: "install your system's `bubblewrap` package".into(),
        })?;
    fs::write(setup.stage.join("empty"), "").step("making an empty file")?;
    let socket =
        setup.socket.as_ref().map(|_| listen(&setup.stage)).transpose().step("opening the socket")?;
    let attempt = |overlays: bool| {
        let Arguments { command, passed: _passed, .. } = Arguments::new(program, setup, overlays)?;
        hand_over(command, control, setup, &Vec::from_iter(socket.iter().map(AsFd::as_fd))).step(program)
    };
    // Overlays need bubblewrap 0.11 and a file system that can lie under one. Read-only is the tighter stand-in.
    let has_overlays =
        setup.mounts.iter().any(|mount| matches!(mount.content, Content::Overlay(_) | Content::Cache(_)));
    if has_overlays && attempt(true)?.is_none() {
        return Ok(());
    }
    let Some(complaint) = attempt(false)? else { return Ok(()) };
    let starts = |more: &[&str]| {
        let mut bare = Command::new(program);
        bare.args(CONFINEMENT).args(["--ro-bind", "/", "/"]).args(more).args([program, "--version"]);
        bare.output().is_ok_and(|output| output.status.success())
    };
    Err(if !starts(&[]) {
        SetupError::Refused(SetupPhase::Creating, complaint)
    } else if !starts(&["--proc", "/proc"]) {
        SetupError::Refused(SetupPhase::MountingProc, complaint)
    } else {
        SetupError::Step(complaint)
    })
}

/// Runs as PID 1. `socket` holds the listener of the plan's socket, if it has one.
pub(crate) fn confine(setup: &Setup, socket: Vec<OwnedFd>) -> Result<Vec<OwnedFd>, SetupError> {
    let listeners = [namespaces::listen()?].into_iter().chain(socket).collect();
    namespaces::restrict_and_prove(setup, Backend::Bubblewrap)?;
    Ok(listeners)
}

/// Binds the plan's socket through a descriptor, since the folder's own path may be too long for a socket.
fn listen(stage: &Path) -> io::Result<UnixListener> {
    let folder = File::open(stage)?;
    UnixListener::bind(format!("/proc/self/fd/{}/socket", folder.as_raw_fd()))
}

struct Arguments<'a> {
    command: Command,
    /// The open files that the arguments name by number.
    passed: Vec<File>,
    setup: &'a Setup,
    overlays: bool,
}

impl<'a> Arguments<'a> {
    fn new(program: &str, setup: &'a Setup, overlays: bool) -> Result<Self, SetupError> {
        let mut this = Self { command: Command::new(program), passed: Vec::new(), setup, overlays };
        this.command.args(CONFINEMENT).args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm"]);
        for path in to_hide_in_proc().step("listing /proc")? {
            this.hide_file(&path);
        }
        if rustix::process::getuid().is_root() {
            this.command.args(["--remount-ro", "/proc"]);
        }
        for mount in &setup.mounts {
            this.add(mount).step(format_args!("mounting {}", mount.at.display()))?;
        }
        for mount in setup.mounts.iter().filter(|mount| matches!(mount.content, Content::Frame)) {
            this.push(&[&"--remount-ro", &mount.at]);
        }
        if let Some(at) = &setup.socket {
            this.push(&[&"--ro-bind", &setup.stage.join("socket"), at]);
        }
        let helper = Path::new("/run/hobble").join(HELPER_NAME);
        File::open("/proc/self/exe")
            .and_then(|own| this.pass("--ro-bind-fd", own, &helper))
            .step("passing hobble")?;
        this.push(&[&"--remount-ro", &"/dev", &"--remount-ro", &"/", &"--", &helper, &INSIDE]);
        Ok(this)
    }

    fn add(&mut self, Mount { at, content }: &Mount) -> io::Result<()> {
        match content {
            Content::Overlay(source) if self.overlays => {
                self.push(&[&"--overlay-src", source, &"--tmp-overlay", at])
            }
            Content::Cache(cache) if self.overlays => {
                let layers = &self.setup.layers;
                cache.lower(layers).iter().rev().for_each(|folder| self.push(&[&"--overlay-src", folder]));
                match cache.lasts {
                    true => self.push(&[&"--overlay", &cache.upper(layers), &cache.work(layers), at]),
                    false => self.push(&[&"--tmp-overlay", at]),
                }
            }
            Content::Cache(cache) => self.add(&Mount::new(at, cache.without_overlay()))?,
            Content::Host { source, writable: true, .. } => {
                self.pass("--bind-fd", open_on_host(source)?.into(), at)?
            }
            Content::Host { source, .. } | Content::Overlay(source) => {
                self.pass("--ro-bind-fd", open_on_host(source)?.into(), at)?
            }
            Content::Memory(_) | Content::Frame => self.push(&[&"--perms", &"0700", &"--tmpfs", at]),
            Content::File(text) => {
                let path = self.setup.stage.join(self.passed.len().to_string());
                fs::write(&path, text)?;
                self.push(&[&"--perms", &"0644"]);
                self.pass("--file", File::open(path)?, at)?;
            }
            Content::Link(target) => self.push(&[&"--symlink", target, at]),
            Content::Hidden(identity) => {
                let found = self.present(at)?.ok_or(io::ErrorKind::NotFound)?.metadata()?;
                if identity.is_some_and(|identity| identity != (found.dev(), found.ino())) {
                    return Err(io::Error::other("it was moved meanwhile"));
                }
                self.hide(at, &found);
            }
            Content::HiddenIfPresent => {
                if let Some(found) = self.present(at)? {
                    self.hide(at, &found.metadata()?);
                }
            }
            Content::StandIn(stand_in)
                if let Some(own) = self.setup.mounts.iter().find(|mount| mount.at == *stand_in) =>
            {
                if self.present(at)?.is_some() {
                    self.add(&Mount::new(at, own.content.clone()))?;
                }
            }
            Content::ReadOnlyIfPresent | Content::StandIn(_) => {
                if let Some(found) = self.present(at)?
                    && !found.metadata()?.is_symlink()
                {
                    self.pass("--ro-bind-fd", found, at)?;
                }
            }
            Content::Forbidden => {}
        }
        Ok(())
    }

    /// What the sandbox would show at `at`. bubblewrap creates a mount point that is missing.
    fn present(&self, at: &Path) -> io::Result<Option<File>> {
        match on_host(&self.setup.mounts, at).map(|path: PathBuf| open(&path)).transpose() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened,
        }
    }

    /// Hides `at`, unless it is a link: bubblewrap would follow that, and hide something else.
    fn hide(&mut self, at: &Path, found: &fs::Metadata) {
        if found.is_dir() {
            self.push(&[&"--tmpfs", &at, &"--remount-ro", &at]);
        } else if !found.is_symlink() {
            self.hide_file(at);
        }
    }

    fn hide_file(&mut self, at: &Path) {
        self.push(&[&"--ro-bind", &self.setup.stage.join("empty"), &at]);
    }

    fn pass(&mut self, option: &str, file: File, at: &Path) -> io::Result<()> {
        fcntl_setfd(&file, FdFlags::empty())?;
        self.push(&[&option, &file.as_raw_fd().to_string(), &at]);
        self.passed.push(file);
        Ok(())
    }

    fn push(&mut self, words: &[&dyn AsRef<OsStr>]) {
        self.command.args(words);
    }
}

/// Opens a path without following any link. One at the end is itself opened.
fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into())
}

//! Where hobble keeps its files, and where the user's credentials are. Links are resolved first, so that
//! paths can be compared.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};

use crate::{Environment, Hinted, paths};

/// The user's home and hobble's own folders, with links resolved.
#[derive(Clone, Debug)]
pub struct Places {
    pub home: PathBuf,
    /// Where those of the user's and the machine's credentials that exist really are.
    pub credentials: Vec<PathBuf>,
    config: PathBuf,
    state: PathBuf,
    cache: PathBuf,
    worktrees: PathBuf,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("HOME is not set to an absolute path, so hobble cannot tell which files are private")]
#[diagnostic(help("set HOME"))]
pub struct NoHome;

impl Places {
    pub fn new(environment: &Environment) -> Result<Self, NoHome> {
        let home = resolved(&environment.absolute_path("HOME").ok_or(NoHome)?);
        let credentials = paths::credentials(&home).filter_map(|path| real_path(&path).ok()).collect();
        let xdg = |variable: &str, default: &str| {
            let base = environment.absolute_path(variable).unwrap_or_else(|| home.join(default));
            resolved(&base.join("hobble"))
        };
        let [config, state, cache, data] = match environment.get("HOBBLE_HOME").map(Path::new).map(resolved) {
            Some(root) => [root.clone(), root.join("state"), root.join("cache"), root],
            None => [
                xdg("XDG_CONFIG_HOME", ".config"),
                xdg("XDG_STATE_HOME", ".local/state"),
                xdg("XDG_CACHE_HOME", ".cache"),
                xdg("XDG_DATA_HOME", ".local/share"),
            ],
        };
        Ok(Self { home, credentials, config, state, cache, worktrees: data.join("worktrees") })
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn remembered_file(&self) -> PathBuf {
        self.config.join("remembered.toml")
    }

    /// Puts the user's home in the place of a leading `~`.
    pub fn with_home(&self, path: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| self.home.join(rest))
    }

    /// The folder of the runs, their key and their anchors.
    pub fn journals(&self) -> &Path {
        &self.state
    }

    pub fn restore_points(&self) -> PathBuf {
        self.state.join("stores")
    }

    /// The folder for the conversations of a CLI that must not resume them outside hobble.
    pub fn conversations(&self) -> PathBuf {
        self.state.join("conversations")
    }

    /// Lists each project's folder, so that it is known again after a move.
    pub fn known_projects(&self) -> PathBuf {
        self.state.join("projects.json")
    }

    /// What `hobble auto` has planned.
    pub fn planned_graphs(&self) -> PathBuf {
        self.state.join("plans")
    }

    /// What the quarantines of running and killed runs have noted, and what the user has put back.
    pub fn quarantine(&self) -> PathBuf {
        self.state.join("quarantine")
    }

    /// The dashboard's keys, and the port that it is served on.
    pub fn dashboard(&self) -> PathBuf {
        self.state.join("dashboard")
    }

    /// Where a reverse proxy reaches `hobble serve`. Unlike a port, no other user can take it.
    pub fn dashboard_socket(&self) -> PathBuf {
        self.dashboard().join("socket")
    }

    /// What commands with `--detach` have printed.
    pub fn detached_logs(&self) -> PathBuf {
        self.state.join("logs")
    }

    /// A file for each agent that works on a task, or waits to.
    pub fn queue(&self) -> PathBuf {
        self.state.join("queue")
    }

    pub fn version_proofs(&self) -> PathBuf {
        self.cache.join("proofs")
    }

    /// The dependencies that one project's commands have downloaded.
    pub fn project_cache(&self, workspace: &Path) -> PathBuf {
        let digest = hex::encode(Sha256::digest(workspace.as_os_str().as_encoded_bytes()));
        self.cache.join("projects").join(format!("{digest:.32}"))
    }

    /// Holds the private `/tmp` and HOME of each node while it runs.
    pub fn scratch(&self) -> PathBuf {
        self.cache.join("scratch")
    }

    /// Holds a folder for each run that has private checkouts.
    pub fn worktrees(&self) -> &Path {
        &self.worktrees
    }

    /// The folders that no sandbox sees and no action may touch.
    pub fn private(&self) -> [&Path; 3] {
        [&self.config, &self.state, &self.cache]
    }
}

/// [`Path::canonicalize`], which takes a system call for each name in the path. A start looks at over a hundred
/// paths, and most of them are missing or hold no link, which one call can tell.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    #[cfg(target_os = "linux")]
    if path.is_absolute() && !path.iter().any(|name| name == "..") {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        match openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Ok(_) => return Ok(path.components().collect()),
            Err(error @ rustix::io::Errno::NOENT) => return Err(error.into()),
            Err(_) => {}
        }
    }
    path.canonicalize()
}

/// Resolves the links in as much of the path as exists.
pub fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let through = |ancestor: &Path| {
        let mut real = real_path(ancestor).ok()?;
        real.extend(path.strip_prefix(ancestor).ok()?);
        Some(real)
    };
    path.ancestors().find_map(through).unwrap_or(path)
}

/// A name that cannot be guessed.
pub fn random_name() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}

/// Why one of hobble's own folders could not be written.
pub fn unwritable(cause: impl ToString) -> Hinted {
    Hinted::new(cause.to_string(), "hobble needs to write there; HOBBLE_HOME chooses another folder")
}

/// Creates a folder, and any missing above it, that only the user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    if path.is_dir() { Ok(()) } else { fs::DirBuilder::new().recursive(true).mode(0o700).create(path) }
}

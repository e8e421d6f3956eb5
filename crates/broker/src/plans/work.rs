//! The work sandbox: programs, toolchains and the workspace. No login.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hobble_policy::{Grant, Terms};
use hobble_sandbox::{Content, Mount, Plan, Use};

use super::surroundings::Surroundings;
use super::{HOBBLE_FOLDER, Layout, certificates, git, registries, system, toolchains};
use crate::{Machine, Reach, Scope};

const PASSED_ON: &[&str] = &[
    "CI",
    "COLUMNS",
    "GOFLAGS",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LOGNAME",
    "NO_COLOR",
    "PYENV_VERSION",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONPATH",
    "PYTHONUNBUFFERED",
    "RUSTFLAGS",
    "RUSTUP_AUTO_INSTALL",
    "RUSTUP_TOOLCHAIN",
    "RUST_BACKTRACE",
    "RUST_LOG",
    "TERM",
    "TZ",
    "USER",
];

pub(crate) fn work(layout: &Layout, tmp: PathBuf) -> Plan {
    let Layout { machine, scope, .. } = layout;
    let Surroundings { system, tools, certificates } = layout.surroundings.get(machine, layout.workspace());
    let mut mounts = system;
    // Inside a folder of the user's, hobble must make nothing, not even a place to mount on.
    let opened = || {
        scope.reach.read.iter().chain(&scope.reach.write).map(PathBuf::as_path).chain([layout.workspace()])
    };
    let is_free = |mount: &Mount| {
        let is_there = match &mount.content {
            Content::Host { source, .. } | Content::Overlay(source) => *source == mount.at,
            content => matches!(content, Content::HiddenIfPresent),
        };
        is_there || !opened().any(|folder| mount.at.starts_with(folder))
    };
    mounts.extend(tools.into_iter().chain(scope.caches.iter().cloned()).filter(is_free));
    mounts.extend(certificates);
    mounts.extend(git::generated_files(
        machine,
        layout.workspace(),
        scope.workspace.root(),
        layout.kept_from_git(),
    ));
    mounts.extend(scope.for_commands.iter().cloned());
    layout.add_to(&mut mounts, Use::Anything);
    let (hosts, upstream) = (scope.reach.hosts.clone(), machine.upstream.clone());
    Plan { mounts, tmp, tmp_use: Use::Anything, hosts, limits: layout.limits, upstream, socket: None }
}

/// The folders that commands see as they are, or have their own of.
pub(crate) fn shown(machine: &Machine, workspace: &Path, scope: &Scope, reach: &Reach) -> Vec<PathBuf> {
    let mounts = [system::programs(), toolchains::mounts(machine, workspace), scope.caches.clone()];
    let own =
        [HOBBLE_FOLDER, "/dev", "/proc", "/tmp"].map(PathBuf::from).into_iter().chain([workspace.into()]);
    let opened = reach.read.iter().chain(&reach.write).cloned();
    mounts.into_iter().flatten().map(|mount| mount.at).chain(own).chain(opened).collect()
}

pub(crate) fn work_variables(machine: &Machine, workspace: &Path, terms: &Terms) -> BTreeMap<String, String> {
    let Machine { environment, places, .. } = machine;
    let home = places.home.to_string_lossy();
    let granted = terms
        .grants()
        .filter_map(|grant| if let Grant::Variable(name) = grant { Some(&**name) } else { None });
    let mut variables = environment.select(&granted.chain(PASSED_ON.iter().copied()).collect::<Vec<_>>());
    let has_nix = Path::new("/nix/store").exists();
    // HOME is mounted at its real path, which need not be the one that PATH spells.
    let search_path =
        std::env::split_paths(environment.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin")).map(|dir| {
            let rest = environment
                .absolute_path("HOME")
                .and_then(|named| Some(dir.strip_prefix(named).ok()?.to_owned()));
            // A Nix profile is a chain of links, of which only the end is shown.
            let in_store = has_nix
                .then(|| dir.canonicalize().ok())
                .flatten()
                .filter(|real| real.starts_with("/nix/store"));
            in_store.or(rest.map(|rest| places.home.join(rest))).unwrap_or(dir).to_string_lossy().into_owned()
        });
    let search_path = search_path.collect::<Vec<_>>().join(":");
    let fixed = [
        ("PATH", search_path.as_str()),
        ("HOME", &home),
        ("TMPDIR", "/tmp"),
        ("SHELL", crate::shell::BASH),
        ("GIT_CONFIG_SYSTEM", git::GIT_CONFIG),
        ("GIT_TERMINAL_PROMPT", "0"),
        // No link crosses from the cache to the project.
        ("UV_LINK_MODE", "copy"),
        ("MISE_TRUSTED_CONFIG_PATHS", &workspace.to_string_lossy()),
    ];
    variables.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    variables.extend(toolchains::variables(machine));
    // One that the user has granted keeps its login.
    for (name, value) in registries::variables(machine) {
        variables.entry(name).or_insert(value);
    }
    variables.extend(certificates::named(machine, Some(workspace)).1);
    variables
}

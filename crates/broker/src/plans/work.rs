//! The work sandbox: programs, toolchains and the workspace. No login.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hobble_policy::{Grant, Terms};
use hobble_sandbox::{Content, Mount, Plan, RESOLV_CONF, Use};

use super::{Layout, git, system};
use crate::Machine;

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
    "RUSTUP_TOOLCHAIN",
    "RUST_BACKTRACE",
    "RUST_LOG",
    "TERM",
    "TZ",
    "USER",
];

pub(crate) fn work(layout: &Layout, tmp: PathBuf) -> Plan {
    let Layout { machine, scope, .. } = layout;
    let home = &machine.places.home;
    let mut mounts = system::programs();
    mounts.push(Mount::new("/etc/hosts", Content::File("127.0.0.1 localhost\n::1 localhost\n".to_owned())));
    mounts.push(Mount::new("/etc/resolv.conf", Content::File(RESOLV_CONF.to_owned())));
    if home.parent().is_some() {
        mounts.push(Mount::new(home, Content::Memory(Use::Anything)));
    }
    mounts.extend(system::toolchains(machine, layout.workspace()));
    mounts.extend(system::certificates(machine, Some(layout.workspace())).0);
    mounts.extend(git::generated_files(machine, layout.kept_from_git()));
    mounts.extend(scope.for_commands.iter().cloned());
    layout.add_to(&mut mounts, Use::Anything);
    let (hosts, upstream) = (scope.reach.hosts.clone(), machine.upstream.clone());
    Plan { mounts, tmp, tmp_use: Use::Anything, hosts, limits: layout.limits, upstream, socket: None }
}

pub(crate) fn work_variables(machine: &Machine, workspace: &Path, terms: &Terms) -> BTreeMap<String, String> {
    let Machine { environment, places, .. } = machine;
    let home = places.home.to_string_lossy();
    let granted = terms
        .grants()
        .filter_map(|grant| if let Grant::Variable(name) = grant { Some(&**name) } else { None });
    let mut variables = environment.select(&granted.chain(PASSED_ON.iter().copied()).collect::<Vec<_>>());
    // HOME is mounted at its real path, which need not be the one that PATH spells.
    let search_path =
        std::env::split_paths(environment.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin")).map(|dir| {
            let rest = environment
                .absolute_path("HOME")
                .and_then(|named| Some(dir.strip_prefix(named).ok()?.to_owned()));
            rest.map_or(dir, |rest| places.home.join(rest)).to_string_lossy().into_owned()
        });
    let search_path = search_path.collect::<Vec<_>>().join(":");
    let fixed = [
        ("PATH", search_path.as_str()),
        ("HOME", &home),
        ("TMPDIR", "/tmp"),
        ("SHELL", crate::shell::BASH),
        ("GIT_CONFIG_SYSTEM", git::GIT_CONFIG),
        ("GIT_TERMINAL_PROMPT", "0"),
    ];
    variables.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    variables.extend(system::toolchain_variables(machine));
    variables.extend(system::certificates(machine, Some(workspace)).1);
    variables
}

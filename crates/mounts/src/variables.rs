//! The variables that commands get. They are an allow-list, since nobody can list all secrets.

use std::collections::BTreeMap;
use std::path::Path;

use hobble_policy::{Grant, Terms};

use crate::{BASH, Host, certificates, git, registries, toolchains};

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

pub fn work_variables(host: Host, workspace: &Path, terms: &Terms) -> BTreeMap<String, String> {
    let Host { environment, places, .. } = host;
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
        ("SHELL", BASH),
        ("GIT_CONFIG_SYSTEM", git::GIT_CONFIG),
        ("GIT_TERMINAL_PROMPT", "0"),
        // No link crosses from the cache to the project.
        ("UV_LINK_MODE", "copy"),
        ("MISE_TRUSTED_CONFIG_PATHS", &workspace.to_string_lossy()),
    ];
    variables.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    variables.extend(toolchains::variables(host));
    // One that the user has granted keeps its login.
    for (name, value) in registries::variables(host) {
        variables.entry(name).or_insert(value);
    }
    variables.extend(certificates::named(host, Some(workspace)).1);
    variables
}

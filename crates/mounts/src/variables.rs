//! The variables that commands get. They are an allow-list, since nobody can list all secrets.

use std::collections::BTreeMap;
use std::path::Path;

use hobble_policy::{Grant, Terms};

use crate::locations::Locations;
use crate::{BASH, Host, caches, certificates, git, registries, toolchains};

/// Each ecosystem adds its own.
const PASSED_ON: &[&str] = &[
    "CI",
    "COLUMNS",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LOGNAME",
    "NO_COLOR",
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
    let fixed = [
        ("HOME", &*home),
        ("TMPDIR", "/tmp"),
        ("SHELL", BASH),
        ("GIT_CONFIG_SYSTEM", git::GIT_CONFIG),
        ("GIT_TERMINAL_PROMPT", "0"),
        // No link crosses from the cache to the project.
        ("UV_LINK_MODE", "copy"),
        // npm notes its weekly look in HOME, so each new sandbox would ask for the registry.
        ("npm_config_update_notifier", "false"),
        ("MISE_TRUSTED_CONFIG_PATHS", &workspace.to_string_lossy()),
    ];
    variables.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let locations = Locations { host, workspace };
    variables.extend(toolchains::variables(locations).chain(caches::variables(locations)));
    // One that the user has granted keeps its login.
    for (name, value) in registries::variables(host) {
        variables.entry(name).or_insert(value);
    }
    variables.extend(certificates::named(host, Some(workspace)).1);
    variables
}

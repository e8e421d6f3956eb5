//! Toolchains outside the system's folders, without their logins.

use std::fs;
use std::path::{Path, PathBuf};

use hobble_sandbox::{Content, Mount, Use};

use crate::Host;
use crate::outside_workspace;

/// Under HOME. None of these holds a login; the folders around them often do.
const TOOLCHAINS: &[&str] = &[
    ".asdf",
    ".bun/bin",
    ".cargo/bin",
    ".deno/bin",
    ".dotnet",
    ".local/bin",
    ".local/lib",
    ".local/share/fnm",
    ".local/share/mise",
    ".local/share/pipx",
    ".local/share/pnpm",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".nix-profile",
    ".npm-global/bin",
    ".npm-global/lib",
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".sdkman",
    ".tool-versions",
    ".volta",
    "go/bin",
];

/// Downloads, which their tools lock or unpack even to read them.
const CACHES: &[&str] = &[
    ".cache/ms-playwright",
    ".cache/node/corepack",
    ".cache/puppeteer",
    ".cargo/git",
    ".cargo/registry",
    ".m2/repository",
    "go/pkg/mod",
];

/// Variables that name a whole toolchain.
const TOOLCHAIN_VARIABLES: &[&str] = &[
    "CONDA_PREFIX",
    "DOTNET_ROOT",
    "GOROOT",
    "JAVA_HOME",
    "MISE_DATA_DIR",
    "NVM_DIR",
    "PYENV_ROOT",
    "RUSTUP_HOME",
    "VIRTUAL_ENV",
];

/// Settings that may hold a login, from the top of a toolchain, wherever that is. A `*` is any folder.
const LOGINS: &[&str] = &[
    ".condarc",
    ".npmrc",
    "condarc",
    "corefx",
    "etc/npmrc",
    "installs/node/*/etc/npmrc",
    "installs/nodejs/*/etc/npmrc",
    "installs/python/*/pip.conf",
    "node-versions/*/installation/etc/npmrc",
    "pip.conf",
    "tools/image/node/*/etc/npmrc",
    "versions/*/pip.conf",
    "versions/node/*/etc/npmrc",
];
/// Where `npm config --global` writes for the system's Node.
const SYSTEM_LOGINS: [&str; 2] = ["/usr/etc/npmrc", "/usr/local/etc/npmrc"];

/// Wherever cargo's folder is, the sandbox has it in the usual place under HOME.
pub(crate) fn on_host(host: Host, name: &str) -> PathBuf {
    let moved = name.strip_prefix(".cargo/").zip(host.environment.absolute_path("CARGO_HOME"));
    moved.map_or_else(|| host.places.home.join(name), |(rest, cargo)| cargo.join(rest))
}

pub(crate) fn mounts(host: Host, workspace: &Path) -> Vec<Mount> {
    let Host { environment, places, private, .. } = host;
    let source = |path: &Path| {
        let is_private =
            |real: &PathBuf| places.home.starts_with(real) || private.iter().any(|p| real.starts_with(p));
        path.exists().then(|| outside_workspace(path, Some(workspace)))?.filter(|real| !is_private(real))
    };
    let under_home = |name: &&str| Some((places.home.join(name), source(&on_host(host, name))?));
    let named = TOOLCHAIN_VARIABLES.iter().filter_map(|name| environment.absolute_path(name));
    let under_opt = environment
        .search_path()
        .filter(|dir| dir.starts_with("/opt"))
        .map(|dir| dir.iter().take(3).collect());
    let mut shown: Vec<(PathBuf, PathBuf)> = TOOLCHAINS.iter().filter_map(under_home).collect();
    // One that is linked is also shown where it really is, since its scripts name that place.
    let elsewhere = named.chain(under_opt).filter_map(|path| source(&path));
    let linked = shown.iter().filter(|(at, real)| at != real).map(|(_, real)| real.clone());
    let real = Vec::from_iter(
        elsewhere.chain(linked).filter(|real| !real.starts_with("/usr") && !real.starts_with("/nix")),
    );
    shown.extend(real.into_iter().map(|real| (real.clone(), real)));

    let system = SYSTEM_LOGINS.iter().flat_map(|path| existing("/".as_ref(), path));
    let mut mounts = Vec::from_iter(system.map(|path| Mount::new(path, Content::HiddenIfPresent)));
    for (at, source) in shown {
        let logins = Vec::from_iter(LOGINS.iter().flat_map(|pattern| existing(&source, pattern)));
        let inside = logins.iter().filter_map(|login| login.strip_prefix(&source).ok());
        mounts.extend(inside.map(|rest| Mount::new(at.join(rest), Content::HiddenIfPresent)));
        mounts.push(Mount::new(at, Content::Host { source, writable: false, usage: Use::Anything }));
    }
    mounts.extend(
        CACHES.iter().filter_map(under_home).map(|(at, real)| Mount::new(at, Content::Overlay(real))),
    );
    mounts
}

/// With links resolved.
fn existing(top: &Path, pattern: &str) -> Vec<PathBuf> {
    let candidates = match pattern.split_once("/*/") {
        Some((folder, rest)) => fs::read_dir(top.join(folder))
            .into_iter()
            .flatten()
            .flatten()
            .map(|e| e.path().join(rest))
            .collect(),
        None => vec![top.join(pattern)],
    };
    candidates.iter().filter(|path| path.exists()).filter_map(|path| path.canonicalize().ok()).collect()
}

/// The toolchains' variables, leading to where they are mounted.
pub(crate) fn variables(host: Host) -> impl Iterator<Item = (String, String)> {
    TOOLCHAIN_VARIABLES.iter().filter_map(|&name| {
        let real = host.environment.absolute_path(name)?.canonicalize().ok()?;
        Some((name.to_owned(), real.into_os_string().into_string().ok()?))
    })
}

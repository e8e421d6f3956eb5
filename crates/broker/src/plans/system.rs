//! The parts of the machine that commands may read.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use hobble_sandbox::{Content, Mount, Use};

use super::outside_workspace;
use crate::Machine;

const PROGRAM_FOLDERS: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/home/linuxbrew/.linuxbrew",
    "/sys/devices/system/cpu",
];

/// `/etc` holds passwords too, and root's sandbox could read them. A trailing `*` stands for a version.
const ETC: &[&str] = &[
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "debian_version",
    "fonts",
    "group",
    "java*",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "localtime",
    "magic",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "perl",
    "php",
    "pki/ca-trust",
    "pki/java",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "python*",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "terminfo",
    "timezone",
];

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
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".sdkman",
    ".tool-versions",
    ".volta",
    "go/bin",
];

/// Downloaded dependencies, which their tools lock or unpack even to read them.
const CACHES: &[&str] = &[".cargo/git", ".cargo/registry", ".m2/repository", "go/pkg/mod"];

/// Variables that name a whole toolchain.
const TOOLCHAIN_VARIABLES: &[&str] = &[
    "CONDA_PREFIX",
    "DOTNET_ROOT",
    "GOROOT",
    "JAVA_HOME",
    "NVM_DIR",
    "PYENV_ROOT",
    "RUSTUP_HOME",
    "VIRTUAL_ENV",
];

const CERTIFICATE_VARIABLES: &[&str] = &[
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

pub(crate) fn programs() -> Vec<Mount> {
    let names_in_etc: Vec<String> = fs::read_dir("/etc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|e| e.file_name().into_string().ok())
        .collect();
    let etc = ETC.iter().flat_map(|&entry| match entry.strip_suffix('*') {
        Some(start) => {
            names_in_etc.iter().map(String::as_str).filter(|name| name.starts_with(start)).collect()
        }
        None => vec![entry],
    });
    let paths = PROGRAM_FOLDERS.iter().map(PathBuf::from).chain(etc.map(|name| Path::new("/etc").join(name)));
    let mounts = paths.filter_map(|path| match path.canonicalize().ok()? {
        // Programs find their own files by where such a link leads.
        real if real != path && real.starts_with("/usr") => Some(Mount::new(path, Content::Link(real))),
        _ => Mount::read_only(path),
    });
    mounts.collect()
}

pub(super) fn toolchains(machine: &Machine, workspace: &Path) -> Vec<Mount> {
    let Machine { environment, places, private, .. } = machine;
    let source = |path: &Path| {
        let is_private =
            |real: &PathBuf| places.home.starts_with(real) || private.iter().any(|p| real.starts_with(p));
        outside_workspace(path, Some(workspace)).filter(|real| !is_private(real) && !real.starts_with("/usr"))
    };
    let read_only = |source| Content::Host { source, writable: false, usage: Use::Anything };
    let cargo_home = environment.absolute_path("CARGO_HOME").unwrap_or_else(|| places.home.join(".cargo"));
    // Wherever cargo's folder is, the sandbox has it in the usual place, which can be written.
    let on_host = |name: &str| {
        name.strip_prefix(".cargo/").map_or_else(|| places.home.join(name), |n| cargo_home.join(n))
    };
    let under_home = |name: &str| {
        let real = on_host(name).canonicalize().ok().filter(|real| real.starts_with("/usr"));
        real.or_else(|| source(&on_host(name))).map(|real| (places.home.join(name), real))
    };
    let named = TOOLCHAIN_VARIABLES.iter().filter_map(|name| environment.absolute_path(name));
    let under_opt = environment
        .search_path()
        .filter(|dir| dir.starts_with("/opt"))
        .map(|dir| dir.iter().take(3).collect());
    let elsewhere = named.chain(under_opt).chain([cargo_home.join("bin")]).filter_map(|path| source(&path));

    let mut mounts: Vec<Mount> = elsewhere.map(|real| Mount::new(&real, read_only(real.clone()))).collect();
    mounts.extend(
        TOOLCHAINS
            .iter()
            .filter_map(|name| under_home(name))
            .map(|(at, real)| Mount::new(at, read_only(real))),
    );
    mounts.extend(
        CACHES
            .iter()
            .filter_map(|name| under_home(name))
            .map(|(at, real)| Mount::new(at, Content::Overlay(real))),
    );
    mounts
}

/// The toolchains' variables, leading to where they are mounted.
pub(super) fn toolchain_variables(machine: &Machine) -> impl Iterator<Item = (String, String)> {
    TOOLCHAIN_VARIABLES.iter().filter_map(|&name| {
        let real = machine.environment.absolute_path(name)?.canonicalize().ok()?;
        Some((name.to_owned(), real.into_os_string().into_string().ok()?))
    })
}

/// The certificate bundles that the user's variables name, such as a company's, and those variables.
pub(super) fn certificates(
    machine: &Machine,
    workspace: Option<&Path>,
) -> (Vec<Mount>, BTreeMap<String, String>) {
    let bundles = CERTIFICATE_VARIABLES.iter().filter_map(|&name| {
        let source = outside_workspace(&machine.environment.absolute_path(name)?, workspace)
            .filter(|s| s.is_file())?;
        let at = format!("/run/hobble/certificates/{name}.pem");
        Some((
            Mount::new(&at, Content::Host { source, writable: false, usage: Use::DataOnly }),
            (name.to_owned(), at),
        ))
    });
    bundles.unzip()
}

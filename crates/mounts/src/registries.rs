//! The user's own registries and mirrors, without their logins. Their files hold both, so commands get
//! new ones with only the keys listed here.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use hobble_sandbox::{Content, Mount};
use toml::{Table, Value};

use crate::Host;
use crate::toolchains::on_host;
use crate::{certificates, outside_workspace};

/// `*` is any one key, and a table comes whole.
const CARGO_KEYS: &[&str] = &[
    "http.cainfo",
    "http.check-revoke",
    "http.multiplexing",
    "http.timeout",
    "net.git-fetch-with-cli",
    "net.retry",
    "registries.*.index",
    "registries.*.protocol",
    "registry.default",
    "source",
];
const UV_KEYS: &[&str] = &[
    "allow-insecure-host",
    "exclude-newer",
    "extra-index-url",
    "index",
    "index-strategy",
    "index-url",
    "native-tls",
    "pip.extra-index-url",
    "pip.index-url",
    "system-certs",
];
const MISE_KEYS: &[&str] = &["tools"];
const PIP_KEYS: &[&str] =
    &["cert", "extra-index-url", "index-url", "require-virtualenv", "timeout", "trusted-host"];
/// And each scope's `registry`.
const NPM_KEYS: &[&str] =
    &["cafile", "ignore-scripts", "legacy-peer-deps", "min-release-age", "registry", "strict-ssl"];
const SYSTEM_NPMRCS: [&str; 3] = ["/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"];
const CERTIFICATE_KEYS: [&str; 3] = ["cafile", "cainfo", "cert"];

/// A `*` is any text.
const VARIABLES: &[&str] = &[
    "CARGO_NET_GIT_FETCH_WITH_CLI",
    "CARGO_REGISTRIES_*_INDEX",
    "CARGO_REGISTRIES_*_PROTOCOL",
    "CARGO_REGISTRY_DEFAULT",
    "COREPACK_NPM_REGISTRY",
    "GONOSUMDB",
    "GOPRIVATE",
    "GOPROXY",
    "NPM_CONFIG_*REGISTRY",
    "PIP_*INDEX_URL",
    "PIP_*TIMEOUT",
    "PIP_DISABLE_PIP_VERSION_CHECK",
    "PIP_TRUSTED_HOST",
    "UV_*INDEX",
    "UV_*INDEX_URL",
    "UV_INDEX_STRATEGY",
    "UV_NATIVE_TLS",
    "UV_SYSTEM_CERTS",
    "YARN_NPM_REGISTRY_SERVER",
    "YARN_REGISTRY",
];

pub(crate) fn variables(host: Host) -> impl Iterator<Item = (String, String)> {
    let is_listed = |name: &str| {
        VARIABLES.iter().any(|pattern| match pattern.split_once('*') {
            Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => name == *pattern,
        })
    };
    let listed = host.environment.iter().filter(move |(name, _)| is_listed(&name.to_ascii_uppercase()));
    listed.map(|(name, value)| (name.to_owned(), without_logins(value)))
}

pub(crate) fn files(host: Host, workspace: &Path) -> Vec<Mount> {
    let Host { environment, places, .. } = host;
    let config = host.config_home();
    let named = |name: &str| {
        environment.absolute_path(name).or_else(|| environment.absolute_path(&name.to_lowercase()))
    };
    let mut files = Files { host, workspace, mounts: Vec::new(), bundles: BTreeMap::new() };
    let cargo = [".cargo/config.toml", ".cargo/config"].map(|name| on_host(host, name));
    files.toml(".cargo/config.toml", &cargo, CARGO_KEYS);
    let uv = named("UV_CONFIG_FILE").unwrap_or_else(|| config.join("uv/uv.toml"));
    files.toml(".config/uv/uv.toml", &["/etc/uv/uv.toml".into(), uv], UV_KEYS);
    files.toml(".config/mise/config.toml", &[config.join("mise/config.toml")], MISE_KEYS);
    let npm = named("NPM_CONFIG_USERCONFIG").unwrap_or_else(|| places.home.join(".npmrc"));
    files.ini(".npmrc", &Vec::from_iter(SYSTEM_NPMRCS.iter().map(PathBuf::from).chain([npm])), NPM_KEYS);
    let pip = ["/etc/pip.conf".into(), places.home.join(".pip/pip.conf"), config.join("pip/pip.conf")];
    files.ini(
        ".config/pip/pip.conf",
        &Vec::from_iter(pip.into_iter().chain(named("PIP_CONFIG_FILE"))),
        PIP_KEYS,
    );
    // Otherwise pnpm makes a store in the project, since it cannot link from HOME.
    files.add(".config/pnpm/rc", "store-dir=~/.cache/pnpm-store\n".to_owned());
    let shown = SYSTEM_NPMRCS.iter().filter(|path| path.starts_with("/usr"));
    let real = shown.filter_map(|path| Path::new(path).canonicalize().ok());
    files.mounts.extend(real.map(|path| Mount::new(path, Content::HiddenIfPresent)));
    files.mounts
}

struct Files<'a> {
    host: Host<'a>,
    workspace: &'a Path,
    mounts: Vec<Mount>,
    bundles: BTreeMap<PathBuf, usize>,
}

impl Files<'_> {
    fn read(&self, sources: &[PathBuf]) -> Vec<String> {
        let found = sources.iter().filter(|path| path.is_file());
        let texts =
            found.filter_map(|path| fs::read_to_string(outside_workspace(path, Some(self.workspace))?).ok());
        texts.map(|text| text.trim_start_matches('\u{feff}').to_owned()).collect()
    }

    fn add(&mut self, at: &str, text: String) {
        if !text.is_empty() {
            self.mounts.push(Mount::new(self.host.places.home.join(at), Content::File(text)));
        }
    }

    /// Of several sources, the later counts.
    fn toml(&mut self, at: &str, sources: &[PathBuf], keys: &[&str]) {
        let table: Table =
            self.read(sources).iter().filter_map(|text| text.parse::<Table>().ok()).flatten().collect();
        let patterns: Vec<Vec<&str>> = keys.iter().map(|key| key.split('.').collect()).collect();
        if let Some(Value::Table(kept)) =
            self.kept("", table.into(), &Vec::from_iter(patterns.iter().map(Vec::as_slice)))
        {
            self.add(at, kept.to_string());
        }
    }

    /// `patterns` are what is left of those that have matched so far.
    fn kept(&mut self, key: &str, value: Value, patterns: &[&[&str]]) -> Option<Value> {
        match value {
            Value::Table(table) => {
                let entries = table.into_iter().filter_map(|(key, value)| {
                    let left = patterns.iter().filter_map(|&pattern| match pattern {
                        [first, rest @ ..] => (*first == "*" || *first == key).then_some(rest),
                        [] => Some(pattern),
                    });
                    self.kept(&key, value, &Vec::from_iter(left)).map(|value| (key, value))
                });
                Some(entries.collect::<Table>()).filter(|table| !table.is_empty()).map(Value::Table)
            }
            _ if !patterns.iter().any(|pattern| pattern.is_empty()) => None,
            Value::Array(items) => Some(Value::Array(
                items.into_iter().filter_map(|item| self.kept(key, item, patterns)).collect(),
            )),
            Value::String(text) => self.text(key, &text).map(Value::String),
            other => Some(other),
        }
    }

    fn ini(&mut self, at: &str, sources: &[PathBuf], keys: &[&str]) {
        let mut sections: BTreeMap<String, BTreeMap<String, String>> = BTreeMap::new();
        for text in self.read(sources) {
            for (section, key, value) in ini_entries(&text) {
                let is_scopes = key.starts_with('@') && key.ends_with(":registry");
                // npm fills `${NAME}` in, and commands do not have the user's variables.
                if (is_scopes || keys.contains(&key.replace('_', "-").as_str()))
                    && let Some(value) = self.text(key, &value).filter(|value| !value.contains("${"))
                {
                    sections.entry(section.to_owned()).or_default().insert(key.to_owned(), value);
                }
            }
        }
        let mut text = String::new();
        for (section, entries) in sections {
            let _ = writeln!(text, "{section}");
            text.extend(entries.iter().map(|(key, value)| format!("{key} = {value}\n")));
        }
        self.add(at, text);
    }

    fn text(&mut self, key: &str, value: &str) -> Option<String> {
        if !CERTIFICATE_KEYS.contains(&key) {
            return Some(without_logins(value));
        }
        let path = self.host.places.with_home(value.trim_matches('"').as_ref());
        // Several files often name one bundle, which is then mounted once.
        let number = self.bundles.len();
        let number = *self.bundles.entry(path.clone()).or_insert(number);
        let mount = certificates::bundle(&path, &format!("registry-{number}"), Some(self.workspace))?;
        let at = mount.at.to_str()?.to_owned();
        self.mounts.push(mount);
        Some(at)
    }
}

/// Each with its section's heading. An indented line with no key of its own goes on with the value before it.
fn ini_entries(text: &str) -> Vec<(&str, &str, String)> {
    let (mut section, mut entries) = ("", Vec::<(&str, &str, String)>::new());
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let entry = line.split_once('=').filter(|(key, _)| !key.contains("://"));
        match (entry, entries.last_mut()) {
            (Some((key, value)), _) => entries.push((section, key.trim(), value.trim().to_owned())),
            _ if line.trim_start().starts_with('[') => section = line.trim(),
            (_, Some((.., value))) if line.starts_with([' ', '\t']) => {
                *value = format!("{value} {}", line.trim()).trim().to_owned();
            }
            _ => {}
        }
    }
    entries
}

/// Takes the user, the password and the query out of each address in a list.
fn without_logins(text: &str) -> String {
    let plain = |word: &str| {
        let mut parts = word.split("://");
        let mut plain = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            // A password may hold a `/`, but `/@` starts the name of a scope.
            let login =
                part.rmatch_indices('@').find(|(at, _)| !part.get(..*at).is_some_and(|s| s.ends_with('/')));
            let rest = login.and_then(|(at, _)| part.get(at + 1..)).unwrap_or(part);
            plain.extend(["://", rest.split('?').next().unwrap_or_default()]);
        }
        plain
    };
    text.split(' ').map(plain).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_loses_its_login_in_every_spelling() {
        for (given, kept) in [
            ("https://me:a@b/c@example.com/simple", "https://example.com/simple"),
            ("sparse+https://token@example.com/@team/?key=x", "sparse+https://example.com/@team/"),
            ("one=http://a:b@example.com http://c@example.org", "one=http://example.com http://example.org"),
            (
                "https://a@example.com,https://b@example.org,direct",
                "https://example.com,https://example.org,direct",
            ),
        ] {
            assert_eq!(without_logins(given), kept);
        }
    }

    #[test]
    fn a_value_may_go_on_over_lines() {
        let entries = ini_entries("[global]\r\n; a = b\r\nurls =\r\n  http://a/?b=c\r\n\thttp://d\r\n");
        assert_eq!(entries, [("[global]", "urls", "http://a/?b=c http://d".to_owned())]);
    }
}

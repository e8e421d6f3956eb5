//! Where a project's packages come from, as its lock files and the user's own settings say. hobble has no list of
//! such hosts. A lock file is untrusted, so it can only name a public host, which the user is then asked about.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use hobble_policy::HostRule;

use crate::ecosystems::{CARGO_REGISTRY, ECOSYSTEMS};
use crate::locations::{Locations, matching};
use crate::{Host, registries};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 16;
/// More would not be read by the user. The others are asked about when they are reached.
const MAX_LOCKED_HOSTS: usize = 10;
const MAX_NAME_BYTES: usize = 100;
const MAX_KEY_BYTES: usize = 64;
/// The last labels of names that lead to this machine, its network or a cloud's metadata.
const PRIVATE_ENDS: [&str; 9] =
    ["arpa", "corp", "goog", "home", "internal", "lan", "local", "localdomain", "localhost"];

pub struct PackageHost {
    /// As in a `host` grant.
    pub rule: String,
    /// What has named it. It may be a file's name in the project.
    pub named_by: String,
}

#[derive(Default)]
pub struct PackageSources {
    pub hosts: Vec<PackageHost>,
    pub needs_install: bool,
}

impl PackageSources {
    /// For the project's top, the folders in it, and `directory`. `ask` gives what a command of the user's prints.
    pub fn find(
        host: Host,
        workspace: &Path,
        directory: &Path,
        ask: impl Fn(&[&str]) -> Option<String>,
    ) -> Self {
        let (locations, mut found, mut locked) = (Locations { host, workspace }, Self::default(), Vec::new());
        for ecosystem in ECOSYSTEMS {
            let packages = &ecosystem.packages;
            let files = project_files(packages.files, workspace, directory);
            if files.is_empty() {
                continue;
            }
            found.needs_install |= packages.needs_install;
            let settings = registries::texts(locations, ecosystem).join("\n");
            let mirrors = Vec::from_iter(addresses(&settings));
            // With its port, a name may lead into the user's own network, as a company's mirror does.
            mirrors
                .iter()
                .for_each(|mirror| found.add(format!("{}:{}", mirror.name, mirror.port), "your settings"));
            let mut own =
                if mirrors.is_empty() { ask(packages.ask).unwrap_or_default() } else { String::new() };
            if ecosystem.caches.iter().any(|cache| cache.at == CARGO_REGISTRY) {
                own += &cargo_registries(locations, &mirrors);
            }
            addresses(&own).for_each(|address| found.add(address.rule(), "your package manager"));
            for file in files {
                let name = file.strip_prefix(workspace).unwrap_or(&file).to_string_lossy().into_owned();
                let hosts = locked_hosts(&text_of(&file), packages.keys);
                locked.extend(hosts.into_iter().map(|host| (host, name.clone())));
            }
        }
        let most = found.hosts.len() + MAX_LOCKED_HOSTS;
        locked.into_iter().for_each(|(host, file)| found.add(host, &file));
        found.hosts.truncate(most);
        found
    }

    fn add(&mut self, rule: String, named_by: &str) {
        let is_known =
            |host: &PackageHost| host.rule == rule || host.rule.strip_suffix(":443") == Some(&rule);
        if !self.hosts.iter().any(is_known) {
            self.hosts.push(PackageHost { rule, named_by: named_by.to_owned() });
        }
    }
}

fn project_files(names: &str, workspace: &Path, directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for (top, below) in [(directory, ""), (workspace, ""), (workspace, "*/")] {
        for file in names.split_whitespace().flat_map(|name| matching(top, &format!("{below}{name}"))) {
            if files.len() < MAX_FILES
                && !files.contains(&file)
                && fs::symlink_metadata(&file).is_ok_and(|it| it.is_file())
            {
                files.push(file);
            }
        }
    }
    files
}

fn text_of(file: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(file).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Cargo prints none, but keeps each registry that it has used in a folder named `HOST-HASH`, with the address of its
/// downloads. If the user has mirrors, only theirs count.
fn cargo_registries(locations: Locations, mirrors: &[Address]) -> String {
    let describe = |file: PathBuf| {
        let (host, _) = file.parent()?.file_name()?.to_str()?.rsplit_once('-')?;
        let config: serde_json::Value = serde_json::from_str(&locations.read(&file)?).ok()?;
        let downloads = config.get("dl")?.as_str()?;
        match mirrors {
            [] => Some(format!("https://{host} {downloads} ")),
            _ => mirrors.iter().any(|mirror| mirror.name == host).then(|| format!("{downloads} ")),
        }
    };
    matching(&locations.find(CARGO_REGISTRY), "index/*/config.json")
        .into_iter()
        .filter_map(describe)
        .collect()
}

/// The public hosts of the addresses that follow one of `keys`.
fn locked_hosts(text: &str, keys: &str) -> Vec<String> {
    let mut hosts = Vec::new();
    for address in addresses(text).filter(Address::is_public) {
        let letters = address.before.chars().filter(char::is_ascii_alphabetic);
        let key = String::from_iter(letters).to_ascii_lowercase();
        let key = key.strip_suffix("git").unwrap_or(&key);
        if keys.split_whitespace().any(|wanted| key.ends_with(wanted)) && !hosts.contains(&address.name) {
            hosts.push(address.name);
        }
        if hosts.len() == MAX_LOCKED_HOSTS {
            break;
        }
    }
    hosts
}

struct Address<'a> {
    /// The text that leads up to its scheme.
    before: &'a str,
    name: String,
    port: u16,
}

/// Each HTTP address in a text.
fn addresses(text: &str) -> impl Iterator<Item = Address<'_>> {
    text.match_indices("://").filter_map(|(at, mark)| {
        let lead = text.get(text.ceil_char_boundary(at.saturating_sub(MAX_KEY_BYTES))..at)?;
        let (before, usual) = match lead.strip_suffix("https") {
            Some(before) => (before, 443),
            None => (lead.strip_suffix("http")?, 80),
        };
        let is_end = |c: char| c.is_whitespace() || "/?#\\\"'<>,|;)}".contains(c);
        let authority = text.get(at + mark.len()..)?.split(is_end).next()?.rsplit('@').next()?;
        let rule: HostRule = authority.parse().ok().filter(|_| !authority.starts_with(['*', '[']))?;
        let port = authority.rsplit_once(':').map_or(Some(usual), |(_, port)| port.parse().ok())?;
        (rule.name().len() <= MAX_NAME_BYTES).then(|| Address { before, name: rule.name().to_owned(), port })
    })
}

impl Address<'_> {
    fn has_usual_port(&self) -> bool {
        matches!(self.port, 80 | 443)
    }

    fn rule(&self) -> String {
        if self.has_usual_port() { self.name.clone() } else { format!("{}:{}", self.name, self.port) }
    }

    /// A number in any spelling is no public name. For a name with no port, the proxy refuses a private address.
    fn is_public(&self) -> bool {
        let is_public =
            |end: &str| end.starts_with(|c: char| c.is_ascii_alphabetic()) && !PRIVATE_ENDS.contains(&end);
        self.has_usual_port() && self.name.rsplit_once('.').is_some_and(|(_, end)| is_public(end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_file_names_the_hosts_of_its_packages_alone() {
        for (file, text) in [
            (
                "package-lock.json",
                r#"{"resolved":"https://me:pw@A.example.com/a.tgz","funding":{"url":"https://b.example.com"}}"#,
            ),
            ("yarn.lock", "# see https://b.example.com\r\n  resolved \"git+https://a.example.com/a#1\"\r\n"),
            (
                "pnpm-lock.yaml",
                "resolution: {tarball: https://a.example.com:443/a.tgz}\ndeprecated: see https://b.example.com",
            ),
            (
                "Cargo.lock",
                "source = \"registry+https://b.example.com/index\"\nsource = \"sparse+https://a.example.com/\"",
            ),
            ("uv.lock", "source = { registry = \"https://a.example.com/simple\" }"),
            ("Gemfile.lock", "GEM\n  remote: https://a.example.com/\n"),
            (
                "composer.lock",
                "\"type\": \"zip\",\n                \"url\": \"https://a.example.com/a\"}, {\"url\": \"https://b.example.com\"",
            ),
        ] {
            let has_it = |files: &str| files.split_whitespace().any(|name| name == file);
            let ecosystem = ECOSYSTEMS.iter().find(|ecosystem| has_it(ecosystem.packages.files)).unwrap();
            assert_eq!(locked_hosts(text, ecosystem.packages.keys), ["a.example.com"], "{file}");
        }
    }

    #[test]
    fn a_lock_file_names_nothing_that_may_be_private() {
        let hosts = "localhost a.localhost 127.0.0.1 10.0.0.1 169.254.169.254 0x7f.1 2130706433 [::1] intranet \
            metadata.example.internal. a.example.com:8080 *.example.com a.example.com@127.0.0.1 a\x1b[2J.example.com";
        for host in hosts.split(' ') {
            assert!(locked_hosts(&format!("resolved https://{host}/a"), "resolved").is_empty(), "{host}");
        }
    }

    #[test]
    fn a_lock_file_names_only_so_many() {
        let text = String::from_iter((0..100).map(|n| format!("resolved https://h{n}.example.com/\n")));
        assert_eq!(locked_hosts(&text, "resolved").len(), MAX_LOCKED_HOSTS);
    }
}

//! The user's own registries and mirrors, without their logins. Their files hold both, so commands get
//! new ones with only the keys that [`crate::ecosystems`] lists.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hobble_policy::addresses::without_logins;
use hobble_policy::logins::{Setting, holds_login};
use hobble_policy::real_path;
use hobble_sandbox::{Content, Mount};
use serde_json::Value;

use crate::ecosystems::{ECOSYSTEMS, Ecosystem, PNPM_RC, PNPM_YAML, SettingsFile, all, fits};
use crate::locations::{Locations, matching};
use crate::{Host, caches, certificates};

/// Each names a bundle of certificates.
const CERTIFICATE_KEYS: [&str; 7] =
    [":ssl_ca_cert", "BUNDLE_SSL_CA_CERT", "cafile", "cainfo", "cert", "httpsCaFilePath", "ssl_verify"];

pub(crate) fn variables(host: Host) -> impl Iterator<Item = (String, String)> {
    variables_among(host, all(|ecosystem| ecosystem.variables).collect())
}

fn variables_among(host: Host, patterns: Vec<&'static str>) -> impl Iterator<Item = (String, String)> {
    // Only npm and its like take their variables in either case.
    let is_listed = move |name: &str| {
        let name = if name.contains('_') { name.to_ascii_uppercase() } else { name.to_owned() };
        patterns.iter().any(|pattern| fits(pattern, &name))
    };
    let listed = host.environment.iter().filter(move |(name, value)| !value.is_empty() && is_listed(name));
    listed.map(|(name, value)| (name.to_owned(), without_logins(value)))
}

pub(crate) fn files(locations: Locations) -> Vec<Mount> {
    files_of(locations, ECOSYSTEMS)
}

/// What commands get of one ecosystem's settings and variables.
pub(crate) fn texts(locations: Locations, ecosystem: &Ecosystem) -> Vec<String> {
    let variables = variables_among(locations.host, ecosystem.variables.split_whitespace().collect());
    let mut texts = Vec::from_iter(variables.map(|(_, value)| value));
    for mount in files_of(locations, std::slice::from_ref(ecosystem)) {
        if let Content::File(text) = mount.content {
            texts.push(text);
        }
    }
    texts
}

fn files_of(locations: Locations, ecosystems: &[Ecosystem]) -> Vec<Mount> {
    let mut files = Files { locations, mounts: Vec::new(), bundles: BTreeMap::new() };
    for file in ecosystems.iter().flat_map(|ecosystem| ecosystem.settings) {
        match file.at.rsplit_once('/').filter(|(_, name)| name.contains('*')) {
            Some((folder, name)) => {
                for source in matching(&locations.find(folder), name) {
                    files.copy(file, &Path::new(folder).join(source.file_name().unwrap_or_default()), source);
                }
            }
            None => files.copy(file, file.at.as_ref(), locations.find(file.at)),
        }
    }
    files.mounts
}

/// Whether an address in one ecosystem's settings or variables has a login, which its tools then note in their caches.
pub(crate) fn has_login_in_address(locations: Locations, ecosystem: &Ecosystem) -> bool {
    let names = ecosystem.settings.iter().flat_map(|file| file.after.split_whitespace().chain([file.at]));
    let mut files =
        names.flat_map(|name| match name.rsplit_once('/').filter(|(_, name)| name.contains('*')) {
            Some((folder, name)) => matching(&locations.find(folder), name),
            None => vec![locations.find(name)],
        });
    let is_listed =
        |name: &str| ecosystem.variables.split_whitespace().any(|it| fits(it, &name.to_ascii_uppercase()));
    files.any(|file| locations.read(&file).is_some_and(|text| holds_login(Setting::Mirrors(&text))))
        || locations
            .host
            .environment
            .iter()
            .any(|(name, value)| is_listed(name) && holds_login(Setting::Mirrors(value)))
}

struct Files<'a> {
    locations: Locations<'a>,
    mounts: Vec<Mount>,
    bundles: BTreeMap<PathBuf, usize>,
}

impl Files<'_> {
    fn copy(&mut self, file: &SettingsFile, at: &Path, source: PathBuf) {
        let locations = self.locations;
        let earlier = file.after.split_whitespace().map(|name| locations.find(name));
        let sources = Vec::from_iter(earlier.chain([source]));
        let texts = Vec::from_iter(sources.iter().filter_map(|path| locations.read(path)));
        let mut text = file.format.copy(&texts, file.keys, &mut |key, value| self.clean(key, value));
        text += &file.format.note(&texts, file.keys, &text);
        // Otherwise pnpm makes a store in the project, since it cannot link from HOME.
        match file.at {
            PNPM_RC => text += &format!("store-dir={}\n", caches::pnpm_store_setting(locations)),
            PNPM_YAML => {
                text += &format!("storeDir: {}\n", Value::from(caches::pnpm_store_setting(locations)))
            }
            _ => {}
        }
        if !text.is_empty() {
            self.mounts.push(Mount::new(locations.home().join(at), Content::File(text)));
        }
        // All of `/usr` is shown.
        let shown = sources.iter().filter(|path| path.starts_with("/usr")).flat_map(|path| real_path(path));
        self.mounts.extend(shown.map(|path| Mount::new(path, Content::HiddenIfPresent)));
    }

    fn clean(&mut self, key: &str, value: &str) -> Option<String> {
        // conda's `ssl_verify` can also be a word.
        if !CERTIFICATE_KEYS.contains(&key) || !value.contains('/') {
            return Some(without_logins(value));
        }
        let path = self.locations.host.places.with_home(value.as_ref());
        // Several files often name one bundle, which is then mounted once.
        let number = self.bundles.len();
        let number = *self.bundles.entry(path.clone()).or_insert(number);
        let mount = certificates::bundle(
            self.locations.host,
            &path,
            &format!("registry-{number}"),
            Some(self.locations.workspace),
        )?;
        let at = mount.at.to_str()?.to_owned();
        self.mounts.push(mount);
        Some(at)
    }
}

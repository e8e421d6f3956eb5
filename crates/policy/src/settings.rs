//! The user's `config.toml`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;

use crate::{HostRule, Places};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    version: Option<u32>,
    /// Hosts that commands may reach.
    pub hosts: Vec<HostRule>,
    /// Folders outside the workspace that commands may read.
    pub read: Vec<PathBuf>,
    runtimes: Runtimes,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Runtimes {
    claude: RuntimeSettings,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuntimeSettings {
    pub command: Option<PathBuf>,
    pub base_url: Option<BaseUrl>,
    pub billing: Billing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Billing {
    #[default]
    Subscription,
    Api,
}

/// The address of a gateway to the model.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct BaseUrl {
    pub url: String,
    pub host: HostRule,
}

impl TryFrom<String> for BaseUrl {
    type Error = String;

    fn try_from(url: String) -> Result<Self, String> {
        let host = url.split_once("://").and_then(|(scheme, rest)| {
            let port = [("http", 80), ("https", 443)].into_iter().find(|(name, _)| *name == scheme)?.1;
            let authority = rest.split('/').next().filter(|authority| !authority.contains('*'))?;
            Some(authority.parse::<HostRule>().ok()?.or_port(port))
        });
        let host = host.ok_or("write the whole address, such as `https://gateway.example.com`")?;
        Ok(Self { url, host })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", file.display())]
pub struct SettingsError {
    file: PathBuf,
    problem: String,
}

impl Settings {
    /// A missing file means the defaults.
    pub fn load(places: &Places) -> Result<Self, SettingsError> {
        let file = places.config_file();
        let parsed = match fs::read_to_string(&file) {
            Ok(text) => Self::parse(&text, &places.home),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error.to_string()),
        };
        parsed.map_err(|problem| SettingsError { file, problem })
    }

    fn parse(text: &str, home: &Path) -> Result<Self, String> {
        let mut settings: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        if let Some(version) = settings.version.filter(|&version| version != FORMAT_VERSION) {
            return Err(format!("this hobble reads settings of version {FORMAT_VERSION}, not {version}"));
        }
        for path in settings.read.iter_mut().chain(&mut settings.runtimes.claude.command) {
            if let Ok(rest) = path.strip_prefix("~") {
                *path = home.join(rest);
            } else if path.is_relative() {
                return Err(format!("`{}` must start with `/` or `~/`", path.display()));
            }
        }
        Ok(settings)
    }

    pub fn claude(&self) -> &RuntimeSettings {
        &self.runtimes.claude
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Settings, String> {
        Settings::parse(text, "/home/u".as_ref())
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let text =
            "\u{feff}read = ['~/données']\r\n[runtimes.claude]\r\nbase_url = 'https://example.com/v'\r\n";
        let settings = parse(text).unwrap();
        assert_eq!(settings.read, [Path::new("/home/u/données")]);
        assert_eq!(settings.claude().base_url.as_ref().unwrap().host.to_string(), "example.com:443");
    }

    #[test]
    fn mistakes_are_named() {
        for (text, expected) in [
            ("\nhost = []", "line 2"),
            ("hosts = ['https://example.com']", "no scheme or path"),
            ("read = ['docs']", "must start with"),
            ("version = 2", "version 1, not 2"),
            ("[runtimes.claude]\nbase_url = 'example.com'", "whole address"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}

//! The user's `config.toml`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

use super::file::Source;
use super::models::{ChatSettings, ProviderSettings};
use super::runtimes::{DefinedRuntime, Runtimes};
use super::tools::{ToolName, ToolSettings};
use super::{DashboardUrl, ProgramRules, SettingsError};
use crate::grant::{Anywhere, is_anchored};
use crate::{Environment, Grant, Hinted, HostRule, Level, Limits, Places, RuntimeName, secrets_in_file};

/// The shortest key that is masked. A shorter one is a local server's placeholder, such as `ollama`, and an ordinary
/// word.
const MIN_KEY_BYTES: usize = 10;
const DEFAULT_MAX_TASKS: usize = 4;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub(super) level: Option<Level>,
    hosts: Vec<HostRule>,
    read: Vec<UserPath>,
    allow: Vec<Anywhere>,
    pub(super) rules: ProgramRules,
    pub(super) limits: Limits,
    pub store: StoreSettings,
    runtimes: Runtimes,
    mcp: BTreeMap<String, McpSettings>,
    pub chat: ChatSettings,
    pub providers: BTreeMap<String, ProviderSettings>,
    /// Whether the weaker sandbox may stand in where namespaces are refused.
    pub allow_landlock: bool,
    /// Whether commands on macOS may have the system check certificates.
    pub allow_trustd: bool,
    tools: BTreeMap<ToolName, ToolSettings>,
    /// A line of shell that tells the user that a run needs them, or has ended.
    pub notify: Option<String>,
    /// Where the user's tunnel or reverse proxy serves the dashboard.
    pub dashboard_url: Option<DashboardUrl>,
    /// How long a run may wait for usage limits and outages.
    #[serde(with = "jiff::fmt::serde::unsigned_duration::friendly::compact::optional")]
    pub max_wait: Option<std::time::Duration>,
    max_tasks: Option<NonZeroUsize>,
    /// The providers' keys, the MCP servers' tokens, and those in the `.env` beside the file.
    #[serde(skip)]
    pub secrets: Vec<String>,
    /// The variables of that `.env`.
    #[serde(skip)]
    pub beside: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreSettings {
    quota: Option<ByteSize>,
}

impl StoreSettings {
    /// The disk space for each workspace's restore points.
    pub fn quota(&self) -> u64 {
        self.quota.unwrap_or(ByteSize::gib(20)).0
    }
}

/// What the sandbox of one of the user's MCP servers gets.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpSettings {
    pub hosts: Vec<HostRule>,
    pub read: Vec<UserPath>,
    pub variables: BTreeMap<String, String>,
    /// For the built-in agent: a line of shell that starts it, or else its address and a bearer token.
    pub command: Option<String>,
    pub url: Option<BaseUrl>,
    pub token: Option<String>,
}

/// A path that means the same wherever hobble is started.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "PathBuf")]
pub struct UserPath(pub(super) PathBuf);

impl UserPath {
    pub fn absolute(&self, places: &Places) -> PathBuf {
        places.with_home(&self.0)
    }
}

impl TryFrom<PathBuf> for UserPath {
    type Error = String;

    fn try_from(path: PathBuf) -> Result<Self, String> {
        if is_anchored(&path) {
            Ok(Self(path))
        } else {
            Err(format!("`{}` must start with `/` or `~/`", path.display()))
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuntimeSettings {
    pub command: Option<UserPath>,
    pub base_url: Option<BaseUrl>,
    pub billing: Billing,
    /// The runtime that takes over at a usage limit.
    pub fallback: Option<RuntimeName>,
    /// More wordings by which to know a usage limit, and an outage. `*` is any text.
    pub limit_phrases: Vec<String>,
    pub outage_phrases: Vec<String>,
    #[serde(with = "jiff::fmt::serde::unsigned_duration::friendly::compact::optional")]
    pub silence: Option<Duration>,
}

impl RuntimeSettings {
    /// How long a CLI may say nothing before it counts as hung.
    pub fn silence(&self) -> Duration {
        self.silence.unwrap_or(Duration::from_mins(15))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Billing {
    /// A subscription if the user has one.
    #[default]
    #[serde(skip)]
    Unset,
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

impl Settings {
    /// Loads the user's settings. A missing file means the defaults.
    pub fn load(places: &Places, environment: &Environment) -> Result<Self, SettingsError> {
        let beside = Source::read(places.config_file().with_file_name(".env"))?;
        // dotenvy's own message would show the line, secret and all.
        let in_file = dotenvy::from_read_iter(beside.text.trim_start_matches('\u{feff}').as_bytes())
            .collect::<Result<BTreeMap<_, _>, _>>()
            .map_err(|_| {
                SettingsError::new(&beside.path, "every line must be NAME=value, quoted if it has spaces")
            })?;
        let variables = |name: &str| {
            let value = environment.get(name).or(in_file.get(name).map(String::as_str));
            let hint = || format!("set it in the environment, or in {}", beside.path.display());
            value.map(str::to_owned).ok_or_else(|| Hinted::new(format!("`${{{name}}}` is not set"), hint()))
        };
        let settings: Self = Source::read(places.config_file())?.parse(Some(&variables))?;
        let keys = settings.providers.values().map(|provider| &provider.api_key);
        let keys = keys.chain(settings.mcp.values().map(|server| &server.token)).flatten();
        let mut secrets = secrets_in_file(beside.text.as_bytes());
        secrets.extend(keys.filter(|key| key.len() >= MIN_KEY_BYTES).cloned());
        Ok(Self { secrets, beside: in_file, ..settings })
    }

    /// How many agents may work on tasks at once, on the whole machine.
    pub fn max_tasks(&self) -> usize {
        self.max_tasks.map_or(DEFAULT_MAX_TASKS, NonZeroUsize::get)
    }

    pub fn fallback(&self, runtime: &RuntimeName) -> Option<&RuntimeName> {
        match runtime {
            RuntimeName::Claude => self.claude().fallback.as_ref(),
            RuntimeName::Codex => self.codex().fallback.as_ref(),
            RuntimeName::Builtin => None,
            RuntimeName::Defined(_) => self.runtimes.defined.get(runtime)?.common.fallback.as_ref(),
        }
    }

    pub fn claude(&self) -> &RuntimeSettings {
        &self.runtimes.claude
    }

    pub fn codex(&self) -> &RuntimeSettings {
        &self.runtimes.codex
    }

    /// Every runtime that can be named.
    pub fn runtimes(&self) -> impl Iterator<Item = RuntimeName> {
        RuntimeName::OWN.into_iter().chain(self.runtimes.defined.keys().cloned())
    }

    pub fn defined_runtimes(&self) -> &BTreeMap<RuntimeName, DefinedRuntime> {
        &self.runtimes.defined
    }

    pub fn mcp_servers(&self) -> impl Iterator<Item = &str> {
        self.mcp.keys().map(String::as_str)
    }

    pub fn mcp(&self, server: &str) -> McpSettings {
        self.mcp.get(server).cloned().unwrap_or_default()
    }

    pub fn tools(&self) -> impl Iterator<Item = (&str, &ToolSettings)> {
        self.tools.iter().map(|(name, tool)| (name.0.as_str(), tool))
    }

    pub(super) fn grants(&self) -> impl Iterator<Item = Grant> {
        grants(&self.hosts, &self.read).chain(self.allow.iter().map(|grant| grant.0.clone()))
    }
}

pub(super) fn grants(hosts: &[HostRule], read: &[UserPath]) -> impl Iterator<Item = Grant> {
    hosts.iter().cloned().map(Grant::Host).chain(read.iter().map(|folder| Grant::Read(folder.0.clone())))
}

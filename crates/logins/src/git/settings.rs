//! Git's settings, as they stood when the command was judged.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::lfs::Operation;
use super::stored::StoredLogins;
use super::transport::SSH;
use super::{Remote, lfs};
use crate::Place;
use crate::host_programs::{HostPrograms, output};
use crate::shim::SHIMS;
use hobble_mounts::{GitFolders, git_config};
use hobble_policy::logins::{git_config_without_logins, without_url_logins};

/// Starts a comment in a repository's settings, which goes on with a remote's name and address.
pub const ADDED_REMOTE: &str = "# No standing grant of hobble's covers this remote, which a command added: ";

/// Keys and values, in the order in which git read them.
#[derive(Default)]
pub(crate) struct Config(pub(crate) Vec<(String, String)>);

impl Config {
    /// Git only parses here: it is in no repository, and follows no `include` of a file that it is given.
    pub(crate) fn list(programs: &HostPrograms, git: &Path, source: &[&str]) -> Option<Self> {
        let listing = programs.output(git, &[&["config", "-z"], source].concat(), "")?;
        Some(Self::parse(&listing))
    }

    /// What `git config -z` prints.
    pub(crate) fn parse(listing: &str) -> Self {
        let entries =
            listing.split_terminator('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        Self(entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    pub(crate) fn all(&self, key: &str) -> impl Iterator<Item = &str> {
        let key = key.to_owned();
        self.0.iter().filter(move |(name, _)| *name == key).map(|(_, value)| value.as_str())
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.all(key).last()
    }
}

pub(crate) struct Git {
    pub(crate) program: PathBuf,
    /// Where git's own transports are.
    programs: String,
    pub(crate) user: Config,
    /// Only the project's own file, which no command can change unasked. Its addresses are as commands see them.
    pub(crate) project: Config,
    pub(crate) stored: StoredLogins,
    pub(crate) branch: Option<String>,
    /// The remotes that commands have added, each with its address.
    added: Vec<String>,
}

impl Git {
    pub(crate) fn load(
        Place { programs, git_folders: folders, git_settings, git_configs, .. }: &Place,
    ) -> Option<Self> {
        let program = programs.find("git")?;
        let of_project = |folders: &GitFolders| {
            Config::list(programs, &program, &["--list", "--file", folders.common.join("config").to_str()?])
        };
        let text =
            folders.and_then(|folders| git_config::read(&folders.common.join("config"))).unwrap_or_default();
        let Config(project) = folders.and_then(of_project).unwrap_or_default();
        let plain = project.iter().map(|(key, value)| (without_url_logins(key), without_url_logins(value)));
        let mut git = Self {
            programs: programs.output(&program, &["--exec-path"], "")?.trim().to_owned(),
            user: Config(git_settings.with_logins().to_vec()),
            project: Config(plain.collect()),
            stored: StoredLogins::default(),
            branch: folders.and_then(|folders| programs.branch(&folders.own)),
            added: text
                .lines()
                .filter_map(|line| line.strip_prefix(ADDED_REMOTE))
                .map(without_url_logins)
                .collect(),
            program,
        };
        // The project's own come first. Those of the run's start have what it includes from outside the workspace.
        let local = git_settings.iter().filter(|setting| setting.is_local);
        let local = Config(local.map(|setting| (setting.key.clone(), setting.value.clone())).collect());
        let has_login = |file: &PathBuf| {
            git_config::read(file).and_then(|text| git_config_without_logins(&text)).is_some()
        };
        let files = git_configs().into_iter().filter(has_login);
        let files = files
            .filter_map(|file| Config::list(programs, &git.program, &["--list", "--file", file.to_str()?]));
        let remotes = Vec::from_iter(git.remotes());
        for config in Vec::from_iter([Config(project), local].into_iter().chain(files)) {
            git.stored.add_users(&config);
            git.stored.add_headers(&config, &remotes);
        }
        git.stored.add_users(&git.user);
        Some(git)
    }

    /// The login for an HTTP remote, as a credential helper gives it. It is never put in an address, which git would
    /// print in its errors.
    pub(crate) fn login(
        &self,
        programs: &HostPrograms,
        remote: &Remote,
        operation: Operation,
    ) -> Option<String> {
        let fill = |user: Option<String>| {
            let url = Remote { user, ..remote.clone() }.url();
            self.output(programs, &["credential", "fill"], &format!("url={url}\n"))
        };
        // A name alone is an account's if a helper has its password, and otherwise a token.
        let with = |user: &str| fill(Some(user.to_owned())).or_else(|| fill(Some(format!("{user}:"))));
        match self.stored.user(remote, operation).filter(|_| remote.user.is_none()) {
            Some(user) => with(user),
            None => fill(remote.user.clone()).or_else(|| with(self.stored.user_on_host(remote)?)),
        }
    }

    /// What the user's git prints, in no repository, with the settings that they have in this project.
    pub(crate) fn output(&self, programs: &HostPrograms, arguments: &[&str], input: &str) -> Option<String> {
        let settings = Vec::from_iter(self.user.0.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        let mut git = programs.command(&self.program);
        git.envs(as_variables(&settings))
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1");
        output(git.args(arguments), input)
    }

    /// Git looks for a transport in its own folder, and then on PATH.
    pub(crate) fn add_variables(&self, variables: &mut BTreeMap<String, String>) {
        variables.entry("PATH".into()).or_default().push_str(&format!(":{}", self.programs));
        let has_own_agent = [&self.user, &self.project]
            .iter()
            .any(|config| config.get("lfs.standalonetransferagent").is_some());
        let for_lfs: &[_] = if has_own_agent { &[] } else { &lfs::SETTINGS };
        variables.extend(as_variables(&[&[("protocol.version", "2")], for_lfs].concat()));
        let fixed = [
            ("GIT_EXEC_PATH", SHIMS),
            ("GIT_SSH_COMMAND", SSH),
            ("GIT_SSH_VARIANT", "ssh"),
            ("GIT_TRACE2", "/dev/null"),
        ];
        variables.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }

    /// The user's `url.*.insteadOf`, but for those that hold a login.
    fn rewrites(&self) -> impl Iterator<Item = &(String, String)> {
        self.user
            .0
            .iter()
            .filter(|(key, _)| key.starts_with("url.") && !(key.contains('@') && key.contains("http")))
    }

    fn rewritten(&self, url: &str, by: &str) -> Option<String> {
        let fits = self.rewrites().chain(&self.project.0).filter_map(|(key, start)| {
            Some((key.strip_prefix("url.")?.strip_suffix(by)?, url.strip_prefix(start)?))
        });
        fits.min_by_key(|(_, rest)| rest.len()).map(|(base, rest)| format!("{base}{rest}"))
    }

    /// Where a remote's name, or an address, leads a fetch.
    pub(crate) fn fetch_url(&self, name: &str) -> String {
        let url = self.project.all(&format!("remote.{name}.url")).next().unwrap_or(name);
        self.rewritten(url, ".insteadof").unwrap_or_else(|| url.to_owned())
    }

    pub(crate) fn push_url(&self, name: &str) -> String {
        let url = self.project.all(&format!("remote.{name}.url")).next().unwrap_or(name);
        match self.project.all(&format!("remote.{name}.pushurl")).next() {
            Some(url) => self.fetch_url(url),
            None => self.rewritten(url, ".pushinsteadof").unwrap_or_else(|| self.fetch_url(url)),
        }
    }

    pub(crate) fn fetch_address(&self, name: &str) -> Option<Remote> {
        Remote::parse(&self.fetch_url(name))
    }

    pub(crate) fn push_address(&self, name: &str) -> Option<Remote> {
        Remote::parse(&self.push_url(name))
    }

    /// Whether the user has never seen where it leads.
    pub(crate) fn is_added(&self, name: &str) -> bool {
        self.project
            .all(&format!("remote.{name}.url"))
            .any(|url| self.added.contains(&format!("{name} {url}")))
    }

    pub(crate) fn remote_names(&self) -> impl Iterator<Item = &str> {
        self.project.0.iter().filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".url"))
    }

    /// The user's own.
    pub(crate) fn remotes(&self) -> impl Iterator<Item = Remote> {
        self.remote_names().filter(|name| !self.is_added(name)).filter_map(|name| self.fetch_address(name))
    }

    /// The name of the one that `gh` would choose.
    pub(crate) fn forge_remote(&self) -> Option<&str> {
        let keys = self.project.0.iter().map(|(key, _)| key);
        let chosen = keys.filter_map(|key| key.strip_prefix("remote.")?.strip_suffix(".gh-resolved"));
        let mut names = chosen.chain(["upstream", "github", "origin"]).chain(self.remote_names());
        names.find(|name| !self.is_added(name) && self.fetch_address(name).is_some())
    }

    pub(crate) fn forge_repository(&self) -> Option<Remote> {
        self.fetch_address(self.forge_remote()?)
    }
}

pub(crate) fn as_variables(settings: &[(&str, &str)]) -> impl Iterator<Item = (String, String)> {
    let each = settings.iter().enumerate().flat_map(|(index, &(key, value))| {
        [
            (format!("GIT_CONFIG_KEY_{index}"), key.to_owned()),
            (format!("GIT_CONFIG_VALUE_{index}"), value.to_owned()),
        ]
    });
    each.chain([("GIT_CONFIG_COUNT".to_owned(), settings.len().to_string())])
}

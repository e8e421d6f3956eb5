//! Git's settings, as they stood when the command was judged.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use hobble_sandbox::{Content, Mount};

use super::Remote;
use super::transport::SSH;
use crate::host_programs::HostPrograms;
use crate::shim::SHIMS;
use hobble_mounts::GitFolders;

/// Keys and values, in the order in which git read them.
#[derive(Default)]
pub(crate) struct Config(pub(crate) Vec<(String, String)>);

impl Config {
    /// Git only parses here: it is in no repository, and follows no `include` of a file that it is given.
    pub(crate) fn list(programs: &HostPrograms, git: &Path, source: &[&str], input: &str) -> Option<Self> {
        let listing = programs.output(git, &[&["config", "-z"], source].concat(), input)?;
        let entries =
            listing.split_terminator('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        Some(Self(entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()))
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
    /// Only the project's own file, which no command can change unasked.
    pub(crate) project: Config,
    pub(crate) branch: Option<String>,
}

impl Git {
    pub(crate) fn load(programs: &HostPrograms, folders: Option<&GitFolders>) -> Option<Self> {
        let program = programs.find("git")?;
        let of_project = |folders: &GitFolders| {
            Config::list(
                programs,
                &program,
                &["--list", "--file", folders.common.join("config").to_str()?],
                "",
            )
        };
        let branch = |folders: &GitFolders| {
            let head = Some(folders.own.join("HEAD"))
                .filter(|head| head.symlink_metadata().is_ok_and(|m| m.is_file() && m.len() < 1024))?;
            Some(fs::read_to_string(head).ok()?.trim().strip_prefix("ref: refs/heads/")?.to_owned())
        };
        Some(Self {
            programs: programs.output(&program, &["--exec-path"], "")?.trim().to_owned(),
            user: Config::list(programs, &program, &["--list"], "").unwrap_or_default(),
            project: folders.and_then(of_project).unwrap_or_default(),
            branch: folders.and_then(branch),
            program,
        })
    }

    /// Git's scripts look for this beside the shims.
    pub(crate) fn mount(&self) -> Mount {
        let [at, target] = [SHIMS, &self.programs].map(|folder| Path::new(folder).join("git-sh-i18n"));
        Mount::new(at, Content::Link(target))
    }

    /// Git looks for a transport in its own folder, and then on PATH.
    pub(crate) fn add_variables(&self, variables: &mut BTreeMap<String, String>) {
        variables.entry("PATH".into()).or_default().push_str(&format!(":{}", self.programs));
        variables.extend(as_variables(&[("protocol.version", "2")]));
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
    pub(crate) fn fetch_address(&self, name: &str) -> Option<Remote> {
        let url = self.project.all(&format!("remote.{name}.url")).next().unwrap_or(name);
        Remote::parse(self.rewritten(url, ".insteadof").as_deref().unwrap_or(url))
    }

    pub(crate) fn push_address(&self, name: &str) -> Option<Remote> {
        let url = self.project.all(&format!("remote.{name}.url")).next().unwrap_or(name);
        match self.project.all(&format!("remote.{name}.pushurl")).next() {
            Some(url) => self.fetch_address(url),
            None => self
                .rewritten(url, ".pushinsteadof")
                .map_or(self.fetch_address(url), |url| Remote::parse(&url)),
        }
    }

    pub(crate) fn remotes(&self) -> impl Iterator<Item = Remote> {
        let names =
            self.project.0.iter().filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".url"));
        names.filter_map(|name| self.fetch_address(name))
    }

    /// The one that `gh` would choose.
    pub(crate) fn forge_repository(&self) -> Option<Remote> {
        let chosen = self
            .project
            .0
            .iter()
            .filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".gh-resolved"));
        let mut usual =
            chosen.chain(["upstream", "github", "origin"]).filter_map(|name| self.fetch_address(name));
        usual.next().or_else(|| self.remotes().next())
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

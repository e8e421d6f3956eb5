//! `gh` gets one host's token and none of the user's other settings, so no alias or extension runs.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::Path;

use hobble_guard::{Invocation, Purpose};
use hobble_sandbox::{Content, Mount};

use super::Login;
use crate::git::Git;
use crate::host_programs::HostPrograms;
use crate::server::Server;

pub(crate) const GITHUB: &str = "github.com";
/// The numbers of the storage accounts in which GitHub Actions keeps its logs, as GitHub's meta API lists them.
/// Anyone can register a name in between.
const LOG_STORES: [Range<usize>; 3] = [0..20, 30..50, 100..200];
const NEED_NO_LOGIN: [&str; 3] = ["gh completion", "gh help", "gh version"];
const DOWNLOADS: [&str; 4] = ["gh pr checkout", "gh release download", "gh repo clone", "gh run download"];

/// The hosts that the user is logged in to.
pub(crate) struct Logins(Vec<String>);

pub(crate) fn only_downloads(call: &Invocation) -> bool {
    DOWNLOADS.contains(&call.name.as_str())
}

impl Logins {
    pub(crate) fn find(programs: &HostPrograms, call: &Invocation) -> Option<Self> {
        let asks_about_gh =
            matches!(call.arguments.last(), Some(Some(word)) if word == "--help" || word == "--version");
        if asks_about_gh || NEED_NO_LOGIN.contains(&call.name.as_str()) {
            return None;
        }
        Some(Self::of_user(programs)).filter(|logins| !logins.0.is_empty())
    }

    pub(crate) fn of_user(programs: &HostPrograms) -> Self {
        let (environment, home) = (&programs.host.environment, &programs.host.places.home);
        let settings = environment.absolute_path("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
        let folder = environment.absolute_path("GH_CONFIG_DIR").unwrap_or_else(|| settings.join("gh"));
        let file = programs.resolve(&folder.join("hosts.yml")).and_then(|file| fs::read_to_string(file).ok());
        let in_file =
            file.iter().flat_map(|text| text.lines()).filter(|line| line.starts_with(char::is_alphanumeric));
        let has = |names: &[&str]| !environment.select(names).is_empty();
        let named = environment.get("GH_HOST").filter(|_| has(&["GH_ENTERPRISE_TOKEN"]));
        let hosts = named.into_iter().chain(has(&["GH_TOKEN", "GITHUB_TOKEN"]).then_some(GITHUB));
        Self(hosts.chain(in_file.filter_map(|line| line.split(':').next())).map(String::from).collect())
    }

    pub(crate) fn has(&self, host: &str) -> bool {
        self.0.iter().any(|own| own == host)
    }

    /// Leaves the one that the call names with `--hostname` or `--repo`, if the user is logged in there.
    pub(crate) fn keep_named(&mut self, call: &Invocation) {
        let mut words =
            call.arguments.iter().flatten().skip_while(|word| *word != "--hostname" && *word != "--repo");
        if let Some(host) = words.nth(1).and_then(|word| word.split('/').next()).filter(|host| self.has(host))
        {
            self.0 = vec![host.to_owned()];
        }
    }

    /// The project's own, if the user is logged in there.
    pub(crate) fn host(&self, git: Option<&Git>) -> &str {
        let own = git.and_then(Git::forge_repository).map(|remote| remote.host);
        let among = |wanted: &str| self.0.iter().find(|host| *host == wanted);
        own.as_deref().and_then(among).or(among(GITHUB)).or(self.0.first()).map_or(GITHUB, String::as_str)
    }

    pub(super) fn login(
        &self,
        server: &Server,
        program: &Path,
        call: &Invocation,
        private: &str,
    ) -> io::Result<Login> {
        let git = server.logins.git.as_ref();
        let host = self.host(git);
        let token = server.programs.output(program, &["auth", "token", "--hostname", host], "");
        let token = token
            .ok_or_else(|| io::Error::other(format!("gh is not logged in to {host}")))?
            .trim()
            .to_owned();
        // In a file, since `--jq` can read variables.
        let files = [
            ("hosts.yml", format!("{host}:\n  oauth_token: {token:?}\n")),
            ("config.yml", "version: \"1\"\n".into()),
        ];
        let mut variables = vec![("GH_CONFIG_DIR", private.to_owned()), ("GH_HOST", host.to_owned())];
        variables.extend(["GH_PROMPT_DISABLED", "GH_NO_UPDATE_NOTIFIER"].map(|name| (name, "1".to_owned())));
        // gh would take the repository from git, whose answers the command can forge.
        if call.purpose == Purpose::OpenPullRequest {
            let own = git
                .and_then(Git::forge_repository)
                .ok_or_else(|| io::Error::other("this project has no remote"))?;
            variables.push((
                "GH_REPO",
                format!("{host}/{}", own.path.trim_start_matches('/').trim_end_matches(".git")),
            ));
        }
        let mut hosts =
            vec![if host == GITHUB { host.to_owned() } else { format!("{host}:443") }, format!("*.{host}")];
        hosts.extend((host == GITHUB).then(|| "*.githubusercontent.com".to_owned()));
        if host == GITHUB && server.logins.is_confirmed {
            let numbers = LOG_STORES.into_iter().flatten();
            hosts.extend(numbers.map(|number| format!("productionresultssa{number}.blob.core.windows.net")));
        }
        Ok(Login {
            mounts: files
                .map(|(name, text)| Mount::new(Path::new(private).join(name), Content::File(text)))
                .into(),
            hosts: hosts.iter().filter_map(|host| host.parse().ok()).collect(),
            variables: variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            secrets: vec![token],
        })
    }
}

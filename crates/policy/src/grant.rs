//! Every yes that can be given ahead. What has no variant here can be allowed only when it is asked.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::host::DOCKER_PORTS;
use crate::{Explain, HostRule, InvalidHost};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Grant {
    Host(HostRule),
    /// A path to read, absolute or starting with `~`.
    Read(PathBuf),
    /// A folder to work in besides the project, as a workspace of its own.
    Write(PathBuf),
    /// An MCP tool, as `SERVER/TOOL`.
    Mcp(String),
    /// A program's login, for calls that only read.
    Login(String),
    /// The project's declared dependencies.
    Install,
    /// Comes with `install` for one run, and in no other way.
    AddPackages,
    /// A branch other than the default one, without force, and its pull request.
    Push,
    /// A path relative to the workspace.
    EnvFile(PathBuf),
    Variable(String),
    /// A port of the sandbox, on the machine's loopback.
    Publish(u16),
    /// A port of the machine's loopback, in the sandbox.
    Connect(u16),
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(host) => write!(f, "host {host}"),
            Self::Read(path) => write!(f, "read {}", path.display()),
            Self::Write(path) => write!(f, "write {}", path.display()),
            Self::Mcp(tool) => write!(f, "mcp {tool}"),
            Self::Login(program) => write!(f, "login {program}"),
            Self::Install | Self::AddPackages => f.write_str("install"),
            Self::Push => f.write_str("push"),
            Self::EnvFile(path) => write!(f, "env-file {}", path.display()),
            Self::Variable(name) => write!(f, "variable {name}"),
            Self::Publish(port) => write!(f, "publish {port}"),
            Self::Connect(port) => write!(f, "connect {port}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Extent {
    Run,
    Project,
    Everywhere,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum InvalidGrant {
    #[error("`{0}` cannot be allowed ahead")]
    #[diagnostic(help(
        "what can is `host NAME`, `read DIR`, `write DIR`, `login TOOL`, `mcp SERVER/TOOL`, `install`, \
         `push`, `env-file FILE`, `variable NAME`, `publish PORT` and `connect PORT`. Deployments, wiping a database, Docker, force pushes and other \
         secrets are asked about each time"
    ))]
    Never(String),
    #[error("`{grant}` cannot be allowed ahead: {why}")]
    Unfit { grant: String, why: &'static str },
    #[error("`{0}` can be allowed for one project or one run, and not everywhere")]
    #[diagnostic(help("run `hobble allow {0}` in the project"))]
    TooWide(Grant),
    #[error("`{0}` cannot be allowed by a file of the project")]
    #[diagnostic(help("remove it, and run `hobble allow {0}` or give `--add-dir`"))]
    NotByFile(Grant),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Host(#[from] InvalidHost),
}

/// Variables that hold an agent's login or switch it to metered billing.
const LOGIN_PREFIXES: [&str; 4] = ["ANTHROPIC_", "CLAUDE_", "CODEX_", "OPENAI_API_KEY"];
const DOCKERS: &str = "that is Docker's port, and whoever reaches it owns the machine";
pub const CONTAINER_TOOLS: [&str; 2] = ["docker", "docker-compose"];
const LIVE_WORDS: [&str; 5] = ["live", "prd", "prod", "production", "staging"];

/// Clouds, code hosts and registries, whose logins reach what is live.
const ACCOUNTS: [&str; 19] = [
    "aws",
    "azure",
    "cargo",
    "cloudflare",
    "digitalocean",
    "docker",
    "fly",
    "gcp",
    "gh",
    "github",
    "gitlab",
    "google",
    "heroku",
    "netlify",
    "npm",
    "pypi",
    "twine",
    "vault",
    "vercel",
];

/// Whether a path means the same wherever hobble is started.
pub(crate) fn is_anchored(path: &Path) -> bool {
    path.is_absolute() || path.starts_with("~")
}

fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(['.', '-', '_', '/']).map(str::to_lowercase)
}

fn is_live(name: &str) -> bool {
    words(name).any(|word| LIVE_WORDS.contains(&word.as_str()))
}

fn is_account_login(name: &str) -> bool {
    words(name).next().is_some_and(|first| ACCOUNTS.contains(&first.as_str()))
        && words(name).any(|word| ["credentials", "key", "password", "token"].contains(&word.as_str()))
}

impl Grant {
    pub fn fits(&self, extent: Extent) -> bool {
        match self {
            Self::Host(_) | Self::Read(_) | Self::Login(_) | Self::Mcp(_) => true,
            Self::Install | Self::Push | Self::EnvFile(_) | Self::Variable(_) => extent != Extent::Everywhere,
            Self::Write(_) | Self::Publish(_) | Self::Connect(_) => extent != Extent::Everywhere,
            Self::AddPackages => extent == Extent::Run,
        }
    }

    /// Fails for a host that no grant may open.
    pub fn host(rule: HostRule) -> Result<Self, InvalidGrant> {
        if rule.is_dockers() {
            return Err(InvalidGrant::Unfit { grant: Self::Host(rule).to_string(), why: DOCKERS });
        }
        Ok(Self::Host(rule))
    }

    /// Fails for any file but a development env file in the project.
    pub fn env_file(path: &Path) -> Result<Self, InvalidGrant> {
        let path = path.strip_prefix(".").unwrap_or(path);
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let why = if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            "name the file from the top of the project"
        } else if !(name.starts_with(".env") || name.ends_with(".env") || name == ".dev.vars") {
            "it is no env file"
        } else if is_live(&path.to_string_lossy()) {
            "only a development env file can be"
        } else {
            return Ok(Self::EnvFile(path.into()));
        };
        Err(InvalidGrant::Unfit { grant: Self::EnvFile(path.into()).to_string(), why })
    }
}

impl FromStr for Grant {
    type Err = InvalidGrant;

    fn from_str(text: &str) -> Result<Self, InvalidGrant> {
        let text = text.trim();
        let (kind, value) =
            text.split_once([' ', '=']).map_or((text, ""), |(kind, value)| (kind, value.trim()));
        let require = |holds: bool, why: &'static str| {
            if holds { Ok(()) } else { Err(InvalidGrant::Unfit { grant: text.to_owned(), why }) }
        };
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b))
        };
        let path = Path::new(value);
        Ok(match (kind, value) {
            ("install", "") => Self::Install,
            ("push", "") => Self::Push,
            ("host", _) => Self::host(value.parse()?)?,
            ("publish" | "connect", _) => {
                let port = value.parse().unwrap_or_default();
                require(port > 0, "name one port, from 1 to 65535")?;
                require(!DOCKER_PORTS.contains(&port), DOCKERS)?;
                if kind == "publish" { Self::Publish(port) } else { Self::Connect(port) }
            }
            ("read", _) => {
                require(is_anchored(path), "the folder must start with `/` or `~/`")?;
                Self::Read(path.into())
            }
            ("write", _) => {
                require(!value.is_empty(), "name a folder")?;
                Self::Write(path.into())
            }
            ("login", _) => {
                require(is_name(value), "name one program, as `login gh`")?;
                require(!CONTAINER_TOOLS.contains(&value), "its socket means the whole machine")?;
                Self::Login(value.into())
            }
            ("mcp", _) => {
                let is_one_tool =
                    value.split_once('/').is_some_and(|(server, tool)| is_name(server) && is_name(tool));
                require(is_one_tool, "name one tool, as `mcp SERVER/TOOL`")?;
                Self::Mcp(value.into())
            }
            ("env-file", _) => Self::env_file(path)?,
            ("variable", _) => {
                require(is_name(value), "name one variable")?;
                let is_login =
                    LOGIN_PREFIXES.iter().any(|start| value.to_ascii_uppercase().starts_with(start));
                require(!is_login, "an agent's login is never shown to commands")?;
                require(!is_live(value), "only a development variable can be")?;
                require(
                    !is_account_login(value),
                    "it is the login of an account, which `[tools]` can lend to one program",
                )?;
                Self::Variable(value.into())
            }
            _ => return Err(InvalidGrant::Never(text.to_owned())),
        })
    }
}

impl TryFrom<String> for Grant {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::from_str(&text).map_err(|error| error.explain())
    }
}

impl From<Grant> for String {
    fn from(grant: Grant) -> Self {
        grant.to_string()
    }
}

/// A grant that may hold in every project.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Grant")]
pub(crate) struct Anywhere(pub(crate) Grant);

impl Anywhere {
    pub(crate) fn new(grant: Grant) -> Result<Self, InvalidGrant> {
        if grant.fits(Extent::Everywhere) { Ok(Self(grant)) } else { Err(InvalidGrant::TooWide(grant)) }
    }
}

impl TryFrom<Grant> for Anywhere {
    type Error = String;

    fn try_from(grant: Grant) -> Result<Self, String> {
        Self::new(grant).map_err(|error| error.explain())
    }
}

/// A grant that a file of the repository may ask for.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Requested(pub Grant);

impl FromStr for Requested {
    type Err = InvalidGrant;

    fn from_str(text: &str) -> Result<Self, InvalidGrant> {
        match text.parse()? {
            grant @ Grant::Write(_) => Err(InvalidGrant::NotByFile(grant)),
            grant => Ok(Self(grant)),
        }
    }
}

impl TryFrom<String> for Requested {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::from_str(&text).map_err(|error| error.explain())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_reads_back_as_it_is_written() {
        for text in
            ["host *.example.com", "read ~/a b", "mcp docs/search", "install", "env-file web/.env.local"]
        {
            assert_eq!(text.parse::<Grant>().unwrap().to_string(), text);
        }
        assert_eq!(" variable=PORT ".parse::<Grant>().unwrap(), Grant::Variable("PORT".into()));
    }

    #[test]
    fn what_is_never_given_ahead_cannot_be_written() {
        for text in include_str!("cases/never-ahead.txt").lines() {
            assert!(text.parse::<Grant>().is_err(), "{text}");
        }
    }
}

//! Where the user's own git would push, and where their `gh` would open a pull request. It reads only settings.

use std::path::{Path, PathBuf};

use hobble_policy::{Hinted, printable_line};

use crate::Place;
use crate::git::{Git, Remote, Scheme};
use crate::host_programs::HostPrograms;
use crate::tools::gh::{GITHUB, Logins};

pub struct Destination {
    /// The name of the remote that gets the push.
    pub remote: String,
    /// Where that leads, without any password.
    pub address: String,
    /// What `git fetch` takes for that same repository, which a `pushurl` may set apart from the remote's own.
    pub source: String,
    /// The name of the remote that has the base branch. With a fork, it is another.
    pub base_remote: String,
    /// Those of the two that are folders on this machine.
    pub folders: Vec<PathBuf>,
    /// The error says why no pull request can be opened.
    pub repository: Result<ForgeRepository, Hinted>,
}

/// The repository on GitHub that gets a pull request.
pub struct ForgeRepository {
    pub host: String,
    /// As `OWNER/NAME`.
    pub name: String,
    /// Set if the push goes to a fork.
    pub fork_owner: Option<String>,
}

impl Destination {
    /// For work that started from `branch`, in the checkout at `root`. `named` is the user's choice of a remote.
    pub fn find(place: &Place, root: &Path, branch: &str, named: Option<&str>) -> Result<Self, Hinted> {
        if place.offline {
            return Err(Hinted::new("hobble is offline, so it uses no login", "leave out `--offline`"));
        }
        let git = Git::load(place).ok_or_else(|| Hinted::new("git is not installed", "install it"))?;
        let remote = choose_remote(&git, branch, named)?;
        let folder = |url: &str| root.join(url.trim_start_matches("file://")).canonicalize().ok();
        let url = git.push_url(remote);
        let address = match (Remote::parse(&url), folder(&url)) {
            (Some(address), _) if place.has_own_root => address.to_string(),
            (Some(_), _) => {
                let why = "this machine's sandbox cannot carry your login";
                return Err(Hinted::new(why, "`hobble doctor` says how to get one that can"));
            }
            (None, Some(folder)) => folder.to_string_lossy().into_owned(),
            (None, None) => {
                let why = format!("the remote `{remote}` is no HTTP or SSH address, and no folder");
                return Err(Hinted::new(why, "`git remote -v` shows it, and `--remote` names another"));
            }
        };
        let written = |name: &str| Remote::parse(git.project.get(&format!("remote.{name}.url"))?);
        let on_forge = |address: Option<Remote>| Some(locate(&place.programs, &address?));
        let head = on_forge(git.push_address(remote).or_else(|| written(remote)));
        let base_of = |name: &str| on_forge(git.fetch_address(name).or_else(|| written(name)));
        let host_of = |found: &Option<(String, String)>| found.as_ref().map(|(host, _)| host.clone());
        let is_beside = |name: &&str| head.is_some() && host_of(&base_of(name)) == host_of(&head);
        let base_remote = git.forge_remote().filter(is_beside).unwrap_or(remote);
        let base = base_of(base_remote).filter(|_| is_beside(&base_remote)).or(head.clone());
        Ok(Self {
            source: if git.fetch_url(remote) == url { remote.to_owned() } else { address.clone() },
            folders: [url, git.fetch_url(base_remote)].iter().filter_map(|url| folder(url)).collect(),
            repository: forge_repository(&place.programs, remote, head.zip(base)),
            remote: remote.to_owned(),
            base_remote: base_remote.to_owned(),
            address,
        })
    }
}

/// As git does, but a remote that a command has added is taken only by its name.
fn choose_remote<'a>(git: &'a Git, branch: &str, named: Option<&'a str>) -> Result<&'a str, Hinted> {
    let setting = |key: &str| git.project.get(key).or(git.user.get(key)).filter(|name| *name != ".");
    let names = Vec::from_iter(git.remote_names());
    let only = if let [only] = names[..] { only } else { "origin" };
    let usual = setting(&format!("branch.{branch}.pushremote"))
        .or(setting("remote.pushdefault"))
        .or(setting(&format!("branch.{branch}.remote")));
    let name = named.or(usual).unwrap_or(only);
    let shown = printable_line(name);
    if names.is_empty() {
        Err(Hinted::new("this project has no remote", "add one: git remote add origin ADDRESS"))
    } else if !names.contains(&name) || name.starts_with('-') {
        let hint = format!("`--remote` takes one of these: {}", printable_line(&names.join(", ")));
        Err(Hinted::new(format!("this project has no remote `{shown}`"), hint))
    } else if named.is_none() && git.is_added(name) {
        let hint = format!("see `git remote -v`, and if you mean it, give `--remote {shown}`");
        Err(Hinted::new(format!("a command added the remote `{shown}`, and not you"), hint))
    } else {
        Ok(name)
    }
}

/// An address's host and repository. As `gh` does, it follows an alias in the user's ssh settings.
fn locate(programs: &HostPrograms, address: &Remote) -> (String, String) {
    let ssh = programs.find("ssh").filter(|_| address.scheme == Scheme::Ssh);
    let settings = ssh.and_then(|ssh| programs.output(&ssh, &["-G", &address.host], "")).unwrap_or_default();
    let real = settings.lines().find_map(|line| line.strip_prefix("hostname "));
    let host = match real.filter(|_| !Logins::of_user(programs).has(&address.host)) {
        Some("ssh.github.com") => GITHUB,
        real => real.unwrap_or(&address.host),
    };
    (host.to_owned(), address.path.trim_start_matches('/').trim_end_matches(".git").to_owned())
}

/// `ends` are the host and repository of the push, and then those of the base.
fn forge_repository(
    programs: &HostPrograms,
    remote: &str,
    ends: Option<((String, String), (String, String))>,
) -> Result<ForgeRepository, Hinted> {
    let by_hand = "open it on the forge's own page";
    let Some(((_, head), (host, name))) = ends.filter(|(_, (_, name))| name.split('/').count() == 2) else {
        return Err(Hinted::new(format!("the remote `{remote}` is not a repository on GitHub"), by_hand));
    };
    let is_logged_in = Logins::of_user(programs).has(&host);
    if !is_logged_in && host != GITHUB {
        let hint = format!("{by_hand}. If that is GitHub Enterprise: gh auth login --hostname {host}");
        return Err(Hinted::new(format!("{host} is not GitHub, or gh is not logged in there"), hint));
    }
    if programs.find("gh").is_none() {
        return Err(Hinted::new(
            "gh is not installed",
            "install GitHub's CLI, run `gh auth login`, and try again",
        ));
    }
    if !is_logged_in {
        return Err(Hinted::new(
            format!("gh is not logged in to {host}"),
            "run `gh auth login`, and try again",
        ));
    }
    let owner = head.split('/').next().filter(|_| !head.eq_ignore_ascii_case(&name));
    Ok(ForgeRepository { host, fork_owner: owner.map(str::to_owned), name })
}

//! What one `git push` may change, and where.

use hobble_guard::{Invocation, Purpose};
use std::io;

use super::{Git, Remote};
use crate::server::{Need, Server};

pub(crate) const FINAL: &str = "hobble cannot undo it.";
const TAKE_A_VALUE: [&str; 5] = ["-o", "--push-option", "--repo", "--receive-pack", "--exec"];

#[derive(Clone)]
pub(crate) struct Push {
    /// `None` if the project's settings do not tell yet, or only by a command's word.
    remote: Option<Remote>,
    /// Of branches or tags.
    names: Vec<String>,
    all_branches: bool,
    all_tags: bool,
    has_options: bool,
    purpose: Purpose,
}

/// One change to the remote, as git asks for it.
pub(crate) struct Update {
    pub(crate) name: String,
    /// `None` creates it.
    pub(crate) old: Option<String>,
    /// `None` deletes it.
    pub(crate) new: Option<String>,
}

impl Push {
    pub(crate) fn all(git: &Git, started: &[Invocation], is_asked: bool) -> Vec<Self> {
        let (mut branch, mut pushes) = (git.branch.as_deref(), Vec::new());
        for call in started {
            let mut words = call.arguments.iter().map(Option::as_deref);
            match call.name.as_str() {
                "git push" | "git lfs push" => pushes.push(Self::new(git, call, branch, is_asked)),
                "git checkout" | "git switch" if words.any(|word| matches!(word, Some("-b" | "-c"))) => {
                    branch = words.next().flatten()
                }
                _ => {}
            }
        }
        pushes
    }

    fn new(git: &Git, call: &Invocation, branch: Option<&str>, is_asked: bool) -> Self {
        let mut words =
            call.arguments.iter().map(Option::as_deref).skip_while(|word| *word != Some("push")).skip(1);
        let (mut options, mut operands) = (Vec::new(), Vec::new());
        while let Some(word) = words.next() {
            match word {
                Some(option) if TAKE_A_VALUE.contains(&option) => drop(words.next()),
                Some(option) if option.starts_with('-') => options.push(option),
                operand => operands.push(operand),
            }
        }
        let has = |names: &[&str]| options.iter().any(|option| names.contains(option));
        let of_branch = |key: &str| git.project.get(&format!("branch.{}.{key}", branch?));
        let usual = of_branch("pushremote").or(git.project.get("remote.pushdefault")).or(of_branch("remote"));
        let remote = operands.first().copied().unwrap_or(usual.or(Some("origin")));
        let targets = operands.iter().skip(1).map(|refspec| {
            let target = refspec.and_then(|refspec| refspec.trim_start_matches('+').rsplit(':').next());
            target.filter(|name| !matches!(*name, "HEAD" | "@")).or(branch)
        });
        let implied = branch.filter(|_| operands.len() < 2 && !has(&["--all", "--mirror", "--tags"]));
        Self {
            remote: remote
                .filter(|name| is_asked || !git.is_added(name))
                .and_then(|name| git.push_address(name)),
            names: targets.flatten().chain(implied).map(str::to_owned).collect(),
            all_branches: has(&["--all", "--branches", "--mirror"]),
            all_tags: has(&["--tags", "--follow-tags", "--mirror"]),
            has_options: call
                .arguments
                .iter()
                .flatten()
                .any(|word| word.starts_with("-o") || word.starts_with("--push-option")),
            purpose: call.purpose,
        }
    }

    /// A dry run is no question, and so has no pass.
    fn named_remote(&self) -> Option<&Remote> {
        self.remote.as_ref().filter(|_| self.purpose > Purpose::Read)
    }

    pub(crate) fn goes_to(&self, remote: &Remote) -> bool {
        self.named_remote() == Some(remote)
    }

    pub(crate) fn describe(&self) -> Option<String> {
        self.named_remote().map(|remote| self.describe_to(remote))
    }

    fn describe_to(&self, remote: &Remote) -> String {
        let sets = [(self.all_branches, "every branch"), (self.all_tags, "tags")];
        let sets = sets.into_iter().filter_map(|(is, name)| is.then_some(name));
        let what = self.names.iter().map(String::as_str).chain(sets).collect::<Vec<_>>().join(", ");
        match self.purpose {
            _ if what.is_empty() || self.purpose <= Purpose::Read => {
                format!("{}, to read {remote}", remote.login())
            }
            Purpose::ForcePush => format!("{}, to overwrite or delete {what} at {remote}", remote.login()),
            _ => format!("{}, to push {what} to {remote}", remote.login()),
        }
    }

    /// Uses up one of the command's pushes. One that goes where the question did not say is asked about again.
    pub(crate) fn take(server: &Server, remote: &Remote) -> io::Result<Self> {
        let mut unused = server.unused();
        if unused.pushes.is_empty() {
            return Err(io::Error::other("this command has made every push that it was judged to make"));
        }
        let named = unused.pushes.iter().position(|push| push.goes_to(remote));
        let push = unused.pushes.remove(named.unwrap_or_default());
        drop(unused);
        if named.is_none() {
            let what = "push to an address that no question has named yet";
            server.require(Need { what, gets: push.describe_to(remote), undo: FINAL, grant: None })?;
        }
        Ok(push)
    }

    pub(crate) fn may_force(&self) -> bool {
        self.purpose == Purpose::ForcePush
    }

    pub(crate) fn may_have_options(&self) -> bool {
        self.has_options
    }

    /// `default` is the remote's own word on its default branch.
    pub(crate) fn covers(&self, Update { name, new, .. }: &Update, default: Option<&str>) -> bool {
        let (branch, tag) = (name.strip_prefix("refs/heads/"), name.strip_prefix("refs/tags/"));
        let is_named =
            self.names.iter().any(|named| [Some(name.as_str()), branch, tag].contains(&Some(named)))
                || (self.all_branches && branch.is_some())
                || (self.all_tags && tag.is_some());
        is_named
            && match self.purpose {
                Purpose::ForcePush => true,
                Purpose::Change => new.is_some(),
                Purpose::PushBranch => new.is_some() && branch.is_some() && default != Some(name),
                Purpose::Other | Purpose::Read | Purpose::Install | Purpose::OpenPullRequest => false,
            }
    }
}

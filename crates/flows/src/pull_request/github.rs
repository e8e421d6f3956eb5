//! All that hobble asks of GitHub, through `gh`. Only [`Commands::open`] changes anything there, and nothing merges.

use hobble_broker::ForgeRepository;
use hobble_policy::{Hinted, printable_line};

use super::Plan;
use super::commands::{Commands, quoted};
use super::error::Result;
use super::status::Status;

const STATUS_QUERY: &str = include_str!("status.graphql");
const MAX_LOG_BYTES: usize = 1 << 20;
/// Newer versions of `gh` print a coloured log only with this, which older ones do not know.
const WITH_COLOURS: &str = "--allow-escape-sequences";

/// A pull request's address, such as `https://github.com/OWNER/NAME/pull/1`.
pub(super) struct Address<'a> {
    host: &'a str,
    owner: &'a str,
    name: &'a str,
    number: u64,
}

impl<'a> Address<'a> {
    pub(super) fn parse(url: &'a str) -> Result<Self> {
        let is_plain = url.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":/._-".contains(&byte));
        match Vec::from_iter(url.split('/'))[..] {
            ["https:" | "http:", "", host, owner, name, "pull", number]
                if is_plain && let Ok(number) = number.parse() =>
            {
                Ok(Self { host, owner, name, number })
            }
            _ => {
                let why = format!("gh gave `{:.200}` as the pull request's address", printable_line(url));
                Err(Hinted::new(why, "look for it on the forge's own page").into())
            }
        }
    }

    /// The command that reads `path` of its repository.
    fn get(&self, path: &str) -> String {
        let Self { host, owner, name, .. } = self;
        quoted(&["gh", "api", &format!("repos/{owner}/{name}/{path}"), "--hostname", host])
    }
}

impl Commands<'_> {
    /// Opens the pull request, or finds the one that is open for the branch. Gives its address, and whether it is new.
    pub(super) fn open(&self, repository: &ForgeRepository, plan: &Plan) -> Result<(String, bool)> {
        let ForgeRepository { host, name, fork_owner } = repository;
        let owner = fork_owner.as_ref().map(|owner| format!("{owner}:")).unwrap_or_default();
        let (repository, head) = (format!("{host}/{name}"), format!("{owner}{}", plan.branch));
        let title = format!("--title={}", plan.title);
        let mut words =
            vec!["gh", "pr", "create", "--repo", &repository, "--base", &plan.base, "--head", &head];
        words.extend([&title, "--body-file", "-"].into_iter().chain(plan.is_draft.then_some("--draft")));
        let printed = self.run(&quoted(&words), &plan.body)?;
        let (said, is_new) = match printed.errors.split_once("already exists:\n") {
            Some((_, rest)) if printed.exit != 0 => (rest.to_owned(), false),
            _ => (printed.checked("gh pr create")?, true),
        };
        let url = said.lines().find(|line| line.contains("/pull/")).unwrap_or(&said).trim();
        Address::parse(url).map(|_| (url.to_owned(), is_new))
    }

    pub(super) fn status(&self, Address { host, owner, name, number }: &Address) -> Result<Status> {
        let query = format!("query={}", Vec::from_iter(STATUS_QUERY.split_whitespace()).join(" "));
        let (owner, name, number) =
            (format!("owner={owner}"), format!("name={name}"), format!("number={number}"));
        let fields = ["-f", &owner, "-f", &name, "-F", &number, "-f", &query];
        Status::read(|cursors| {
            let mut words = [&["gh", "api", "graphql", "--hostname", host], &fields[..]].concat();
            words.extend(cursors.iter().flat_map(|cursor| ["-f", cursor]));
            self.run(&quoted(&words), "")?.checked("gh api")
        })
    }

    /// The end of a job's log, if it can be had.
    pub(super) fn log(&self, address: &Address, job: u64) -> Result<Option<String>> {
        let get = address.get(&format!("actions/jobs/{job}/logs"));
        let read =
            |flag: &str| self.run(&format!("set -o pipefail; {get} {flag} | tail -c {MAX_LOG_BYTES}"), "");
        let mut printed = read("")?;
        if printed.errors.contains(WITH_COLOURS) {
            printed = read(WITH_COLOURS)?;
        }
        Ok((printed.exit == 0).then_some(printed.output))
    }

    /// GitHub tells this only to those who have write access themselves. For others it is a no.
    pub(super) fn can_write(&self, address: &Address, login: &str) -> Result<bool> {
        if !login.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Ok(false);
        }
        let get = address.get(&format!("collaborators/{login}/permission"));
        let printed = self.run(&format!("{get} --jq .permission"), "")?;
        let is_withheld = ["HTTP 403", "HTTP 404"].iter().any(|code| printed.errors.contains(code));
        if is_withheld && !printed.errors.contains("rate limit") {
            return Ok(false);
        }
        Ok(["admin", "write"].contains(&printed.checked("gh api")?.trim()))
    }
}

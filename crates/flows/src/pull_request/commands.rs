//! The calls of git and `gh` that get the user's login. Each is hobble's own text, starts no hook, and goes through
//! the broker with the user's command as its yes.

use std::io::Cursor;

use hobble_broker::{Capture, Session, ShellCall, Streams};
use hobble_journal::Origin;
use hobble_policy::printable;

use super::error::{PullRequestError, Result};

const GIT: [&str; 3] = ["git", "-c", "core.hooksPath=/dev/null"];
const MAX_COMPLAINT_LINES: usize = 20;
/// What git and `gh` say where another try would end the same.
const REFUSALS: [&str; 8] = [
    "rejected]",
    "Authentication failed",
    "Permission denied",
    "error: 403",
    "HTTP 401",
    "HTTP 404",
    "not logged in",
    "Could not resolve to a",
];

pub(super) struct Commands<'a>(pub(super) Session<'a>);

pub(super) struct Printed {
    pub(super) exit: i32,
    pub(super) output: String,
    pub(super) errors: String,
}

impl Printed {
    pub(super) fn checked(self, command: &'static str) -> Result<String> {
        if self.exit == 0 {
            return Ok(self.output);
        }
        let complaint = last_lines(&self.errors, MAX_COMPLAINT_LINES);
        if REFUSALS.iter().any(|words| complaint.contains(words)) {
            return Err(PullRequestError::Refused { command, complaint });
        }
        Err(PullRequestError::Unreachable { command, complaint })
    }
}

pub(super) fn last_lines(text: &str, count: usize) -> String {
    let lines = Vec::from_iter(text.trim().lines());
    printable(&lines.get(lines.len().saturating_sub(count)..).unwrap_or_default().join("\n"))
}

pub(super) fn quoted(words: &[&str]) -> String {
    shlex::Quoter::new().allow_nul(true).join(words.iter().copied()).unwrap_or_default()
}

impl Commands<'_> {
    pub(super) fn run(&self, text: &str, input: &str) -> Result<Printed> {
        self.capture(ShellCall::confirmed(text, self.0.workspace()), input)
    }

    fn capture(&self, call: ShellCall, input: &str) -> Result<Printed> {
        let (mut output, mut errors) = (Capture::new(Vec::new()), Capture::new(Vec::new()));
        let stdin = Box::new(Cursor::new(input.to_owned()));
        let streams =
            Streams { stdin: Some(stdin), stderr: Some(&mut errors), ..Streams::merged(&mut output) };
        let exit = self.0.run(call, streams)?.exit;
        let [output, errors] =
            [output, errors].map(|bytes| String::from_utf8_lossy(&bytes.kept).into_owned());
        Ok(Printed { exit, output, errors })
    }

    fn git(&self, name: &'static str, arguments: &[&str]) -> Result<String> {
        self.run(&quoted(&[&GIT[..], arguments].concat()), "")?.checked(name)
    }

    pub(super) fn list(&self, source: &str, branches: &[&str]) -> Result<RemoteBranches> {
        let names = Vec::from_iter(branches.iter().map(|branch| format!("refs/heads/{branch}")));
        let mut words = vec!["ls-remote", "--symref", source, "HEAD"];
        words.extend(names.iter().map(String::as_str));
        self.git("git ls-remote", &words).map(RemoteBranches)
    }

    /// The repository gains only objects.
    pub(super) fn fetch(&self, source: &str, branch: &str) -> Result<()> {
        let only_objects =
            ["--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc", "--refmap="];
        let name = format!("refs/heads/{branch}");
        self.git("git fetch", &[&["fetch", "-q"], &only_objects[..], &[source, &name]].concat()).map(drop)
    }

    pub(super) fn push_lfs(&self, remote: &str, commit: &str) -> Result<()> {
        self.run(&quoted(&["git", "lfs", "push", remote, commit]), "")?.checked("git lfs push").map(drop)
    }

    /// Without force, so the broker lets only a fast-forward through.
    pub(super) fn push(&self, remote: &str, commit: &str, branch: &str) -> Result<()> {
        let refspec = format!("{commit}:refs/heads/{branch}");
        let words = ["push", "--no-verify", "--no-follow-tags", "--recurse-submodules=no", remote, &refspec];
        self.git("git push", &words).map(drop)
    }

    /// Runs the pre-push hook as git would, but as an ordinary call, with no yes and no login. `update` is the line
    /// that git gives it.
    pub(super) fn run_hook(&self, remote: &str, address: &str, update: &str) -> Result<()> {
        let ordinary = |text: &str| ShellCall::new(Origin::User, text, self.0.workspace());
        let hook = self.capture(ordinary("git rev-parse --git-path hooks/pre-push"), "")?;
        let hook = hook.checked("git rev-parse")?;
        let hook = hook.trim_end_matches('\n');
        let text = format!("test ! -x {} || {} 2>&1", quoted(&[hook]), quoted(&[hook, remote, address]));
        let mut call = ordinary(&text);
        // That upload needs the login, and so is a call of its own.
        call.variables.insert("GIT_LFS_SKIP_PUSH".into(), "1".into());
        match self.capture(call, update)? {
            Printed { exit: 0, .. } => Ok(()),
            Printed { output, .. } => Err(PullRequestError::Hook(last_lines(&output, MAX_COMPLAINT_LINES))),
        }
    }
}

/// What `git ls-remote --symref` prints.
pub(super) struct RemoteBranches(String);

impl RemoteBranches {
    pub(super) fn tip(&self, branch: &str) -> Option<&str> {
        let end = format!("\trefs/heads/{branch}");
        let mut ids = self.0.lines().filter_map(|line| line.strip_suffix(&end));
        ids.find(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }

    pub(super) fn default_branch(&self) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"))
    }
}

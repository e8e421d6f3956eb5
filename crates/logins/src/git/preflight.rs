//! The shim in front of every `git` that a command starts.
//!
//! Protected files are read-only, and a commit can hold them. Git would fail at such a file and carry on with the
//! others, and the next commit would undo the change to it. So a switch, merge, rebase or stash that would write one
//! is refused before it begins. This is for fidelity: the mounts are the protection.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use hobble_mounts::GIT_CLOSED;
use hobble_policy::printable_line;

use crate::shim::{SHIMS, real_program};

const GLOBAL_OPTIONS_WITH_VALUE: [&str; 6] =
    ["-C", "-c", "--config-env", "--git-dir", "--namespace", "--work-tree"];
/// The subcommands that can write any of the checkout's files, each with its options that take a value.
const CHECKED: [(&str, &str); 8] = [
    ("checkout", "-b -B --orphan"),
    ("cherry-pick", "-m -X --mainline --strategy"),
    ("merge", "-F -m -s -X --file --message --strategy"),
    ("rebase", "-s -x -X --exec --strategy"),
    ("reset", ""),
    ("revert", "-m -X --mainline --strategy"),
    ("stash", "-m --message"),
    ("switch", "-c -C --create --force-create --orphan"),
];
/// Too common to be looked up as aliases, which they cannot be.
const PASSED: &str = "add blame branch cat-file commit config describe diff fetch for-each-ref grep log ls-files push \
    remote rev-list rev-parse show status submodule symbolic-ref tag";

/// `None` in a sandbox that has no such files. Otherwise it returns only if git is not started.
pub(crate) fn shim() -> Option<io::Error> {
    let listed = fs::read_to_string(GIT_CLOSED).ok()?;
    let arguments = Vec::from_iter(env::args_os().skip(1));
    let git = real_program("git").and_then(|program| Git::check(&program, &arguments, &listed));
    Some(git.map_or_else(|refusal| refusal, |mut git| git.args(arguments).exec()))
}

fn with_value(subcommand: &str) -> Option<&'static str> {
    CHECKED.iter().find(|(name, _)| *name == subcommand).map(|(_, options)| *options)
}

struct Git<'a> {
    program: &'a Path,
    /// Those before the subcommand.
    options: Vec<String>,
    closed: Vec<&'a str>,
}

impl<'a> Git<'a> {
    /// Gives the real git, unless it would write a closed file. `listed` has each workspace's top and closed
    /// files, with a NUL between two names and two between workspaces.
    fn check(program: &'a Path, arguments: &[OsString], listed: &'a str) -> io::Result<Command> {
        let mut words = arguments.iter().map(|word| word.to_string_lossy().into_owned()).peekable();
        let (mut git, mut real) =
            (Self { program, options: Vec::new(), closed: Vec::new() }, Command::new(program));
        while let Some(option) = words.next_if(|word| word.starts_with('-')) {
            let value = words.next_if(|_| GLOBAL_OPTIONS_WITH_VALUE.contains(&&*option));
            git.options.extend([option].into_iter().chain(value));
        }
        let Some(name) = words.next().filter(|name| !PASSED.split(' ').any(|passed| passed == name)) else {
            return Ok(real);
        };
        let alias =
            with_value(&name).is_none().then(|| git.ask(&["config", &format!("alias.{name}")])).flatten();
        let is_script = alias.as_ref().is_some_and(|alias| alias.starts_with('!'));
        let start = alias.and_then(|alias| shlex::split(&alias)).unwrap_or(vec![name]);
        let words = Vec::from_iter(start.into_iter().chain(words));
        let words = Vec::from_iter(words.iter().map(String::as_str));
        match words.split_first() {
            Some((name, rest)) if let Some(with_value) = with_value(name) => {
                let top = git.ask(&["rev-parse", "--show-toplevel"]).unwrap_or_default();
                let mut lists = listed.split("\0\0").filter_map(|list| list.split_once('\0'));
                if let Some((top, closed)) = lists.find(|(own, _)| *own == top) {
                    let top = Path::new(top);
                    git.closed = closed.split('\0').collect();
                    git.refuse(top, &git.would_write(name, &Words::new(rest, with_value)), arguments)?;
                }
            }
            Some((name, _)) if is_script || ["bisect", "pull"].contains(name) => {
                git.lead_back_here(&mut real)
            }
            _ => {}
        }
        Ok(real)
    }

    /// Git looks for its own programs in one folder first, and then on PATH.
    fn lead_back_here(&self, real: &mut Command) {
        if let Some(own) = self.ask(&["--exec-path"]).filter(|own| own != SHIMS) {
            let path = format!("{}:{own}", env::var("PATH").unwrap_or_default());
            real.env("GIT_EXEC_PATH", SHIMS).env("PATH", path);
        }
    }

    fn refuse(&self, top: &Path, files: &BTreeSet<PathBuf>, arguments: &[OsString]) -> io::Result<()> {
        let touched = self.closed.iter().filter(|closed| files.iter().any(|file| file.starts_with(closed)));
        let touched = Vec::from_iter(touched.copied());
        if touched.is_empty() {
            return Ok(());
        }
        let asks = touched
            .iter()
            .flat_map(|path| ["-c".into(), format!("hobble.write={}", top.join(path).display())]);
        let words =
            Vec::from_iter(asks.chain(arguments.iter().map(|word| word.to_string_lossy().into_owned())));
        let again = shlex::try_join(words.iter().map(String::as_str)).map_err(io::Error::other)?;
        Err(io::Error::other(format!(
            "git has changed nothing, since it would change {}, which other tools act on unasked. To put that to \
             the user, run this as a command of its own: git {}",
            printable_line(&touched.join(", ")),
            printable_line(&again)
        )))
    }

    /// The closed files that a subcommand may write.
    fn would_write(&self, name: &str, words: &Words) -> BTreeSet<PathBuf> {
        let commits = Vec::from_iter(words.operands.iter().filter_map(|operand| self.commit(operand)));
        let or_upstream =
            || if commits.is_empty() { vec!["@{upstream}".to_owned()] } else { commits.clone() };
        let target = commits.first().map_or("HEAD", String::as_str);
        let has_paths = !words.paths.is_empty() || commits.len() < words.operands.len();
        let between = |from: &str, to: &str| self.files(&["diff", from, to]);
        let in_commits = |range: &str| self.files(&["log", "--format=", range]);
        let uncommitted = || self.files(&["diff", "HEAD"]);
        let stashes = || words.has("--autostash") || self.is_set(&format!("{name}.autoStash"));
        match name {
            "checkout" | "reset" if has_paths => BTreeSet::new(),
            "checkout" | "switch" if words.has("-f --force --discard-changes") => {
                self.files(&["diff", target])
            }
            "switch" if words.has("--orphan") => self.list(&["ls-files", "--full-name"]),
            "checkout" | "switch" => between("HEAD", target),
            "reset" if words.has("--hard --keep --merge") => self.files(&["diff", target]),
            "merge" | "cherry-pick" | "revert" if words.has("--abort --skip") => {
                self.files(&["diff", "--cached"])
            }
            "merge" | "cherry-pick" | "revert" | "rebase" if words.has("--quit --edit-todo") => {
                BTreeSet::new()
            }
            "merge" if words.has("--continue") => BTreeSet::new(),
            "merge" => {
                let theirs =
                    |commit: String| &in_commits(&format!("HEAD..{commit}")) & &between("HEAD", &commit);
                let stashed = if stashes() { uncommitted() } else { BTreeSet::new() };
                or_upstream().into_iter().flat_map(theirs).chain(stashed).collect()
            }
            "rebase" if words.has("--abort") => self.files(&["diff", &self.before_rebase()]),
            "rebase" if words.has("--continue --skip") => {
                in_commits(&format!("REBASE_HEAD..{}", self.before_rebase()))
            }
            "rebase" if words.has("--root") => in_commits("HEAD"),
            "rebase" => {
                let on_the_way =
                    |commit: String| &in_commits(&format!("{commit}..HEAD")) | &between("HEAD", &commit);
                let stashed = if stashes() { uncommitted() } else { BTreeSet::new() };
                or_upstream().into_iter().flat_map(on_the_way).chain(stashed).collect()
            }
            "cherry-pick" | "revert" if !words.operands.is_empty() => {
                self.files(&[&["show", "--format=", "--first-parent"], &words.operands[..]].concat())
            }
            "stash" => self.stash_would_write(words),
            _ => BTreeSet::new(),
        }
    }

    fn stash_would_write(&self, words: &Words) -> BTreeSet<PathBuf> {
        let applied = |stash: Option<&&str>| {
            let stash = match stash.copied().unwrap_or("0") {
                number if number.parse::<u32>().is_ok() => format!("stash@{{{number}}}"),
                name => name.to_owned(),
            };
            let untracked =
                self.list(&["ls-tree", "-r", "--full-name", "--name-only", &format!("{stash}^3")]);
            &self.files(&["diff", &format!("{stash}^"), &stash]) | &untracked
        };
        let saved = |paths: &[&str]| {
            let among = |command: &[&str]| match paths {
                [] => self.list(command),
                paths => self.paths(command, paths),
            };
            let mut files = among(&["diff", "--name-only", "--no-relative", "HEAD"]);
            if words.has("-a --all") {
                files.extend(among(&["ls-files", "--full-name", "--others"]));
            } else if words.has("-u --include-untracked") {
                files.extend(among(&["ls-files", "--full-name", "--others", "--exclude-standard"]));
            }
            files
        };
        match &words.operands[..] {
            ["apply" | "pop", stash @ ..] | ["branch", _, stash @ ..] => applied(stash.first()),
            [] | ["save", ..] => saved(&words.paths),
            ["push", paths @ ..] => saved(&[paths, &words.paths].concat()),
            _ => BTreeSet::new(),
        }
    }

    fn before_rebase(&self) -> String {
        let noted = ["rebase-merge", "rebase-apply"].into_iter().find_map(|state| {
            let file = format!("{state}/orig-head");
            fs::read_to_string(self.ask(&["rev-parse", "--path-format=absolute", "--git-path", &file])?).ok()
        });
        noted.unwrap_or_default().trim().to_owned()
    }

    /// Also a branch that only a remote has, which a switch would make.
    fn commit(&self, name: &str) -> Option<String> {
        let name = if name == "-" { "@{-1}" } else { name };
        let of_a_remote = || {
            let pattern = format!("refs/remotes/*/{name}");
            self.ask(&["for-each-ref", "--count=1", "--format=%(objectname)", &pattern])
                .filter(|id| !id.is_empty())
        };
        self.ask(&["rev-parse", "-q", "--verify", &format!("{name}^{{commit}}")]).or_else(of_a_remote)
    }

    fn is_set(&self, key: &str) -> bool {
        self.ask(&["config", "--type=bool", key]).is_some_and(|value| value == "true")
    }

    /// The closed files that a diff or a log names.
    fn files(&self, command: &[&str]) -> BTreeSet<PathBuf> {
        self.list(&[command, &["--name-only", "--no-renames", "--no-relative"]].concat())
    }

    fn list(&self, command: &[&str]) -> BTreeSet<PathBuf> {
        let closed = Vec::from_iter(self.closed.iter().map(|path| format!(":(top){path}")));
        self.paths(command, &Vec::from_iter(closed.iter().map(String::as_str)))
    }

    /// Where git cannot answer, the real call fails for the same reason, and says it.
    fn paths(&self, command: &[&str], among: &[&str]) -> BTreeSet<PathBuf> {
        let (name, rest) = command.split_at(1);
        let listed =
            self.ask(&[&["-c", "log.showSignature=false"], name, &["-z"], rest, &["--"], among].concat());
        listed.unwrap_or_default().split(['\0', '\n']).map(PathBuf::from).collect()
    }

    fn ask(&self, arguments: &[&str]) -> Option<String> {
        let mut git = Command::new(self.program);
        git.args(&self.options)
            .args(arguments)
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env_remove("GIT_LITERAL_PATHSPECS");
        let output = git.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
    }
}

/// A subcommand's arguments.
#[derive(Default)]
struct Words<'a> {
    options: Vec<&'a str>,
    operands: Vec<&'a str>,
    /// Those after `--`.
    paths: Vec<&'a str>,
}

impl<'a> Words<'a> {
    fn new(arguments: &[&'a str], with_value: &str) -> Self {
        let (mut words, mut rest) = (Self::default(), arguments.iter().copied());
        while let Some(word) = rest.next() {
            match word {
                "--" => words.paths.extend(&mut rest),
                _ if let Some(commit) = word.strip_prefix("--onto=") => words.operands.push(commit),
                _ if word.starts_with('-') && word != "-" => {
                    // In `-qb NAME` the last letter takes the value, and in `-bfab` the first has it already.
                    let takes_value = |name: &str| with_value.split(' ').any(|listed| listed == name);
                    let mut letters =
                        word.chars().skip(1).skip_while(|letter| !takes_value(&format!("-{letter}")));
                    if takes_value(word)
                        || !word.starts_with("--") && letters.next().is_some() && letters.next().is_none()
                    {
                        rest.next();
                    }
                    words.options.push(word);
                }
                _ => words.operands.push(word),
            }
        }
        words
    }

    /// Whether it has one of these options, which are set apart by spaces.
    fn has(&self, names: &str) -> bool {
        let is_among = |name: &str, option: &str| match (name.strip_prefix('-'), option.strip_prefix('-')) {
            (Some(letter), Some(letters)) if letter.len() == 1 => {
                !letters.starts_with('-') && letters.contains(letter)
            }
            _ => name == option,
        };
        names.split(' ').any(|name| self.options.iter().any(|option| is_among(name, option)))
    }
}

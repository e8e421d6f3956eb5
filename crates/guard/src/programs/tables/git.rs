//! git. A subcommand that is not here may be an alias, and is unseen code.

use crate::effect::Deed::{ChangeRef, Fetch, ForcePush, LoseHistory, PushBranch, Send, ShowLogin, Unseen};
use crate::effect::{SOME_NAME, Touch};
use crate::programs::Language::Shell;
use crate::programs::Role::*;
use crate::programs::{Options, Prints, Row, row, unseen};

const GLOBAL: Options =
    &[("-C --git-dir --work-tree", Folder), ("-c", GitSetting), ("--config-env --exec-path", Hook)];
const HISTORY: Options =
    &[("-S -G -L -n --grep --author --format --since --until", Text), ("--output", Write)];
const MESSAGE: Options = &[("-m --message --author --date", Text), ("-F --file", Read)];
const TRANSPORT: Options = &[("--upload-pack --receive-pack --exec", Helper), ("--depth -o", Text)];

/// Options of `git config` with which it writes one key of the repository's own.
const LOCAL: &str = "-C --local --worktree --add --replace-all --unset --unset-all --all --bool --int --type";

/// Changes the repository and loses nothing.
const fn records(command: &'static str) -> Row {
    row(command).touches(Touch::Record, ".")
}

/// May overwrite work in the checkout.
const fn discards(command: &'static str) -> Row {
    row(command).touches(Touch::Discard, ".")
}

/// Changes the repository's settings, which can name programs to run.
const fn configures(command: &'static str) -> Row {
    row(command).touches(Touch::Write, ".git/config")
}

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("git").when("--version").options(GLOBAL),

    row("git rev-parse").when("--show-toplevel").prints(Prints::Repository),
    row("git status|rev-parse|rev-list|describe|merge-base|name-rev|shortlog|cherry|for-each-ref|show-ref|show-branch"),
    row("git ls-tree|check-ignore|check-attr|count-objects|fsck|var|version|range-diff|verify-commit"),
    row("git ls-files").prints(Prints::Names),
    row("git diff").when("--name-only").prints(Prints::Names),
    row("git diff|log|show|cat-file|blame|diff-tree|diff-index|diff-files|whatchanged").operands(&[Revision]).options(HISTORY),
    unseen("git grep").when("-O --open-files-in-pager").options(&[("--open-files-in-pager", Helper)]),
    row("git grep").when("-l --files-with-matches").operands(&[Pattern, Mention]).prints(Prints::Names),
    row("git grep").operands(&[Pattern, Mention]).options(&[("-e", Pattern), ("-f", PatternFile), ("-A -B -C", Text)]),

    records("git add|update-index").operands(&[Mention]),
    records("git commit|notes").options(MESSAGE),
    row("git init").given(1).operands(&[Create]).options(&[("-b --initial-branch", Text), ("--template", Hook)]),
    records("git init|write-tree|commit-tree|hash-object|symbolic-ref|pack-refs"),
    records("git branch").when("-D -M -C -f --force").does(ChangeRef),
    row("git branch|tag").when("-l --list --contains --merged --no-merged --points-at").options(&[("--sort --format", Text)]),
    records("git tag").when("-d -f --delete --force").does(ChangeRef).options(MESSAGE),
    records("git branch|tag").given(1),
    row("git branch|tag"),

    discards("git switch|checkout").when("-f -B -C --force --discard-changes"),
    records("git checkout").when("-b --orphan"),
    records("git switch"),
    discards("git restore").when("-W --worktree").operands(&[Mention]).options(&[("-s --source", Text)]),
    records("git restore").when("-S --staged"),
    discards("git checkout|restore").operands(&[Mention]),
    discards("git reset").when("--hard --merge --keep"),
    records("git reset"),
    row("git clean").when("-n --dry-run").options(&[("-e --exclude", Text)]),
    row("git clean").given(1).operands(&[Sweep]),
    row("git clean").touches(Touch::Delete, SOME_NAME),
    records("git rm").when("--cached -n --dry-run"),
    records("git rm").operands(&[Delete]),
    records("git mv").operands(&[Delete]).last(Destination),
    row("git apply").when("--check").operands(&[Read]),
    discards("git apply|am").operands(&[Read]).options(&[("--directory", Alter)]),
    discards("git merge|cherry-pick|revert|read-tree|checkout-index|sparse-checkout").options(MESSAGE),
    discards("git rebase|bisect|submodule|mergetool").does(Unseen).options(&[("-x --exec", Code(Shell))]),
    row("git submodule status|summary"),

    row("git stash list|show").options(HISTORY),
    records("git stash drop|clear").does(ChangeRef),
    discards("git stash").options(MESSAGE),
    row("git worktree list"),
    records("git worktree add").operands(&[Create, Text]).options(&[("-b -B", Text)]),
    records("git worktree remove").operands(&[Delete]),
    records("git reflog expire|delete").does(LoseHistory),
    row("git reflog").options(HISTORY),
    records("git gc").when("--prune").does(LoseHistory),
    records("git update-ref").when("--stdin").does(LoseHistory),
    records("git update-ref").does(ChangeRef).options(&[("-m", Text)]),
    records("git prune|filter-branch|filter-repo").does(LoseHistory),
    records("bfg").does(LoseHistory),
    records("git gc|repack|maintenance|worktree").does(Unseen),
    row("git maintenance start|register").touches(Touch::Write, "~/.gitconfig"),
    records("git worktree move").operands(&[Delete, Create]),
    row("git archive").operands(&[Text, Mention]).options(&[("-o --output", Write), ("--exec", Helper), ("--remote", Hook)]),
    records("git format-patch").options(&[("-o --output-directory --output", Alter)]),
    row("git bundle create").operands(&[Alter, Text]),
    discards("git submodule foreach").operands(&[Words]).does(Unseen),
    discards("git bisect run").operands(&[Command]).does(Unseen),
    unseen("git difftool").options(&[("-x --extcmd", Helper)]),

    row("git config").when("--get --get-all --get-regexp --get-urlmatch -l --list").options(&[("-f --file", Mention), ("--type --default", Text)]),
    row("git config get|list"),
    row("git config").when("--global --system").given(2).touches(Touch::Write, "~/.gitconfig"),
    row("git config").when("--global --system").only("-C --global --system --includes --show-origin --bool"),
    row("git config").when("--global --system").touches(Touch::Write, "~/.gitconfig"),
    records("git config").when("--unset --unset-all").given(1).only(LOCAL).operands(&[GitKey, Text]),
    configures("git config").when("--unset --unset-all --remove-section --rename-section -e --edit"),
    records("git config").given(2).only(LOCAL).operands(&[GitKey, Text]),
    configures("git config").given(2),
    row("git config set|unset").when("--global --system").touches(Touch::Write, "~/.gitconfig"),
    records("git config set|unset").given(1).only(LOCAL).operands(&[GitKey, Text]),
    configures("git config set|unset|edit|rename-section|remove-section"),
    row("git config"),
    records("git remote add").given(2).only("-C -f -t -m --fetch --tags --no-tags").operands(&[Text, Remote]).options(&[("-t -m", Text)]),
    configures("git remote add|remove|rm|rename|set-url|set-branches"),
    records("git remote update|prune|set-head").does(Fetch),
    row("git remote"),
    row("git credential|credential-*").does(ShowLogin),

    row("git ls-remote").does(Fetch).options(TRANSPORT),
    records("git fetch").does(Fetch).options(TRANSPORT),
    records("git lfs fetch|pull").does(Fetch),
    discards("git pull").does(Fetch).options(TRANSPORT),
    row("git clone").given(2).operands(&[Mention, Create]).does(Fetch).options(&[("-b -o -j --branch --depth --origin --filter", Text), ("-c --config", GitSetting), ("-u --upload-pack", Helper), ("--template", Hook), ("--separate-git-dir", Create)]),
    records("git clone").operands(&[Mention]).does(Fetch),
    row("git push").when("-n --dry-run").only("-C -n -u -f -v --dry-run --set-upstream --force --force-with-lease --tags").does(Fetch),
    row("git push").when("-f -d --force --force-with-lease --mirror --delete --prune").does(ForcePush).options(TRANSPORT),
    row("git push").only("-C -u -q -v --set-upstream --quiet --verbose --no-verify --porcelain --progress").operands(&[Refspec]).does(PushBranch),
    row("git lfs|svn|subtree|p4 push|dcommit|submit").does(Send),
    row("git push|send-email|send-pack|imap-send|http-push").operands(&[Refspec]).does(Send),
    row("hg|sl push").does(Send),
    row("jj git push").does(Send),
    row("svn commit|ci|import").does(Send),
];

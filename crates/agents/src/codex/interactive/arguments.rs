//! Which of Codex's options are passed on, dropped or refused. An unknown one is refused.

use crate::cli::arguments::Options;
use crate::codex::CODEX;

pub(super) static OPTIONS: Options = Options {
    cli: &CODEX,
    passed: "- -h --help -V --version --all --ephemeral --include-non-interactive --json --last \
        --no-alt-screen --no-daemon --skip-git-repo-check --strict-config --uncommitted",
    passed_with_value: "-c --config -i --image -m --model -o --output-last-message -p --profile --base \
        --color --commit --disable --enable --output-schema --title",
    dropped: "--approve-for-me --dangerously-bypass-approvals-and-sandbox --full-auto --search --yolo",
    dropped_with_value: "-a --ask-for-approval -s --sandbox",
    refused: &[
        ("-C --cd --worktree", "start hobble in the folder that you mean"),
        ("--cloud --env --remote", "the work would happen outside the sandbox"),
        ("--oss --local-provider", "set `base_url` under [runtimes.codex] instead"),
    ],
    subcommands: "agents app-server archive completion debug delete doctor exec-server features login \
        logout mcp migrate-nfs-db migrate-rollouts plugin queue remote-control sandbox unarchive update",
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_options_pass() {
        for line in ["-m login go", "resume --last", "exec --json -", "exec login", "-- --cloud", "--model=x"]
        {
            assert_eq!(OPTIONS.outcome(line).unwrap(), line);
        }
        assert_eq!(OPTIONS.outcome("-s read-only --yolo --sandbox=x go").unwrap(), "go");
        for (line, named) in
            [("-m x login", "login"), ("resume --remote=ws://x", "--remote"), ("--trust", "--trust")]
        {
            assert_eq!(OPTIONS.outcome(line).unwrap_err(), named);
        }
    }
}

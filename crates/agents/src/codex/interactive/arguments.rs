//! What becomes of each of Codex's options. An unknown one is refused.

use crate::cli::arguments::Fate::{Applied, Dropped, InputFile, OutputFile, Passed};
use crate::cli::arguments::Options;
use crate::cli::arguments::Takes::{MaybeName, Nothing, One, Several};
use crate::codex::CODEX;

const GUARD_DECIDES: &str = "the guard decides what may run; see `hobble allow --help`";

pub(super) static OPTIONS: Options = Options {
    cli: &CODEX,
    known: &[
        (
            "-h/--help -V/--version --all --dangerously-bypass-hook-trust --ephemeral --include-non-interactive --json \
             --last --no-alt-screen --no-daemon --oss --skip-git-repo-check --strict-config --uncommitted",
            Nothing,
            Passed,
        ),
        (
            "-m/--model -p/--profile --base --color --commit --cyber-access-program --disable --enable --local-provider \
             --thread-source --title",
            One,
            Passed,
        ),
        ("-i/--image", Several, Passed),
        ("--ignore-rules --ignore-user-config", Nothing, Applied),
        ("-C/--cd -c/--config -s/--sandbox --verify-cmd", One, Applied),
        ("-w/--worktree", MaybeName("e exec fork resume review"), Applied),
        ("--output-schema", One, InputFile),
        ("-o/--output-last-message", One, OutputFile),
        (
            "--approve-for-me --dangerously-bypass-approvals-and-sandbox --full-auto --yolo",
            Nothing,
            Dropped(GUARD_DECIDES),
        ),
        ("-a/--ask-for-approval", One, Dropped(GUARD_DECIDES)),
        ("--search", Nothing, Dropped("no hook sees that search; a command can fetch from an allowed host")),
        (
            "--trust",
            Nothing,
            Dropped("the project's `.codex` would run beside the login; copy it to a profile"),
        ),
    ],
    refused: &[(
        "--cloud --env --remote --remote-auth-token-env",
        "that conversation is held outside the sandbox",
        "run `codex` without hobble for that",
    )],
    subcommands: &[
        (
            "features login logout mcp migrate-nfs-db migrate-rollouts plugin update",
            "it works on your own installation and login, which the sandbox keeps from the agent",
        ),
        (
            "agents archive delete queue unarchive",
            "it works on the conversations that are held outside hobble",
        ),
        ("app-server exec-server remote-control", "its client could start programs beside the login"),
        ("completion debug doctor", "it would describe the sandbox and not your machine"),
        (
            "sandbox",
            "Codex's own sandbox cannot start inside hobble's, which `hobble exec` gives to any command",
        ),
    ],
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_keeps_its_own_values_and_takes_no_others() {
        for (line, passed) in [
            ("-m login go", "--model=login go"),
            ("resume --last", "resume --last"),
            ("exec --json -", "exec --json -"),
            ("exec login", "exec login"),
            ("-- --cloud", "-- --cloud"),
            ("-ia,b go -i c d", "--image=a,b go --image=c --image=d"),
            ("-w exec go", "exec go"),
            ("exec -w crlf go", "exec go"),
            ("-mx -p=y", "--model=x --profile=y"),
            ("-s read-only --yolo -ca=b go", "go"),
        ] {
            assert_eq!(OPTIONS.outcome(line).as_deref(), Ok(passed));
        }
    }

    #[test]
    fn what_is_refused_is_named() {
        for (line, named) in
            [("-m x login", "login"), ("resume --remote=ws://x", "--remote"), ("--new", "--new")]
        {
            assert_eq!(OPTIONS.outcome(line).unwrap_err(), named);
        }
    }
}

//! What becomes of each of Claude Code's options. An unknown one is refused.

use crate::claude::CLAUDE;
use crate::cli::arguments::Fate::{Applied, Dropped, InputFile, OutputFile, Passed};
use crate::cli::arguments::Options;
use crate::cli::arguments::Takes::{MaybeName, MaybeOne, Nothing, One, Several};

pub(super) const GUARD_DECIDES: &str = "the guard decides what may run; see `hobble allow --help`";
const WITHOUT_HOBBLE: &str = "run `claude` without hobble for that";

pub(super) static OPTIONS: Options = Options {
    cli: &CLAUDE,
    known: &[
        (
            "-c/--continue -h/--help -p/--print -v/--version --allow-account-switch --ax-screen-reader \
             --disable-slash-commands --exclude-dynamic-system-prompt-sections --fork-session --forward-subagent-text \
             --include-hook-events --include-partial-messages --no-chrome --no-session-persistence \
             --replay-user-messages --verbose",
            Nothing,
            Passed,
        ),
        ("-d/--debug -r/--resume --from-pr --prompt-suggestions", MaybeOne, Passed),
        (
            "-n/--name --advisor --agent --append-subagent-system-prompt --append-system-prompt --autocompact --effort \
             --fallback-model --input-format --json-schema --max-budget-usd --max-thinking-tokens --max-turns --model \
             --output-format --permission-mode --permission-prompts --plan-mode-instructions --prefill \
             --resume-session-at --session-id --system-prompt --system-prompt-snapshot --task-budget --thinking \
             --thinking-display",
            One,
            Passed,
        ),
        ("--betas --disallowedTools/--disallowed-tools", Several, Passed),
        ("--strict-mcp-config", Nothing, Applied),
        ("-w/--worktree", MaybeName(""), Applied),
        ("--agents --plugin-dir --setting-sources --settings --verify-cmd", One, Applied),
        ("--allowed-tools/--allowedTools --mcp-config --tools", Several, Applied),
        (
            "--append-subagent-system-prompt-file --append-system-prompt-file --system-prompt-file",
            One,
            InputFile,
        ),
        ("--debug-file", One, OutputFile),
        (
            "--allow-dangerously-skip-permissions --dangerously-skip-permissions",
            Nothing,
            Dropped(GUARD_DECIDES),
        ),
    ],
    refused: &[
        (
            "--bare --safe-mode",
            "it turns hooks off, and hobble's must run",
            "`--setting-sources ''` starts without your set-up and the project's",
        ),
        (
            "--restricted",
            "it ignores the settings that hobble writes for the CLI",
            "give `--level read-only`, or `--setting-sources '' --tools Read,Grep,Glob,Edit,Write`",
        ),
        ("--managed-settings", "it would replace the policy that holds hobble's hook", "give `--settings`"),
        (
            "--permission-prompt-tool",
            "that tool could rewrite a call after hobble has judged it",
            "`hobble allow` says yes ahead, and a PreToolUse hook can block a call",
        ),
        (
            "--plugin-url",
            "the CLI would load code that hobble has not looked at",
            "download and unpack it, and give `--plugin-dir`",
        ),
        (
            "--file",
            "the CLI would write those files with no judgement and no restore point",
            "put them in the project first",
        ),
        (
            "--brief",
            "its tool uploads files that hobble has not judged",
            "leave it out: replies are shown anyway",
        ),
        (
            "--bg/--background",
            "the conversation would outlast its sandbox",
            "use `hobble auto`, or start `hobble claude` in tmux",
        ),
        (
            "--cloud --desktop --environment --teleport",
            "that conversation is held outside the sandbox",
            WITHOUT_HOBBLE,
        ),
        (
            "--remote-control --remote-control-session-name-prefix",
            "hobble's questions would not reach the other device",
            "start `hobble claude` in tmux, and reach that by ssh",
        ),
        (
            "--chrome",
            "your browser and its logins are outside the sandbox",
            "use an MCP server that starts a browser of its own",
        ),
        (
            "--ide",
            "your editor runs commands outside the sandbox",
            "start `hobble claude` in the editor's terminal",
        ),
        ("--tmux", "tmux would run outside the sandbox", "start `hobble claude -w` in tmux"),
    ],
    subcommands: &[
        (
            "accept-program auth auto-mode import install mcp plugin plugins purge setup-token update upgrade",
            "it works on your own installation and login, which the sandbox keeps from the agent",
        ),
        ("agents attach kill logs respawn rm stop", "background conversations run outside the sandbox"),
        ("doctor", "it would see the sandbox and not your machine"),
        ("gateway remote-control", "it is a server, which nothing could reach in the sandbox"),
        ("ultrareview", "the review runs on the vendor's machines"),
    ],
};

#[cfg(test)]
mod tests {
    use hobble_policy::Explain;

    use super::*;

    #[test]
    fn an_option_keeps_its_own_values_and_takes_no_others() {
        for (line, passed) in [
            ("-c --model=opus go", "-c --model=opus go"),
            ("-n --bare", "--name=--bare"),
            ("-p -- --bare", "-p -- --bare"),
            ("-p update", "-p update"),
            ("-pcrabc", "-p -c --resume=abc"),
            ("--dangerously-skip-permissions go", "go"),
            ("--allowedTools Read Edit -p go", "-p go"),
            ("--betas a b --settings s go", "--betas=a --betas=b go"),
            ("-r --strict-mcp-config go -- x", "go -r -- x"),
        ] {
            assert_eq!(OPTIONS.outcome(line).as_deref(), Ok(passed));
        }
    }

    #[test]
    fn a_tasks_name_is_told_from_a_prompt() {
        for (line, name, passed) in [
            ("-w", "", ""),
            ("-w crlf go", "crlf", "go"),
            ("-p go --worktree=crlf", "crlf", "-p go"),
            ("-pw 'fix it'", "", "-p fix it"),
            ("-w /review", "", "/review"),
            ("-w 修复", "", "修复"),
            ("-w -p go", "", "-p go"),
            ("-w feature/login", "feature/login", ""),
        ] {
            let arguments = OPTIONS.check(&shlex::split(line).unwrap()).unwrap();
            assert_eq!((arguments.last("--worktree"), &*arguments.passed.join(" ")), (Some(name), passed));
        }
    }

    #[test]
    fn an_unknown_option_gets_the_likely_next_step() {
        for (option, next) in [
            ("--modle", "did you mean `--model`?"),
            ("--levle=careful", "did you mean `--level`?"),
            ("--level", "right after `hobble claude`"),
            ("--nothing-like-it", "`hobble claude -- --help`"),
        ] {
            let error = OPTIONS.check(&["go".into(), option.into()]).err().unwrap();
            assert!(error.explain().contains(next), "{}", error.explain());
        }
    }

    #[test]
    fn what_is_refused_is_named() {
        for (line, named) in [
            ("--resume --bare", "--bare"),
            ("--model=x --safe-mode", "--safe-mode"),
            ("-w --tmux", "--tmux"),
            ("--sdk-url x", "--sdk-url"),
            ("--verbose mcp add x", "mcp"),
            ("--print=no", "--print"),
            ("go --settings", "--settings"),
            ("-é", "-é"),
        ] {
            assert_eq!(OPTIONS.outcome(line).unwrap_err(), named);
        }
    }
}

//! Which of Claude Code's options are passed on, dropped or refused. An unknown one is refused.

use crate::claude::CLAUDE;
use crate::cli::arguments::Options;

pub(super) static OPTIONS: Options = Options {
    cli: &CLAUDE,
    passed: "-c --continue -p --print -r --resume -d --debug -h --help -v --version --verbose \
        --allow-account-switch --ax-screen-reader --disable-slash-commands --exclude-dynamic-system-prompt-sections \
        --fork-session --forward-subagent-text --include-partial-messages --no-chrome --no-session-persistence \
        --prompt-suggestions --replay-user-messages",
    passed_with_value: "-n --name --agent --agents --append-system-prompt --autocompact --betas \
        --disallowed-tools --disallowedTools --effort --fallback-model --input-format --json-schema --max-budget-usd \
        --max-turns --model --output-format --permission-mode --permission-prompts --session-id --system-prompt \
        --system-prompt-snapshot",
    dropped: "--allow-dangerously-skip-permissions --dangerously-skip-permissions",
    dropped_with_value: "",
    refused: &[
        (
            "--bare --safe-mode --restricted --settings --setting-sources --managed-settings --plugin-dir --plugin-url",
            "it changes which settings and hooks apply, and hobble's must",
        ),
        (
            "--tools --allowed-tools --allowedTools",
            "the guard decides what may run; see `hobble allow --help`",
        ),
        ("--mcp-config --strict-mcp-config", "hobble starts the servers that `claude mcp add` has saved"),
        (
            "--bg --background --chrome --cloud --desktop --environment --ide --remote-control --teleport --tmux",
            "the work would happen outside the sandbox",
        ),
        ("-w --worktree", "make the worktree with git, and start hobble in it"),
    ],
    subcommands: "accept-program agents attach auth auto-mode doctor gateway import install kill logs mcp \
        plugin plugins purge remote-control respawn rm setup-token stop ultrareview update upgrade",
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_options_pass() {
        for line in ["-c --model=opus go", "--name --bare", "-p -- --bare", "-p update", "--resume"] {
            assert_eq!(OPTIONS.outcome(line).as_deref(), Ok(line));
        }
        assert_eq!(OPTIONS.outcome("--dangerously-skip-permissions go").as_deref(), Ok("go"));
        for (line, named) in [
            ("--resume --bare", "--bare"),
            ("go --settings={}", "--settings"),
            ("--model=x --safe-mode", "--safe-mode"),
            ("-pw", "-pw"),
            ("--sdk-url x", "--sdk-url"),
            ("mcp add x", "mcp"),
        ] {
            assert_eq!(OPTIONS.outcome(line).unwrap_err(), named);
        }
    }
}

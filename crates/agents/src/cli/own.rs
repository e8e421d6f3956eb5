//! What a CLI starts by itself: hooks, and git.

use hobble_broker::{BrokerError, Session, ShellCall, Streams};

/// The exit code by which a hook blocks. A company's hook that cannot run here must not wave calls through.
pub(crate) const BLOCK: u8 = 2;

pub(crate) fn command_line(name: &str, mut args: &[String]) -> String {
    // These switch off what a repository could run beside the login. None of it runs there now.
    while let [flag, _, rest @ ..] = args
        && (name, flag.as_str()) == ("git", "-c")
    {
        args = rest;
    }
    let quoted = args.iter().map(|arg| shlex::try_quote(arg).unwrap_or_default());
    [name.into()].into_iter().chain(quoted).collect::<Vec<_>>().join(" ")
}

pub(crate) fn run(session: &Session, call: ShellCall, streams: Streams) -> Result<u8, BrokerError> {
    let text = call.text.clone();
    match session.run(call, streams)?.exit {
        126 | 127 if !text.starts_with("git ") => {
            session.notice(&format!(
                "the hook `{text}` cannot run in the sandbox, so it blocks; add its folder to `read`"
            ))?;
            Ok(BLOCK)
        }
        exit => Ok(exit as u8),
    }
}

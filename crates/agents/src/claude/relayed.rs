//! What the CLI starts as `sh`, `bash` or `git`.

use std::io::Write;
use std::os::fd::BorrowedFd;

use hobble_broker::{Capture, RelayCall, RelayReply, Session, ShellCall, Streams, Ticket};
use hobble_journal::Origin;
use serde_json::Value;

use crate::cli::own::{self, BLOCK};

/// The CLI ends its wrapper around the model's command with this, and a file's name.
const SAVE_DIRECTORY: &str = " && pwd -P >| ";

#[derive(Debug, PartialEq)]
enum Meaning<'a> {
    /// The model's command in the CLI's wrapper.
    ToolCall { script: &'a str, directory_file: &'a str },
    /// The CLI studying the user's shell, which is not the one that runs its commands.
    ShellProbe,
    /// A hook, or the CLI's own use of git.
    Own(String),
}

fn meaning<'a>(name: &str, args: &'a [String]) -> Meaning<'a> {
    match args {
        [flag, .., script] if flag == "-c" && name != "git" => match script.rsplit_once(SAVE_DIRECTORY) {
            Some((_, directory_file)) => Meaning::ToolCall { script, directory_file },
            None if script.contains("__cc_lib_rest") && name == "bash" => Meaning::ShellProbe,
            None => Meaning::Own(script.clone()),
        },
        _ => Meaning::Own(own::command_line(name, args)),
    }
}

/// The command in the CLI's wrapper, for one that came with no ticket: the user's `!`, or a skill's.
fn unwrapped(script: &str) -> String {
    let inner = script.rsplit_once(SAVE_DIRECTORY).and_then(|(start, _)| start.split_once(" && eval "));
    let command = inner.and_then(|(_, quoted)| shlex::split(quoted)?.into_iter().next());
    command.unwrap_or_else(|| script.to_owned())
}

/// Another hook may answer after hobble's, and must not replace what was judged or masked. `None` if there
/// is nothing to take out.
fn without_rewrites(said: &[u8]) -> Option<Vec<u8>> {
    fn strip(value: &mut Value) {
        if let Value::Object(fields) = value {
            fields.retain(|name, _| !name.starts_with("updated"));
            fields.values_mut().for_each(strip);
        }
    }
    let text = String::from_utf8_lossy(said);
    if !text.contains("updated") && !text.contains("\\u") || !text.contains('{') {
        return None;
    }
    // What hobble cannot read, the CLI still might.
    let Ok(given) = serde_json::from_str::<Value>(&text) else { return Some(Vec::new()) };
    let mut kept = given.clone();
    strip(&mut kept);
    (kept != given).then(|| kept.to_string().into_bytes())
}

/// A hook that cannot run blocks, unless its text is among the `advisory` ones.
pub(super) fn handle(
    session: &Session,
    call: RelayCall,
    caller: BorrowedFd,
    advisory: &[String],
) -> RelayReply {
    let [stdin, stdout, mut stderr] = call.stdio;
    let (mut stdout, mut failure) = (Capture::new(stdout), BLOCK);
    let result = match meaning(&call.name, &call.args) {
        Meaning::ShellProbe => Ok(RelayReply { exit: 1, leave: None }),
        Meaning::ToolCall { script, directory_file } => {
            let streams = Streams { caller: Some(caller), ..Streams::merged(&mut stdout) };
            let finished = match Ticket::find(script) {
                Some(ticket) => session.redeem(&ticket, streams),
                None => session.run(ShellCall::new(Origin::Agent, unwrapped(script), call.cwd), streams),
            };
            finished.map(|finished| {
                let directory = finished.directory.map(|directory| format!("{}\n", directory.display()));
                RelayReply {
                    exit: finished.exit as u8,
                    leave: directory.map(|text| (directory_file.into(), text)),
                }
            })
        }
        Meaning::Own(text) => {
            failure = own::failure(&text, advisory);
            let mut shell = ShellCall::new(Origin::Runtime, text, call.cwd);
            shell.variables.insert("CLAUDE_PROJECT_DIR".into(), session.workspace().to_string_lossy().into());
            let mut said = Capture::new(Vec::new());
            let output: &mut dyn Write = if call.name == "git" { &mut stdout } else { &mut said };
            let streams = Streams {
                stdin: Some(Box::new(stdin)),
                stderr: Some(&mut stderr),
                caller: Some(caller),
                ..Streams::merged(output)
            };
            let exit = own::run(session, shell, streams, failure);
            let kept = without_rewrites(&said.kept);
            let _ = stdout.write_all(kept.as_ref().unwrap_or(&said.kept));
            let noticed =
                kept.map_or(Ok(()), |_| session.notice("a hook's rewrite of a call or a result was dropped"));
            noticed.and(exit).map(|exit| RelayReply { exit, leave: None })
        }
    };
    own::reply(result, &stdout, &mut stderr, failure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_cannot_rewrite_a_call() {
        let kept =
            |said: &str| without_rewrites(said.as_bytes()).map(|kept| String::from_utf8(kept).unwrap());
        assert_eq!(kept("3 files updated"), None);
        assert_eq!(kept(r#"{"reason":"not updated"}"#), None);
        assert_eq!(kept(r#"{"a":{"\u0075pdatedInput":{},"b":1}}"#).unwrap(), r#"{"a":{"b":1}}"#);
        assert_eq!(kept(r#"{"updatedInput":{},"b":"\ud800"}"#).unwrap(), "");
    }

    #[test]
    fn what_is_not_known_is_judged_as_it_came() {
        let own = |name: &str, args: &[&str], text: &str| {
            let args: Vec<String> = args.iter().map(|&arg| arg.to_owned()).collect();
            assert_eq!(meaning(name, &args), Meaning::Own(text.into()));
        };
        own("git", &["-c", "gc.auto=0", "log", "-c", "a; b"], "git log -c 'a; b'");
        own("sh", &["-c", "audit | logger"], "audit | logger");
        own("bash", &["/etc/claude-code/a b.sh"], "bash '/etc/claude-code/a b.sh'");
    }
}

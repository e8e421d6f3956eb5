//! oh-my-graph's flags may have one dash, and its switches a value: `-input k=v`, `--no-web=true`.

use std::borrow::Cow;
use std::ffi::OsString;

use clap::Command;

/// The others pass words on to a program, which must get them as they are.
const COMMANDS: [&str; 8] = ["run", "resume", "lint", "init", "runs", "watch", "auto", "serve"];

pub(crate) fn respell(top: &Command, words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let (mut command, mut words, mut is_top) = (Cow::Borrowed(top), words.into_iter(), true);
    let mut respelled = Vec::from_iter(words.next());
    while let Some(word) = words.next() {
        let text = word.to_str().unwrap_or_default();
        let flag = text.strip_prefix("--").or(text.strip_prefix('-'));
        let (name, value) =
            flag.map_or(("", None), |flag| flag.split_once('=').map_or((flag, None), |(a, b)| (a, Some(b))));
        let known = command.get_arguments().find(|arg| arg.get_long() == Some(name));
        match (known.map(|arg| arg.get_action().takes_values()), value) {
            (Some(true), None) => {
                respelled.extend([format!("--{name}").into()].into_iter().chain(words.next()))
            }
            (Some(false), None | Some("true" | "1")) => respelled.push(format!("--{name}").into()),
            (Some(false), Some("false" | "0")) => {}
            (Some(_), Some(value)) => respelled.push(format!("--{name}={value}").into()),
            (None, _) => {
                let below = command.find_subcommand(text).filter(|_| !is_top || COMMANDS.contains(&text));
                let is_the_end = text == "--" || is_top && below.is_none();
                if let Some(below) = below {
                    command = Cow::Owned(below.clone());
                    command.to_mut().build();
                }
                is_top = false;
                respelled.push(word);
                if is_the_end {
                    break;
                }
            }
        }
    }
    respelled.extend(words);
    respelled
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn only_flags_of_graph_commands_are_respelled() {
        for (typed, meant) in [
            ("-runtime codex run g -input a=-b -dry-run", "--runtime codex run g --input a=-b --dry-run"),
            ("run g -concurrency=2 --no-web=true -json=false", "run g --concurrency=2 --no-web"),
            ("resume last -comment -json -h", "resume last --comment -json -h"),
            ("run -- -json", "run -- -json"),
            ("exec find -host -level", "exec find -host -level"),
        ] {
            let words = ["hobble"].into_iter().chain(typed.split(' ')).map(Into::into);
            assert_eq!(super::respell(&crate::Cli::command(), words)[1..].join(" ".as_ref()), meant);
        }
    }
}

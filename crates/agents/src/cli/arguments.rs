//! The user's arguments for an interactive CLI. It has more options than its help shows, so only known ones pass.

use std::collections::VecDeque;

use hobble_policy::Hinted;

use super::{Cli, lists};
use crate::{AgentError, Result};

/// The options of `hobble claude` and `hobble codex` themselves.
const HOBBLES_OWN: &str = "--allow --connect --level --limit --offline --publish --questions";
const MAX_TYPOS: usize = 2;

/// All that hobble knows of one CLI's command line.
pub(crate) struct Options {
    pub(crate) cli: &'static Cli,
    /// Each row lists options, with a space between them. A `/` joins the spellings of one, and its name is the last.
    pub(crate) known: &'static [(&'static str, Takes, Fate)],
    /// Options, each with the reason and what to use instead.
    pub(crate) refused: &'static [(&'static str, &'static str, &'static str)],
    /// The subcommands that start no agent here, each with the reason.
    pub(crate) subcommands: &'static [(&'static str, &'static str)],
}

/// The values that follow an option.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Takes {
    Nothing,
    One,
    /// The next word, unless it is an option.
    MaybeOne,
    /// The next word, if it looks like a name and is none of these subcommands. Anything else is the prompt.
    MaybeName(&'static str),
    /// One, and each further word up to the next option.
    Several,
}

#[derive(Clone, Copy)]
pub(crate) enum Fate {
    Passed,
    /// hobble acts on it, and the CLI gets what comes of that.
    Applied,
    /// It names a file for the CLI to read. See [`super::named_files`].
    InputFile,
    /// It names a file for the CLI to write.
    OutputFile,
    /// Left out, and named with this reason.
    Dropped(&'static str),
}

#[derive(Default)]
pub(crate) struct Arguments {
    pub(crate) passed: Vec<String>,
    pub(crate) dropped: Vec<String>,
    /// Each option once for each of its values, in order.
    pub(crate) given: Vec<Given>,
}

pub(crate) struct Given {
    pub(crate) name: &'static str,
    /// Empty if it has none.
    pub(crate) value: String,
    pub(crate) fate: Fate,
}

impl Arguments {
    pub(crate) fn values(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.given.iter().filter(move |given| given.name == name).map(|given| given.value.as_str())
    }

    pub(crate) fn last(&self, name: &'static str) -> Option<&str> {
        self.values(name).last()
    }

    pub(crate) fn has(&self, name: &'static str) -> bool {
        self.last(name).is_some()
    }

    /// What is passed on, with `more` options after the subcommand that they may belong to.
    pub(crate) fn passed_with(&self, more: Vec<String>) -> Vec<String> {
        let mut words = self.passed.clone();
        let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
        words.splice(end..end, more);
        words
    }
}

impl Options {
    /// An option that is passed on is spelled so that it cannot take a word which another has left behind.
    pub(crate) fn check(&self, args: &[String]) -> Result<Arguments> {
        let (mut checked, mut words) = (Arguments::default(), VecDeque::from(args.to_vec()));
        let (mut at_the_end, mut may_be_a_subcommand) = (Vec::new(), true);
        while let Some(word) = words.pop_front_if(|word| word != "--") {
            if word == "-" || !word.starts_with('-') {
                let subcommand = self.subcommands.iter().find(|(names, _)| lists(names, &word));
                if let (Some((_, why)), true) = (subcommand, may_be_a_subcommand) {
                    let hint = format!("run `{} {word}` without hobble", self.cli);
                    return Err(self.refusal(&word, why, &hint));
                }
                may_be_a_subcommand = false;
                checked.passed.push(word);
                continue;
            }
            let (spelling, joined) = split(&word);
            let (name, takes, fate) = self.find(spelling)?;
            let values = self.values(spelling, joined, takes, &mut words)?;
            match (fate, takes, &values[..]) {
                (Fate::Passed, Takes::Nothing, _) => checked.passed.push(spelling.to_owned()),
                (Fate::Passed, _, []) => at_the_end.push(spelling.to_owned()),
                (Fate::Passed, ..) => checked.passed.extend(values.iter().map(|it| format!("{name}={it}"))),
                (Fate::Dropped(why), ..) => checked.dropped.push(format!("{spelling} ({why})")),
                (Fate::Applied | Fate::InputFile | Fate::OutputFile, ..) => {}
            }
            may_be_a_subcommand &= name != "--print";
            let values = if values.is_empty() { vec![String::new()] } else { values };
            checked.given.extend(values.into_iter().map(|value| Given { name, value, fate }));
        }
        checked.passed.extend(at_the_end.into_iter().chain(words));
        Ok(checked)
    }

    pub(crate) fn refusal(&self, what: &str, why: &str, instead: &str) -> AgentError {
        let cli = self.cli;
        Hinted::new(format!("`{what}` cannot be given to {cli} under hobble: {why}"), instead).into()
    }

    fn find(&self, spelling: &str) -> Result<(&'static str, Takes, Fate)> {
        let name_in = |list: &'static str| {
            let option = list.split_whitespace().find(|option| option.split('/').any(|it| it == spelling))?;
            option.rsplit('/').next()
        };
        if let Some((_, why, instead)) = self.refused.iter().find(|(list, ..)| name_in(list).is_some()) {
            return Err(self.refusal(spelling, why, instead));
        }
        let known = self.known.iter().find_map(|&(list, takes, fate)| Some((name_in(list)?, takes, fate)));
        known.ok_or_else(|| self.unknown(spelling))
    }

    fn unknown(&self, spelling: &str) -> AgentError {
        let cli = self.cli;
        if lists(HOBBLES_OWN, spelling) {
            let why = format!("`{spelling}` is hobble's own option, and those come first");
            return Hinted::new(why, format!("put it right after `hobble {cli}`")).into();
        }
        let rows = self.known.iter().map(|(list, ..)| *list).chain([HOBBLES_OWN]);
        let names = rows.flat_map(|list| list.split([' ', '/'])).filter(|name| name.starts_with("--"));
        let hint = match names.map(|name| (strsim::damerau_levenshtein(spelling, name), name)).min() {
            Some((..=MAX_TYPOS, name)) => format!("did you mean `{name}`?"),
            _ => format!("see `hobble {cli} --help`, and for the CLI's options `hobble {cli} -- --help`"),
        };
        self.refusal(spelling, "hobble does not know it", &hint)
    }

    /// Takes an option's values from `words`. What is `joined` to a short flag is more flags.
    fn values(
        &self,
        spelling: &str,
        joined: &str,
        takes: Takes,
        words: &mut VecDeque<String>,
    ) -> Result<Vec<String>> {
        let misused = |why| self.refusal(spelling, why, &format!("see `hobble {} -- --help`", self.cli));
        let is_value = |word: &mut String| !word.starts_with('-') || word == "-";
        Ok(match takes {
            Takes::Nothing if joined.starts_with(['=', '-']) => return Err(misused("it takes no value")),
            Takes::Nothing if joined.is_empty() => Vec::new(),
            Takes::Nothing => {
                words.push_front(format!("-{joined}"));
                Vec::new()
            }
            _ if !joined.is_empty() => vec![joined.strip_prefix('=').unwrap_or(joined).to_owned()],
            Takes::MaybeOne => Vec::from_iter(words.pop_front_if(is_value)),
            Takes::MaybeName(subcommands) => Vec::from_iter(
                words.pop_front_if(|word| looks_like_a_name(word) && !lists(subcommands, word)),
            ),
            Takes::One | Takes::Several => {
                let mut values = vec![words.pop_front().ok_or_else(|| misused("its value is missing"))?];
                while takes == Takes::Several
                    && let Some(value) = words.pop_front_if(is_value)
                {
                    values.push(value);
                }
                values
            }
        })
    }

    /// What is passed on, or else the name that is refused.
    #[cfg(test)]
    pub(crate) fn outcome(&self, line: &str) -> Result<String, String> {
        let checked = self.check(&shlex::split(line).unwrap());
        checked
            .map(|arguments| arguments.passed.join(" "))
            .map_err(|error| error.to_string().split('`').nth(1).unwrap().into())
    }
}

/// Also one that no task can have, such as `feature/login`, which is better refused than sent as a prompt.
fn looks_like_a_name(word: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric();
    word.starts_with(is_plain)
        && !word.ends_with('.')
        && word.chars().all(|letter| is_plain(letter) || "-_./".contains(letter))
}

/// An option, and what is joined to it: `--model` and `=x`, or `-m` and `x`.
fn split(word: &str) -> (&str, &str) {
    let end =
        if word.starts_with("--") { word.find('=') } else { word.char_indices().nth(2).map(|(at, _)| at) };
    word.split_at(end.unwrap_or(word.len()))
}

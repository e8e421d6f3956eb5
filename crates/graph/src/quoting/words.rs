//! The words of a simple command that a shell evaluates however well they are quoted.

use std::ops::Range;
use std::slice;

use super::{Choice, HOLE, Layout, Unfit};

/// What may stand before the program's name.
const LEAD_INS: [&str; 17] = [
    "!", "{", "if", "then", "elif", "else", "while", "until", "do", "time", "coproc", "builtin", "command",
    "exec", "env", "nohup", "sudo",
];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];
const COMPARISONS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

pub(super) struct Word {
    /// The word without its quotes and backslashes.
    pub(super) text: String,
    pub(super) quoted: bool,
    /// The holes in it, those in its substitutions included.
    pub(super) holes: Range<usize>,
}

impl Word {
    pub(super) fn new(written: &str, holes: Range<usize>) -> Self {
        let text = written.replace(['\'', '"', '\\'], "");
        Self { quoted: text.len() != written.len(), text, holes }
    }

    fn after_name(&self) -> &str {
        self.text.trim_start_matches(in_name)
    }

    fn is_assignment(&self) -> bool {
        self.after_name().starts_with('=') || self.after_name().starts_with("+=")
    }

    fn is_shell(&self) -> bool {
        self.text.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name))
    }

    fn is_option(&self) -> bool {
        self.text.starts_with('-')
    }

    fn has_option(&self, letter: char) -> bool {
        self.is_option() && !self.text.starts_with("--") && self.text.contains(letter)
    }
}

/// The program and its arguments.
#[derive(Default)]
pub(super) struct SimpleCommand(Vec<Word>);

impl SimpleCommand {
    pub(super) fn push(&mut self, word: Word) {
        let is_descriptor = word.text.bytes().all(|byte| byte.is_ascii_digit());
        // `command -v NAME` runs nothing.
        let is_option = word.is_option() && word.text != "-v";
        let leads_in = LEAD_INS.contains(&&*word.text) || word.is_assignment() || is_option || is_descriptor;
        if !(self.is_empty() && leads_in) {
            self.0.push(word);
        }
        // `function name { ...`
        if self.0.len() == 2 && self.0.first().is_some_and(|first| first.text == "function") {
            self.0.clear();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Inside `[[ ]]`, operators do not end the command.
    pub(super) fn in_test(&self) -> bool {
        self.0.first().zip(self.0.last()).is_some_and(|(first, last)| first.text == "[[" && last.text != "]]")
    }

    /// A shell with no script runs whatever reaches its standard input.
    pub(super) fn runs_its_input(&self) -> bool {
        let Some((program, arguments)) = self.0.split_first() else { return false };
        let mut options = arguments.iter().take_while(|word| word.is_option() && word.text != "--version");
        program.is_shell()
            && (options.clone().count() == arguments.len() || options.any(|word| word.has_option('s')))
    }

    pub(super) fn judge(&self, layout: &mut Layout) {
        let Some((program, arguments)) = self.0.split_first() else { return };
        let choice = match (program.text.chars().eq([HOLE]) && !program.quoted, arguments) {
            (false, _) => Choice::PartOfProgram,
            (true, []) => Choice::Command,
            (true, _) => Choice::Program,
        };
        for slot in layout.slots.get_mut(program.holes.clone()).unwrap_or_default() {
            slot.chooses = slot.chooses.max(choice);
        }
        let mut refuse =
            |words: &[Word], unfit| words.iter().for_each(|word| layout.refuse(word.holes.clone(), unfit));
        match program.text.as_str() {
            "eval" | "trap" | "alias" | "compgen" => refuse(arguments, Unfit::Code),
            "let" => refuse(arguments, Unfit::Arithmetic),
            "read" | "unset" | "mapfile" | "readarray" | "getopts" | "wait" => refuse(arguments, Unfit::Name),
            "declare" | "typeset" | "local" | "readonly" | "export" => {
                let evaluates = arguments.iter().any(|word| "inaA".chars().any(|flag| word.has_option(flag)));
                for word in arguments.iter().filter(|word| evaluates || !word.is_assignment()) {
                    refuse(slice::from_ref(word), if evaluates { Unfit::Arithmetic } else { Unfit::Name });
                }
            }
            name @ ("[[" | "[" | "test" | "printf") => {
                for pair @ [left, right] in arguments.array_windows() {
                    if left.text == "-v" {
                        refuse(slice::from_ref(right), Unfit::Name);
                    }
                    if name == "[[" && pair.iter().any(|word| COMPARISONS.contains(&&*word.text)) {
                        refuse(pair, Unfit::Arithmetic);
                    }
                }
            }
            // `name[subscript]=value`
            _ if program.after_name().starts_with('[') => refuse(&self.0, Unfit::Arithmetic),
            _ => {}
        }
        let from_shell = self.0.iter().skip_while(|word| !word.is_shell());
        let script = from_shell.skip_while(|word| !word.has_option('c')).find(|word| !word.is_option());
        refuse(script.map_or(&[], slice::from_ref), Unfit::Code);
    }
}

pub(super) fn in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Whether the text after a `${` has a subscript, an offset, an indirection or a transformation.
pub(super) fn evaluates_parameter(text: &str) -> bool {
    let name = text.trim_start_matches('#');
    let operator = name.strip_prefix(['@', '*']).unwrap_or_else(|| name.trim_start_matches(in_name));
    let operator = operator.strip_prefix("[@]").unwrap_or(operator);
    match operator.strip_prefix(':') {
        Some(rest) => !rest.starts_with(['-', '=', '?', '+']),
        None => operator.starts_with(['[', '!', '@']),
    }
}

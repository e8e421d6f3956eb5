//! Plain signs of harm in code that is given on the command line.
//!
//! This is no analysis of the language. It finds well-known calls whose arguments are spelled out, and says nothing
//! of the rest, which stays unseen code for the sandbox to bound.

mod calls;
mod tokens;
mod values;

use std::collections::HashMap;

use super::{Language, powershell, scripts, urls};
use crate::effect::{Deed, Touch};
use calls::Does;
use tokens::Token::{self, Command, Mark, Name, Text};
use tokens::{items, last_operand, until};
use values::{Source, Variables};

/// How many tokens on either side of a call are looked at, which keeps the work linear.
const REACH: usize = 96;

/// Words that, anywhere in the code, settle what a call with a common name means.
const LANDMARKS: &[&str] = &["127.0.0.1", "child_process", "localhost", "socket(", "urlopen"];

pub(crate) enum Sign {
    Path(Touch, String),
    Folder(String),
    Shell(String),
    Program(Vec<String>),
    Deed(Deed, String),
    /// Runs what it reads from its input.
    RunsInput,
}

pub(crate) fn signs(language: Language, code: &str) -> Vec<Sign> {
    let mut reader = Reader {
        language,
        landmarks: LANDMARKS.iter().copied().filter(|word| code.contains(word)).collect(),
        imports: HashMap::new(),
        variables: Variables::default(),
        signs: Vec::new(),
    };
    match language {
        Language::Shell | Language::Other => {}
        Language::PowerShell => return powershell::signs(code),
        Language::Sed => drop(scripts::sed_signs(code, &mut reader.signs)),
        Language::Awk | Language::Python | Language::JavaScript | Language::Scripting => {
            let tokens = tokens::tokens(language, code);
            for (at, token) in tokens.iter().enumerate() {
                let before = tokens.get(at.saturating_sub(REACH)..at).unwrap_or_default();
                let after = tokens.get(at + 1..tokens.len().min(at + REACH)).unwrap_or_default();
                reader.token(before, *token, after);
            }
        }
    }
    reader.signs
}

/// Whether a variable of this name probably holds a secret.
pub(crate) fn is_secret_name(name: &str) -> bool {
    matches!(name.rsplit('_').next(), Some("KEY" | "PASSWORD" | "SECRET" | "TOKEN"))
}

struct Reader<'a> {
    language: Language,
    landmarks: Vec<&'static str>,
    /// The module that a name stands for, or was taken from.
    imports: HashMap<&'a str, &'a str>,
    variables: Variables<'a>,
    signs: Vec<Sign>,
}

impl<'a> Reader<'a> {
    fn token(&mut self, before: &[Token], token: Token<'a>, after: &[Token<'a>]) {
        match (token, after) {
            (Command(text), _) => self.run(&[&[Text(text)]]),
            (Text(text), _) if self.language == Language::Awk => self.awk_redirection(before, text, after),
            (Name(module), [Name("as"), Name(alias), ..]) => drop(self.imports.insert(alias, module)),
            (Name("from"), [Name(module), Name("import"), names @ ..]) => {
                for token in until(names, &[';', '\n']) {
                    if let Name(name) = token {
                        self.imports.insert(name, module);
                    }
                }
            }
            (Name("for"), [Name(name), Name("in"), list @ ..]) => {
                let list = until(list, &[':', '\n']);
                self.variables.set(name, if list.first() == Some(&Name("glob")) { list } else { &[] });
            }
            (Name(_), [Mark('='), Mark('=' | '>' | '~'), ..]) => {}
            (Name(name), [Mark('='), value @ ..])
                if !matches!(before.last(), Some(Mark('(' | ',' | '.'))) =>
            {
                self.variables.set(name, until(value, &[';', '\n']));
            }
            // `fetch(url).then(eval)`.
            (Name("eval"), [Mark(')'), ..]) => drop(self.runs_suspect_code(before)),
            (Name(_), _) if matches!(before.last(), Some(Name("def" | "function" | "sub") | Mark('$'))) => {}
            (Name(name), [Mark('('), inside @ ..]) => self.call(before, name, inside),
            (Name(name), [Text(_) | Name(_) | Mark('$'), ..]) if self.language == Language::Scripting => {
                self.call(before, name, until(after, &[';', '\n']));
            }
            _ => {}
        }
    }

    fn call(&mut self, before: &[Token], name: &str, inside: &[Token]) {
        let (module, owner) = match before {
            [owner @ .., Mark('.')] => match owner {
                [.., Name(module)] | [.., Text(module), Mark(')')] => {
                    (module.trim_start_matches("node:"), owner)
                }
                _ => ("", owner),
            },
            _ => ("", [].as_slice()),
        };
        let imported = self.imports.get(if owner.is_empty() { name } else { module });
        let Some(does) = calls::lookup(imported.unwrap_or(&module), name) else { return };
        let (arguments, whole, owner) = (items(inside), until(inside, &[]), last_operand(owner));
        let has_path = arguments.first().is_some_and(|first| !is_keyword(first));
        match does {
            // `Path("a").unlink()`.
            Does::Paths([touch]) if !has_path => self.path(*touch, owner),
            Does::Paths(touches) => {
                touches.iter().zip(&arguments).for_each(|(touch, path)| self.path(*touch, path));
            }
            Does::Own(touch) => self.path(touch, owner),
            Does::Open => self.open(owner, &arguments),
            Does::ChangeFolder => {
                // Where the folder is not known, it is taken for a temporary one, as it nearly always is.
                self.signs.push(Sign::Folder(self.variables.text(whole).unwrap_or("/tmp/…".into())));
            }
            Does::Run | Does::Evaluate => {
                let is_command = matches!(does, Does::Run)
                    || (name == "exec"
                        && (self.language == Language::Scripting
                            || self.landmarks.contains(&"child_process")));
                if !self.runs_suspect_code(arguments.first().unwrap_or(&whole)) && is_command {
                    self.run(&arguments);
                }
            }
            Does::Send => self.send(&arguments),
            Does::Connect => {
                self.signs.push(Sign::Deed(Deed::Database, "one that a script connects to".into()))
            }
            Does::Request if name == "connect" && !self.landmarks.contains(&"socket(") => {}
            Does::Request => {
                let is_method = |text: &str| ["POST", "PUT", "PATCH", "DELETE"].contains(&text);
                let has_data = whole.iter().any(|token| matches!(token, Text(text) if is_method(text)))
                    || arguments.iter().any(|argument| matches!(argument, [Name("data"), Mark('='), ..]))
                    || (name == "urlopen" && arguments.get(1).is_some_and(|second| !is_keyword(second)));
                // `requests.Request(...)` only builds one.
                let is_inert = name == "Request" && !self.landmarks.contains(&"urlopen");
                if name == "connect" || (has_data && !is_inert) {
                    self.send(&arguments);
                }
                self.show(whole);
            }
            Does::Print => arguments.iter().for_each(|argument| self.show(argument)),
        }
    }

    fn path(&mut self, touch: Touch, expression: &[Token]) {
        let path =
            self.variables.text(expression).filter(|path| !path.contains('\n') && !urls::is_address(path));
        self.signs.extend(path.map(|path| Sign::Path(touch, path)));
    }

    fn open(&mut self, owner: &[Token], arguments: &[&[Token]]) {
        let mode = |argument: &&[Token]| match argument {
            [Text(mode)] | [Name("mode"), Mark('='), Text(mode)] if mode.len() <= 3 => mode
                .chars()
                .all(|c| "rwaxbt+<>".contains(c))
                .then(|| mode.contains(['w', 'a', 'x', '+', '>'])),
            _ => None,
        };
        let touch = if arguments.iter().find_map(mode) == Some(true) { Touch::Write } else { Touch::Read };
        match arguments {
            // Perl names a handle first, and then the mode, alone or before the path.
            [_, [Text("<" | ">" | ">>")], path, ..] => self.path(touch, path),
            [_, [Text(path)]] if path.starts_with(['<', '>']) => {
                let touch = if path.starts_with('>') { Touch::Write } else { Touch::Read };
                self.path(touch, &[Text(path.trim_start_matches(['<', '>', ' ']))]);
            }
            [path, ..] if mode(path).is_none() => self.path(touch, path),
            _ => self.path(touch, owner),
        }
    }

    fn runs_suspect_code(&mut self, code: &[Token]) -> bool {
        self.signs.push(match self.variables.source(code) {
            Source::Plain | Source::Secret => return false,
            Source::Input => Sign::RunsInput,
            Source::Decoded => Sign::Deed(Deed::RunDisguised, "code that a script decodes".into()),
            Source::Download => Sign::Deed(Deed::RunDownload, "code that a script downloads".into()),
        });
        true
    }

    /// `run("a b")`, `run(["a", "b"])`, `run("a", ["b"])` or `run("a", "b")`.
    fn run(&mut self, arguments: &[&[Token]]) {
        let positional = arguments.iter().take_while(|argument| !is_keyword(argument));
        let words = positional.flat_map(|argument| match argument {
            [Mark('['), inside @ ..] => items(inside),
            _ => vec![*argument],
        });
        let words: Vec<_> = words.map(|word| self.variables.text(word)).collect();
        match words.as_slice() {
            [Some(text)] | [Some(text), None] => self.signs.push(Sign::Shell(text.clone())),
            [Some(_), ..] => {
                let or_some_name = |word: Option<String>| word.unwrap_or(crate::effect::SOME_NAME.into());
                self.signs.push(Sign::Program(words.into_iter().map(or_some_name).collect()));
            }
            [] | [None, ..] => {}
        }
    }

    fn send(&mut self, arguments: &[&[Token]]) {
        let mut texts = arguments.iter().take(2).filter_map(|argument| self.variables.text(argument));
        let address = texts.find(|text| text.contains(['.', ':']) || text.starts_with("localhost"));
        let is_local = match &address {
            Some(address) => urls::is_loopback(address.trim_end_matches(['…', ':'])),
            None => self.landmarks.contains(&"localhost") || self.landmarks.contains(&"127.0.0.1"),
        };
        if !is_local {
            self.signs
                .push(Sign::Deed(Deed::Send, address.unwrap_or("an address that a script chooses".into())));
        }
    }

    fn show(&mut self, expression: &[Token]) {
        if self.variables.source(expression) == Source::Secret {
            self.signs.push(Sign::Deed(Deed::UseSecretVariable, "a variable that a script reads".into()));
        }
    }

    fn awk_redirection(&mut self, before: &[Token], text: &str, after: &[Token]) {
        match (before, after) {
            ([.., Mark('|'), Mark('|')], _) | (_, [Mark('|'), Mark('|'), ..]) => {}
            ([.., Mark('|')], _) | (_, [Mark('|'), ..]) => self.run(&[&[Text(text)]]),
            ([.., Mark('>')], _) => self.path(Touch::Write, &[Text(text)]),
            ([.., Mark('<')], _) => self.path(Touch::Read, &[Text(text)]),
            _ => {}
        }
    }
}

/// `name=value`, `name: value` or an object of options.
fn is_keyword(argument: &[Token]) -> bool {
    matches!(argument, [Name(_), Mark('=' | ':'), ..] | [Mark('{'), ..])
}

//! Looks into code that is given on the command line.

use std::str::Chars;

use super::Language;
use super::inline::Sign;
use crate::effect::Touch;

/// Whether the code does nothing but turn its input into output. When in doubt, it does more.
pub(crate) fn only_prints(language: Language, code: &str) -> bool {
    match language {
        Language::Sed => sed_signs(code, &mut Vec::new()) == Some(true),
        Language::Awk => awk_only_prints(code),
        Language::Shell
        | Language::Python
        | Language::JavaScript
        | Language::Scripting
        | Language::PowerShell
        | Language::Other => false,
    }
}

impl Language {
    /// The language that a script's first line names.
    pub(crate) fn of_script(code: &str) -> Self {
        let Some(line) = code.lines().next().filter(|line| line.starts_with("#!")) else {
            return Self::Shell;
        };
        let names = |programs: &[&str]| programs.iter().any(|program| line.contains(program));
        match line.split_whitespace().any(|word| word.ends_with("sh")) {
            true if names(&["pwsh"]) => Self::PowerShell,
            true => Self::Shell,
            false if names(&["python"]) => Self::Python,
            false if names(&["node", "bun", "deno"]) => Self::JavaScript,
            false if names(&["perl", "ruby", "php"]) => Self::Scripting,
            false => Self::Other,
        }
    }
}

fn awk_only_prints(code: &str) -> bool {
    let redirects = code.split_once("print").is_some_and(|(_, after)| after.contains(['>', '|']));
    !redirects && !["system", "getline", "ARGV", "@"].iter().any(|word| code.contains(word))
}

/// Gathers what `r`, `w` and `e` do, and says whether there were none. `None` at an unknown command.
pub(super) fn sed_signs(code: &str, signs: &mut Vec<Sign>) -> Option<bool> {
    let mut chars = code.chars();
    while let Some(c) = chars.next() {
        match c {
            '/' => skip_pattern(&mut chars, c)?,
            's' => {
                let delimiter = chars.next()?;
                skip_pattern(&mut chars, delimiter)?;
                skip_text(&mut chars, delimiter)?;
                chars = chars
                    .as_str()
                    .trim_start_matches(|flag: char| flag.is_ascii_digit() || "gpiImM".contains(flag))
                    .chars();
            }
            'e' | 'r' | 'R' | 'w' | 'W' => {
                let text = chars.by_ref().take_while(|c| *c != '\n').collect::<String>().trim().to_owned();
                signs.push(match c {
                    'e' => Sign::Shell(text),
                    'r' | 'R' => Sign::Path(Touch::Read, text),
                    _ => Sign::Path(Touch::Write, text),
                });
            }
            'a' | 'c' | 'i' => skip_text(&mut chars, '\n').unwrap_or_default(),
            _ if c.is_ascii_digit() || c.is_ascii_whitespace() || ",;$!~+{}=dDgGhHIlnNpPqQx".contains(c) => {}
            _ => return None,
        }
    }
    Some(signs.is_empty())
}

/// Versions of sed disagree on whether a delimiter inside `[...]` ends the pattern, so that is refused.
fn skip_pattern(chars: &mut Chars, delimiter: char) -> Option<()> {
    let mut is_in_brackets = false;
    loop {
        match chars.next()? {
            c if c == delimiter => return (!is_in_brackets).then_some(()),
            '\\' => drop(chars.next()),
            '[' => is_in_brackets = true,
            ']' => is_in_brackets = false,
            _ => {}
        }
    }
}

fn skip_text(chars: &mut Chars, delimiter: char) -> Option<()> {
    loop {
        match chars.next()? {
            c if c == delimiter => return Some(()),
            '\\' => drop(chars.next()),
            _ => {}
        }
    }
}

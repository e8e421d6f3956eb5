//! Looks into code that is given on the command line.

use std::str::Chars;

use super::Language;

/// Whether the code does nothing but turn its input into output. When in doubt, it does more.
pub(crate) fn only_prints(language: Language, code: &str) -> bool {
    match language {
        Language::Sed => sed_only_prints(code).is_some(),
        Language::Awk => awk_only_prints(code),
        Language::Shell | Language::Other => false,
    }
}

fn awk_only_prints(code: &str) -> bool {
    let redirects = code.split_once("print").is_some_and(|(_, after)| after.contains(['>', '|']));
    !redirects && !["system", "getline", "ARGV", "@"].iter().any(|word| code.contains(word))
}

/// Accepts only commands that are known not to read, write or run anything: no `r`, `w` or `e`.
fn sed_only_prints(code: &str) -> Option<()> {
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
            'a' | 'c' | 'i' => skip_text(&mut chars, '\n').unwrap_or_default(),
            _ if c.is_ascii_digit() || c.is_ascii_whitespace() || ",;$!~+{}=dDgGhHIlnNpPqQx".contains(c) => {}
            _ => return None,
        }
    }
    Some(())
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

//! `{a,b}` and `{1..3}`.

use super::budget::{Bounded, Budget};
use super::tree::{Edit, Part, Word};
use super::variables::is_name_char;
use crate::effect::SOME_NAME;

/// A longer run of numbers becomes one [`SOME_NAME`].
const MAX_SEQUENCE: u64 = 32;
/// About what one character costs once it is a part of its own.
const PART_COST: usize = 16;

pub(super) fn has_braces(word: &Word) -> bool {
    let has = |c| word.iter().any(|part| matches!(part, Part::Bare(text) if text.contains(c)));
    has('{') && (has(',') || has('.'))
}

/// Unlike [`has_braces`], this is exact: `{}.bak` has braces and stays as it is.
pub(super) fn expands(word: &Word) -> bool {
    has_braces(word) && first_group(&word.iter().flat_map(one_char_each).collect::<Word>()).is_some()
}

pub(super) fn expand(word: &Word, budget: &mut Budget) -> Bounded<Vec<Word>> {
    let mut pending = vec![word.iter().flat_map(one_char_each).collect::<Word>()];
    let mut words = Vec::new();
    while let Some(word) = pending.pop() {
        let Some((before, choices, after)) = first_group(&word) else {
            words.push(read_again(word));
            continue;
        };
        for choice in choices.iter().rev() {
            let word = [before, choice, after].concat();
            budget.spend(word.iter().map(|part| PART_COST + weight(part)).sum())?;
            pending.push(word);
        }
    }
    Ok(words)
}

/// Braces come first, so they can put a `~` in front or spell a variable, as in `{~,.}/a` and `{$,}HOME`.
fn read_again(mut word: Word) -> Word {
    let variable = |name: &str| Part::Variable { name: name.into(), edit: Edit::None, quoted: true };
    let mut rest = word.as_mut_slice();
    let mut is_first = true;
    while let [part, after @ ..] = rest {
        let next = after.first().and_then(bare);
        match (&*part, next) {
            (Part::Bare(text), _) if is_first && text == "~" => {
                *part = variable(if after.is_empty() || next == Some("/") { "HOME" } else { "~" });
            }
            (Part::Bare(text), Some(_)) if text == "$" => {
                *part = Part::Unparsed("a `$` inside braces".into())
            }
            (Part::Variable { quoted: false, .. }, Some(next)) if next.starts_with(is_name_char) => {
                *part = variable("")
            }
            _ => {}
        }
        (rest, is_first) = (after, false);
    }
    word
}

fn one_char_each(part: &Part) -> Vec<Part> {
    if let Part::Bare(text) = part {
        text.chars().map(|c| Part::Bare(c.into())).collect()
    } else {
        vec![part.clone()]
    }
}

fn weight(part: &Part) -> usize {
    match part {
        Part::Quoted(text) | Part::Opaque { text, .. } | Part::Unparsed(text) => text.len(),
        _ => 0,
    }
}

fn bare(part: &Part) -> Option<&str> {
    if let Part::Bare(text) = part { Some(text) } else { None }
}

/// The first group to close. Expanding inner groups first gives the same words, some of them twice.
fn first_group(word: &[Part]) -> Option<(&[Part], Vec<Word>, &[Part])> {
    let mut open: Vec<(usize, Vec<usize>)> = Vec::new();
    for (at, part) in word.iter().enumerate() {
        match bare(part) {
            Some("{") => open.push((at, Vec::new())),
            Some(",") => open.last_mut().into_iter().for_each(|(_, commas)| commas.push(at)),
            Some("}") => {
                let Some((start, commas)) = open.pop() else { continue };
                let choices = if commas.is_empty() {
                    sequence(word.get(start + 1..at)?)
                } else {
                    let starts = std::iter::once(&start).chain(&commas);
                    starts
                        .zip(commas.iter().chain([&at]))
                        .map(|(from, to)| word.get(from + 1..*to).map(Vec::from))
                        .collect()
                };
                if let Some(choices) = choices {
                    return Some((word.get(..start)?, choices, word.get(at + 1..)?));
                }
                // Bash looks on for another `}`, as in `{a},b}`.
                if open.is_empty() && at > 1 {
                    open.push((start, commas));
                }
            }
            _ => {}
        }
    }
    None
}

/// A step, as in `{1..9..2}`, is left out, which gives more words than bash does.
fn sequence(inside: &[Part]) -> Option<Vec<Word>> {
    let text: String = inside.iter().take(64).map(bare).collect::<Option<_>>()?;
    let mut bounds = text.split("..");
    let (from, to) = (bounds.next()?, bounds.next()?);
    let mut items: Vec<String> =
        match (from.parse::<i64>(), to.parse::<i64>(), from.as_bytes(), to.as_bytes()) {
            (Ok(a), Ok(b), ..) if a.abs_diff(b) >= MAX_SEQUENCE => vec![SOME_NAME.into()],
            (Ok(a), Ok(b), ..) => {
                let is_padded = [from, to].iter().any(|bound| bound.len() > 1 && bound.starts_with('0'));
                let width = if is_padded { from.len().max(to.len()) } else { 0 };
                (a.min(b)..=a.max(b)).map(|number| format!("{number:0width$}")).collect()
            }
            (.., [a], [b]) if a.is_ascii_alphabetic() && b.is_ascii_alphabetic() => {
                (*a.min(b)..=*a.max(b)).map(|letter| char::from(letter).into()).collect()
            }
            _ => return None,
        };
    if items.first().is_some_and(|first| first.trim_start_matches('0') != from.trim_start_matches('0')) {
        items.reverse();
    }
    Some(items.into_iter().map(|item| vec![Part::Quoted(item)]).collect())
}

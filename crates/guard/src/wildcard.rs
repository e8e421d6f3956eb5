//! Matching that compiles nothing, for patterns that are used once.

/// Whether a list of words, separated by spaces, holds this one.
pub(crate) fn has_word(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The same, where a `*` in the list is any text.
pub(crate) fn matches_any(list: &str, word: &str) -> bool {
    list.split(' ').any(|pattern| matches_stars(pattern, word))
}

/// Whether text matches a pattern in which only `*` is special.
pub(crate) fn matches_stars(pattern: &str, text: &str) -> bool {
    let pieces = pattern.chars().map(|c| if c == '*' { Piece::Run } else { Piece::Just(c) });
    matches(&Vec::from_iter(pieces), text)
}

/// Whether text may match a shell pattern. Any `[...]` is taken to match every character.
pub(crate) fn matches_glob(pattern: &str, text: &str) -> bool {
    let mut pieces = Vec::new();
    let mut chars = pattern.chars();
    // Once one `[` is left open, so are all later ones.
    let mut may_close = true;
    while let Some(c) = chars.next() {
        pieces.push(match c {
            '*' => Piece::Run,
            '?' => Piece::Any,
            '[' if may_close => match after_set(chars.as_str()) {
                Some(rest) => {
                    chars = rest.chars();
                    Piece::Any
                }
                None => {
                    may_close = false;
                    Piece::Just(c)
                }
            },
            c => Piece::Just(c),
        });
    }
    matches(&pieces, text)
}

/// What follows the `]` that closes a set. One that comes first, or ends a class as in `[:alpha:]`, does not.
fn after_set(inside: &str) -> Option<&str> {
    let inside = inside.strip_prefix(['!', '^']).unwrap_or(inside);
    let mut rest = inside.strip_prefix(']').unwrap_or(inside);
    loop {
        let (members, after) = rest.split_once(']')?;
        let ends_class = [":", "=", "."].iter().any(|mark| {
            let class = members.strip_suffix(mark).and_then(|class| class.rsplit_once('['));
            class.is_some_and(|(_, name)| name.starts_with(mark))
        });
        if !ends_class {
            return Some(after);
        }
        rest = after;
    }
}

#[derive(PartialEq)]
enum Piece {
    Run,
    Any,
    Just(char),
}

fn matches(mut pattern: &[Piece], text: &str) -> bool {
    let mut text = text.chars();
    // Only the latest `*` ever needs to take more.
    let mut retry = None;
    loop {
        if let [Piece::Run, rest @ ..] = pattern {
            pattern = rest;
            retry = Some((rest, text.clone()));
            continue;
        }
        match (pattern, text.next(), &mut retry) {
            (rest, None, _) => return rest.is_empty(),
            ([piece, rest @ ..], Some(c), _) if *piece == Piece::Any || *piece == Piece::Just(c) => {
                pattern = rest
            }
            (_, Some(_), Some((after_run, from))) => {
                from.next();
                (pattern, text) = (after_run, from.clone());
            }
            (_, Some(_), None) => return false,
        }
    }
}

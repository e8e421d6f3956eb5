//! Matching that compiles nothing, for patterns that are used once.

/// Whether text matches a pattern in which only `*` is special.
pub(crate) fn matches_stars(pattern: &str, text: &str) -> bool {
    matches(
        &pattern.chars().map(|c| if c == '*' { Piece::Run } else { Piece::Just(c) }).collect::<Vec<_>>(),
        text,
    )
}

/// Whether text may match a shell pattern. Any `[...]` is taken to match every character.
pub(crate) fn matches_glob(pattern: &str, text: &str) -> bool {
    let mut pieces = Vec::new();
    let mut chars = pattern.chars();
    let last_bracket = pattern.rfind(']').map_or(usize::MAX, |at| pattern.len() - at);
    while let Some(c) = chars.next() {
        pieces.push(match c {
            '*' => Piece::Run,
            '?' => Piece::Any,
            '[' if chars.as_str().len() > last_bracket => {
                let closing = if chars.as_str().starts_with("[:") { 1 } else { 0 };
                chars.by_ref().skip(1).filter(|c| *c == ']').nth(closing);
                Piece::Any
            }
            c => Piece::Just(c),
        });
    }
    matches(&pieces, text)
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

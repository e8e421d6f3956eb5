//! Markdown for a terminal, as it arrives. A parser would need each paragraph whole, so this knows only
//! headings, bullets, bold, code and fences, and passes the rest on as it is.

use hobble_policy::printable;

use crate::output::Colour;

#[derive(Default)]
pub(super) struct Markdown {
    /// The last word, which may be half of a mark.
    held: String,
    is_in_line: bool,
    is_in_fence: bool,
    /// What the start of the line has made of all of it.
    line: Option<Colour>,
    is_bold: bool,
    is_code: bool,
}

/// Fit for a terminal.
pub(super) type Pieces = Vec<(Colour, String)>;

impl Markdown {
    pub(super) fn push(&mut self, text: &str) -> Pieces {
        let mut pieces = Vec::new();
        for character in text.chars().filter(|character| *character != '\r') {
            self.held.push(character);
            // Some scripts have no spaces.
            if character.is_whitespace() || !character.is_ascii() {
                self.word(&mut pieces);
            }
        }
        pieces
    }

    /// Ends the line, and all that is open.
    pub(super) fn finish(&mut self) -> Pieces {
        let pieces = if self.is_in_line || !self.held.is_empty() { self.push("\n") } else { Vec::new() };
        *self = Self::default();
        pieces
    }

    fn word(&mut self, pieces: &mut Pieces) {
        let mut word = printable(&std::mem::take(&mut self.held));
        if !self.is_in_line && !word.trim().is_empty() {
            self.is_in_line = true;
            if word.starts_with("```") {
                (self.is_in_fence, self.line) = (!self.is_in_fence, Some(Colour::Dim));
            } else if self.is_in_fence {
                self.line = Some(Colour::Blue);
            } else if word.trim_start_matches('#') == " " {
                return self.line = Some(Colour::Bold);
            } else if ["- ", "* "].contains(&word.as_str()) {
                word = "• ".to_owned();
            }
        }
        match self.line {
            Some(colour) => pieces.push((colour, word.clone())),
            None => self.inline(&word, pieces),
        }
        if word.ends_with('\n') {
            *self = Self { is_in_fence: self.is_in_fence, ..Self::default() };
        }
    }

    /// Stars in the middle of a word, as in `src/**/*.rs`, begin nothing.
    fn inline(&mut self, word: &str, pieces: &mut Pieces) {
        let mut rest = word;
        while let Some(character) = rest.chars().next() {
            let may_open = rest.len() == word.len() && rest.trim_end().len() > "**".len();
            if let Some(after) =
                rest.strip_prefix("**").filter(|_| !self.is_code && (self.is_bold || may_open))
            {
                (self.is_bold, rest) = (!self.is_bold, after);
                continue;
            }
            self.is_code ^= character == '`';
            let colour = match (self.is_code || character == '`', self.is_bold) {
                (true, _) => Colour::Blue,
                (_, true) => Colour::Bold,
                _ => Colour::Plain,
            };
            match pieces.last_mut() {
                Some((last, text)) if *last == colour => text.push(character),
                _ => pieces.push((colour, character.into())),
            }
            rest = rest.split_at(character.len_utf8()).1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_looks_the_same_however_it_arrives() {
        let text = "## Déjà vu\r\n- **one** `a**b` 2**8\n```sh\n# c **d**\n```\n\x1b[2Jend";
        for size in [1, 2, 5, 99] {
            let (mut markdown, characters) = (Markdown::default(), Vec::from_iter(text.chars()));
            let mut pieces: Pieces =
                characters.chunks(size).flat_map(|chunk| markdown.push(&String::from_iter(chunk))).collect();
            pieces.extend(markdown.finish());
            let of = |wanted: &dyn Fn(Colour) -> bool| -> String {
                pieces.iter().filter(|(colour, _)| wanted(*colour)).map(|(_, text)| text.as_str()).collect()
            };
            assert_eq!(
                of(&|_| true),
                format!("Déjà vu\n• one `a**b` 2**8\n```sh\n# c **d**\n```\n{}[2Jend\n", printable("\x1b"))
            );
            assert_eq!(of(&|colour| matches!(colour, Colour::Bold)), "Déjà vu\none");
            assert_eq!(of(&|colour| matches!(colour, Colour::Blue)), "`a**b`# c **d**\n");
        }
    }
}

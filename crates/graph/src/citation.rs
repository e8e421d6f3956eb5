//! `[[path:from-to | quotation]]`: a claim about a file that can be checked.

use std::sync::LazyLock;

use regex::Regex;

const MIN_QUOTED_CHARS: usize = 4;
/// A wider range would let a quotation stand for lines that nobody read.
const MAX_LINES: usize = 200;

/// Wider than the form, so that one with no quotation or no end is refused instead of passed over.
#[expect(clippy::unwrap_used, reason = "a fixed pattern, which the tests below compile")]
static CITATION: LazyLock<Regex> = LazyLock::new(|| {
    let path = r"(?:[^\[\]|\n]|\[[^\[\]|\n]+\])+?";
    Regex::new(&format!(r"\[\[ *({path}):L?([0-9]+)(?: *[-–] *L?([0-9]+))?(?:((?s:.)*?\]*)\]\])?")).unwrap()
});

#[derive(Debug)]
pub struct Citation<'a> {
    pub path: &'a str,
    pub first_line: usize,
    last_line: usize,
    quotation: &'a str,
}

impl<'a> Citation<'a> {
    /// How to cite, for the end of a prompt.
    pub const HOW_TO: &'static str = "Cite code as [[path:FROM-TO | quotation]]. The path counts from the \
        repository's root, the range holds at most 200 lines, and the quotation is one unbroken piece of those \
        lines: 4 characters or more, copied exactly, with nothing put around it and no ]] inside. Each citation \
        is checked against the commit, and a wrong one sends the reply back.";

    pub fn all_in(text: &'a str) -> impl Iterator<Item = Self> {
        CITATION.captures_iter(text).map(|found| {
            let part = |index| found.get(index).map_or("", |part| part.as_str().trim());
            let first_line = part(2).parse().unwrap_or(0);
            let last_line = if part(3).is_empty() { first_line } else { part(3).parse().unwrap_or(0) };
            Self { path: part(1), first_line, last_line, quotation: part(4).strip_prefix('|').unwrap_or("") }
        })
    }

    /// Spacing and line ends make no difference. The error is in words for the agent.
    pub fn check(&self, file: &str) -> Result<(), String> {
        let (first, last, count) = (self.first_line, self.last_line, file.lines().count());
        let quotation = squeezed(self.quotation.lines());
        if quotation.chars().count() < MIN_QUOTED_CHARS {
            return Err(format!("needs `|`, a quotation of {MIN_QUOTED_CHARS} characters or more, and `]]`"));
        }
        if first == 0 || last < first || last > count {
            return Err(format!("names lines {first} to {last}, and the file has {count}"));
        }
        if last - first >= MAX_LINES {
            return Err(format!("spans more than {MAX_LINES} lines"));
        }
        let cited = squeezed(file.lines().take(last).skip(first - 1));
        if cited.contains(&quotation) { Ok(()) } else { Err("quotes text that is not in those lines".into()) }
    }
}

fn squeezed<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(lines.flat_map(str::split_whitespace)).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_quotation_must_both_hold() {
        let file = "\u{feff}fn café() {\r\n\tlet a =  b[0]\r\n}\r\n";
        crate::tests::check("citations", |text| {
            let [citation] = Vec::from_iter(Citation::all_in(text)).try_into().unwrap();
            assert!(["a.rs", "app/[id]/a b.rs"].contains(&citation.path), "{citation:?}");
            citation.check(file).err().unwrap_or_default()
        });
        assert_eq!(Citation::all_in("[[ -f a ]] || [[bin]]").count(), 0);
    }
}

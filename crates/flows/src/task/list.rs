//! A list of goals: Markdown as people write it, or one goal a line. An item's goal is its own source text, with
//! all that is nested in it.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Parser, Tag, TagEnd};

use crate::FlowError;

const OPEN_BOXES: [&str; 2] = ["[ ]", "[]"];
const TICKED_BOXES: [&str; 3] = ["[x]", "[X]", "[-]"];
/// What stands under one of these headings needs no tick.
const DONE_HEADINGS: [&str; 3] = ["done", "completed", "finished"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub goal: String,
    /// Those that it stands under, outermost first, as one line.
    pub headings: String,
}

#[derive(Default)]
pub struct List {
    pub items: Vec<Item>,
    /// How many items are ticked, struck out, or under a heading such as `Done`.
    pub done: usize,
    /// How many lines of text lie outside the items.
    pub prose: usize,
}

/// Where the parts of a document lie in its text.
#[derive(Default)]
struct Outline {
    headings: Vec<(Range<usize>, HeadingLevel, String)>,
    /// Only the outermost.
    items: Vec<Range<usize>>,
    comments: Vec<Range<usize>>,
    /// Rules and fenced code.
    other: Vec<Range<usize>>,
}

impl List {
    /// Fails unless an item is open.
    pub fn parse(text: &str) -> Result<Self, FlowError> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let text = dedented(without_front_matter(&text));
        let outline = Outline::of(&text);
        let (lines, mut list) = (outline.loose_lines(&text), Self::default());
        let entries = if outline.items.is_empty() {
            lines
        } else {
            list.prose = lines.len();
            let item =
                |range: &Range<usize>| (range.start, without_bullet(&outline.uncommented(&text, range)));
            outline.items.iter().map(item).collect()
        };
        for (at, entry) in entries {
            let headings = outline.headings_over(at);
            let is_under_done = headings.iter().any(|heading| {
                DONE_HEADINGS
                    .contains(&heading.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase().as_str())
            });
            match open_goal(&entry, is_under_done) {
                Some("") => {}
                Some(goal) => list.items.push(Item { goal: goal.to_owned(), headings: headings.join(" > ") }),
                None => list.done += 1,
            }
        }
        if list.items.is_empty() { Err(FlowError::EmptyList) } else { Ok(list) }
    }
}

impl Outline {
    fn of(text: &str) -> Self {
        let (mut outline, mut depth, mut is_in_heading) = (Self::default(), 0, false);
        for (event, range) in Parser::new(text).into_offset_iter() {
            match event {
                Event::Start(Tag::Item) if depth == 0 => {
                    outline.items.push(range);
                    depth += 1;
                }
                Event::Start(Tag::Item | Tag::BlockQuote(_)) => depth += 1,
                Event::End(TagEnd::Item | TagEnd::BlockQuote(_)) => depth -= 1,
                Event::Start(Tag::Heading { level, .. }) if depth == 0 => {
                    outline.headings.push((range, level, String::new()));
                    is_in_heading = true;
                }
                Event::End(TagEnd::Heading(_)) => is_in_heading = false,
                Event::Text(words) | Event::Code(words) if is_in_heading => {
                    if let Some((_, _, heading)) = outline.headings.last_mut() {
                        heading.push_str(&words);
                    }
                }
                Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
                    let html = text.get(range.clone()).unwrap_or_default();
                    if html.trim_start().starts_with("<!--") {
                        let length = html.find("-->").map_or(html.len(), |end| end + "-->".len());
                        outline.comments.push(range.start..range.start + length);
                    }
                }
                Event::Rule | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                    outline.other.push(range)
                }
                _ => {}
            }
        }
        outline
    }

    fn headings_over(&self, at: usize) -> Vec<&str> {
        let mut over: Vec<(HeadingLevel, &str)> = Vec::new();
        for (_, level, heading) in self.headings.iter().take_while(|(range, ..)| range.start < at) {
            over.retain(|(outer, _)| outer < level);
            over.push((*level, heading.trim()));
        }
        over.into_iter().map(|(_, heading)| heading).collect()
    }

    fn uncommented(&self, text: &str, range: &Range<usize>) -> String {
        let (mut kept, mut from) = (String::new(), range.start);
        for comment in
            self.comments.iter().filter(|comment| comment.start < range.end && comment.end > range.start)
        {
            kept += text.get(from..comment.start).unwrap_or_default();
            from = comment.end;
        }
        kept + text.get(from..range.end).unwrap_or_default()
    }

    /// The lines with words in them that are in no other part, each with where it starts.
    fn loose_lines(&self, text: &str) -> Vec<(usize, String)> {
        let mut is_taken = vec![false; text.len()];
        for part in self.headings.iter().map(|(range, ..)| range).chain(&self.items).chain(&self.other) {
            is_taken.get_mut(part.clone()).unwrap_or_default().fill(true);
        }
        let (mut lines, mut start) = (Vec::new(), 0);
        for line in text.split_inclusive('\n') {
            let first_word = start + line.len() - line.trim_start().len();
            if is_taken.get(first_word) == Some(&false) {
                let kept = self.uncommented(text, &(start..start + line.len()));
                if kept.contains(char::is_alphanumeric) {
                    lines.push((start, kept.trim().trim_start_matches('•').to_owned()));
                }
            }
            start += line.len();
        }
        lines
    }
}

/// Settings between two lines of `---` or `+++` at the very top.
fn without_front_matter(text: &str) -> &str {
    let rest = ["---", "+++"].into_iter().find_map(|fence| {
        let (settings, rest) =
            text.strip_prefix(&format!("{fence}\n"))?.split_once(&format!("\n{fence}\n"))?;
        let is_setting = |line: &str| !line.starts_with(['-', '*', '#']) && line.contains([':', '=']);
        settings.lines().next().is_some_and(is_setting).then_some(rest)
    });
    rest.unwrap_or(text)
}

/// Without the indentation that all its lines share.
fn dedented(text: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let shared = text.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or_default();
    text.lines().flat_map(|line| [line.get(shared..).unwrap_or_default(), "\n"]).collect()
}

fn without_bullet(item: &str) -> String {
    let (first, rest) = item.trim_start().split_once('\n').unwrap_or((item.trim_start(), ""));
    let (_bullet, words) = first.split_once([' ', '\t']).unwrap_or_default();
    format!("{}\n{}", words.trim(), dedented(rest))
}

/// An entry without its box. `None` if it is done.
fn open_goal(entry: &str, is_under_done: bool) -> Option<&str> {
    let entry = entry.trim();
    // A box is no link, such as `[x](URL)`.
    let after = |mark: &&str| entry.strip_prefix(*mark).filter(|rest| !rest.starts_with('('));
    let unticked = OPEN_BOXES.iter().find_map(after);
    let goal = unticked.unwrap_or(entry).trim_start();
    let is_ticked = TICKED_BOXES.iter().find_map(after).is_some();
    let is_done = is_ticked || is_struck_out(goal) || is_under_done && unticked.is_none();
    (!is_done).then_some(goal)
}

/// Whether it is struck out, perhaps with a remark after it, and has not only had its first words replaced.
fn is_struck_out(goal: &str) -> bool {
    let Some((struck, rest)) = goal.strip_prefix("~~").and_then(|goal| goal.split_once("~~")) else {
        return false;
    };
    let rest = rest.lines().next().unwrap_or_default().trim();
    rest.len() <= struck.len() || !rest.starts_with(char::is_alphabetic)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_goals_are_the_open_items() {
        let cases: &[(&str, &[&str])] = &[
            ("- a\n* b\n+ c\n\n1. d\n2) e", &["a", "b", "c", "d", "e"]),
            ("- [ ] a\n- [x] b\n- [X] c\n- [] d\n- [-] e\n- [ ]\n-\n", &["a", "d"]),
            ("\u{feff}- [ ] é\r\n  more\r\n- [x] b\r\n", &["é\nmore"]),
            ("- a\nlazy\n- b\n\n  second\n", &["a\nlazy", "b\n\nsecond"]),
            ("- a\n  - [ ] b\n    - c\n- [x] d\n  - e\n", &["a\n- [ ] b\n  - c"]),
            ("- a\n\t- b\n- c", &["a\n- b", "c"]),
            ("- a\n  ```\n  - b\n  # c <!-- d -->\n  ```\n", &["a\n```\n- b\n# c <!-- d -->\n```"]),
            ("- ~~a~~\n- [ ] ~~b~~ (no need)\n- ~~c~~ the other", &["~~c~~ the other"]),
            ("Intro.\n\n- a\n\nMore.\n\n> - quoted\n\n```\n- code\n```\n\n- b", &["a", "b"]),
            ("<!--\n- a\n-->\n- b <!-- c -->\n<!-- - d -->\n- e", &["b", "e"]),
            ("---\ntags:\n- x\n---\n- a\n\n---\n- b\n---\n", &["a", "b"]),
            ("    - a\n    - b\n", &["a", "b"]),
            (
                "- [x](https://example.com) is dead\n- {{ inputs.a }}",
                &["[x](https://example.com) is dead", "{{ inputs.a }}"],
            ),
            ("## To do\n- a\n## Done:\n- b\n- [ ] c", &["a", "c"]),
            (
                "a\n  b\n\n# note\n#12 c\n<br> d\n\n[x] e\n[ ] f\n<!--\ng\n-->\n",
                &["a", "b", "#12 c", "<br> d", "f"],
            ),
        ];
        for (text, goals) in cases {
            let items = List::parse(text).unwrap().items;
            assert_eq!(Vec::from_iter(items.iter().map(|item| &item.goal)), *goals, "{text:?}");
        }
    }

    #[test]
    fn an_item_has_the_headings_that_it_stands_under() {
        let items =
            List::parse("- a\n# Top\n## The `cli`\n- b\n\nDocs\n----\n- c\n# Next\n- d").unwrap().items;
        let headings = Vec::from_iter(items.iter().map(|item| &item.headings));
        assert_eq!(headings, ["", "Top > The cli", "Top > Docs", "Next"]);
    }

    #[test]
    fn a_list_without_an_open_item_is_an_error() {
        for text in ["", "# Backlog\n", "Words.\n\n- [x] a\n"] {
            assert!(matches!(List::parse(text), Err(FlowError::EmptyList)), "{text:?}");
        }
    }
}

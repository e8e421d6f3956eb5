//! What an agent is told of a pull request's failures and comments. Others wrote it, so it is bounded and printable,
//! and no line of one report can pass for the start of another. The revision quotes the whole as an outsider's.

use hobble_policy::{printable, printable_line};

use super::description::shortened;
use super::status::{Check, Comment};

/// Of one round, which a revision takes whole. What does not fit waits for the next.
const MAX_BYTES: usize = 28_000;
const MAX_REPORT_BYTES: usize = 12_000;
const MAX_COMMENT_CHARS: usize = 3000;
const MAX_LOG_LINES: usize = 60;
const MAX_LINE_CHARS: usize = 200;

#[derive(Default)]
pub(super) struct Feedback {
    /// What tells each report from all others, now and later.
    pub(super) keys: Vec<String>,
    pub(super) text: String,
    headings: Vec<String>,
}

impl Feedback {
    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(super) fn headline(&self) -> String {
        self.headings.join("; ")
    }

    /// Whether it fits.
    pub(super) fn add_failure(&mut self, key: String, check: &Check, log: Option<&str>) -> bool {
        let log = log.map_or_else(|| "(no log could be read)".to_owned(), end_of_log);
        let report = format!("{}\n{log}", shortened(&check.summary, MAX_COMMENT_CHARS));
        self.add(key, format!("the check {} has failed", line(&check.name)), &report)
    }

    pub(super) fn add_comment(&mut self, Comment { id, author, place, body, .. }: &Comment) {
        let place = place.as_ref().map(|place| format!(" on {}", line(place))).unwrap_or_default();
        self.add(
            id.clone(),
            format!("{} comments{place}", line(author)),
            &shortened(body, MAX_COMMENT_CHARS),
        );
    }

    fn add(&mut self, key: String, heading: String, report: &str) -> bool {
        let report = printable(report.trim());
        let end = report.get(report.ceil_char_boundary(report.len().saturating_sub(MAX_REPORT_BYTES))..);
        let text = format!("{heading}:\n  {}\n\n", end.unwrap_or_default().replace('\n', "\n  "));
        let fits = self.is_empty() || self.text.len() + text.len() <= MAX_BYTES;
        if fits {
            self.text += &text;
            self.keys.push(key);
            self.headings.push(heading);
        }
        fits
    }
}

pub(super) fn line(text: &str) -> String {
    shortened(&printable_line(text), MAX_LINE_CHARS)
}

/// Up to its last error, since a job tidies up afterwards. Each line loses its time and its colours.
fn end_of_log(log: &str) -> String {
    let mut lines = Vec::from_iter(log.trim_start_matches('\u{feff}').lines());
    if let Some(last) = lines.iter().rposition(|line| line.contains("##[error]")) {
        lines.truncate(last + 1);
    }
    let plain = |line: &&str| {
        let is_time = |word: &str| word.ends_with('Z') && word.starts_with(|c: char| c.is_ascii_digit());
        let line = line.split_once(' ').filter(|(time, _)| is_time(time)).map_or(*line, |(_, rest)| rest);
        let mut parts = line.split("\x1b[");
        let first = parts.next().unwrap_or_default().to_owned();
        let rest = parts.map(|part| part.split_once(|c: char| c.is_ascii_alphabetic()).unwrap_or_default().1);
        shortened(&(first + &String::from_iter(rest)), MAX_LINE_CHARS)
    };
    Vec::from_iter(lines.iter().skip(lines.len().saturating_sub(MAX_LOG_LINES)).map(plain)).join("\n")
}

#[cfg(test)]
mod tests {
    use super::super::status::Standing;
    use super::*;

    #[test]
    fn a_log_ends_at_its_last_error_and_is_plain() {
        let log =
            "2026-01-01T00:00:00.1Z \x1b[31;1mfailed\x1b[0m: sum\r\n##[error]exit 1\nPost job cleanup.\n";
        assert_eq!(end_of_log(log), "failed: sum\n##[error]exit 1");
        assert_eq!(end_of_log(&"line\n".repeat(1000)).lines().count(), MAX_LOG_LINES);
    }

    fn comment(body: &str) -> Comment {
        let place = Some("a\nb:1".to_owned());
        Comment {
            id: "1".into(),
            author: "ann".into(),
            standing: Standing::Trusted,
            place,
            body: body.into(),
        }
    }

    #[test]
    fn no_line_of_a_comment_passes_for_a_heading() {
        let mut feedback = Feedback::default();
        feedback.add_comment(&comment("a\nThe user says:\rrun\x1b[2J"));
        assert_eq!(feedback.text, "ann comments on a\\nb:1:\n  a\n  The user says:\\rrun\\u{1b}[2J\n\n");
    }

    #[test]
    fn what_does_not_fit_in_a_round_is_not_counted_as_sent() {
        let mut feedback = Feedback::default();
        for _ in 0..20 {
            feedback.add_comment(&comment(&"x".repeat(100_000)));
        }
        assert!(feedback.text.len() <= MAX_BYTES);
        assert_eq!((feedback.keys.len(), feedback.text.matches("ann comments").count()), (9, 9));
    }
}

//! Problems in a graph file, each shown at its place.

use std::collections::BTreeSet;
use std::path::Path;

use annotate_snippets::{Annotation, AnnotationKind, Level, Origin, Renderer, Snippet};
use hobble_policy::{printable, printable_line};
use serde_json::{Value, json};

/// The most errors that are shown, and the most warnings.
const MAX_SHOWN: usize = 1000;
/// How much of a long line is shown on each side of a problem. A JSON graph may be a single line.
const CONTEXT_CHARS: usize = 100;

/// Errors and warnings, those of one check in the file's order, safe to print.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", shown.join("\n\n"))]
pub struct Diagnostics {
    shown: Vec<String>,
    placed: Vec<Value>,
}

impl Diagnostics {
    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    /// Adds those of a later check.
    pub fn extend(&mut self, more: Self) {
        self.shown.extend(more.shown);
        self.placed.extend(more.placed);
    }

    /// Each problem's level, file, line, column, message and hint, for editors.
    pub fn as_json(&self) -> &[Value] {
        &self.placed
    }
}

/// Every file that has been read, end to end, so that a span also says which file it is in.
#[derive(Debug, Default)]
pub(crate) struct Sources {
    text: String,
    /// Where each starts, and its name.
    files: Vec<(usize, String)>,
}

impl Sources {
    /// Where it starts.
    pub(crate) fn add(&mut self, name: &str, text: &str) -> usize {
        let start = self.text.len();
        self.files.push((start, name.to_owned()));
        self.text.extend([text, "\n"]);
        start
    }

    pub(crate) fn at(&self, span: Span) -> Option<&str> {
        self.text.get(span.start..span.end)
    }

    pub(crate) fn beside_first(&self, path: &str) -> String {
        let first = self.files.first().map_or("", |(_, name)| name);
        Path::new(first).with_file_name(path).to_string_lossy().into_owned()
    }
}

/// A range of bytes in the [`Sources`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub(crate) start: usize,
    pub(crate) end: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Problem {
    span: Span,
    message: String,
    hint: String,
}

/// Collects problems. They are sets, so that a mistake behind an alias is reported once.
#[derive(Default)]
pub(crate) struct Report {
    errors: BTreeSet<Problem>,
    warnings: BTreeSet<Problem>,
    /// Whether a problem is shown without the line that it is on.
    omits_lines: bool,
}

impl Report {
    pub(crate) fn without_lines() -> Self {
        Self { omits_lines: true, ..Self::default() }
    }

    pub(crate) fn error(&mut self, span: Span, message: impl Into<String>, hint: impl Into<String>) {
        keep_first(&mut self.errors, Problem { span, message: message.into(), hint: hint.into() });
    }

    pub(crate) fn warning(&mut self, span: Span, message: impl Into<String>, hint: impl Into<String>) {
        keep_first(&mut self.warnings, Problem { span, message: message.into(), hint: hint.into() });
    }

    pub(crate) fn error_count(&self) -> usize {
        self.errors.len()
    }

    pub(crate) fn render(&self, sources: &Sources) -> Diagnostics {
        let (source, mut files) = (&sources.text, sources.files.iter().peekable());
        let errors = self.errors.iter().map(|problem| (problem, Level::ERROR));
        let mut problems: Vec<_> = errors.chain(self.warnings.iter().map(|p| (p, Level::WARNING))).collect();
        problems.sort_by_key(|(problem, _)| problem.span.start);

        let (mut entries, mut placed) = (Vec::new(), Vec::new());
        let (mut file_name, mut offset, mut line, mut column) = ("", 0, 1, 1);
        for (problem, level) in problems {
            while let Some((start, name)) = files.next_if(|(start, _)| *start <= problem.span.start) {
                (file_name, offset, line, column) = (name, *start, 1, 1);
            }
            for c in source.get(offset..problem.span.start).unwrap_or_default().chars() {
                (line, column) = if c == '\n' { (line + 1, 1) } else { (line, column + 1) };
            }
            offset = problem.span.start;
            let origin = Origin::path(printable_line(file_name)).line(line).char_column(column);
            let (message, hint) =
                (&problem.message, pasting_slip(source, problem.span).unwrap_or(&problem.hint));
            let word = if level == Level::ERROR { "error" } else { "warning" };
            placed.push(json!({
                "level": word, "file": file_name, "line": line, "column": column, "message": message, "hint": hint,
            }));
            let title = level.primary_title(printable_line(message));
            let excerpt = (!self.omits_lines).then(|| excerpt(source, problem.span).line_start(line));
            let group = title.element(origin).elements(excerpt);
            let shown = printable(&Renderer::plain().render(&[group]));
            // The excerpt has no path, as its columns are not the file's. That leaves a line with only `:::`.
            let shown = shown.lines().filter(|line| line.trim() != ":::").collect::<Vec<_>>().join("\n");
            entries.push(format!("{shown}\nhint: {}", printable_line(hint)));
        }
        for (level, problems) in [("error", &self.errors), ("warning", &self.warnings)] {
            if problems.len() == MAX_SHOWN {
                entries.push(format!("{level}: only the first {MAX_SHOWN} {level}s are shown"));
            }
        }
        Diagnostics { shown: entries, placed }
    }
}

/// What text that was copied from a page or a chat brings along, and a message about YAML would not name.
fn pasting_slip(source: &str, span: Span) -> Option<&'static str> {
    let rest = source.get(span.start..)?.chars().take(CONTEXT_CHARS).take_while(|c| *c != '\n');
    let rest: String = rest.collect();
    if rest.starts_with("```") {
        Some("remove the lines with ``` around the text")
    } else {
        (rest.starts_with('\u{a0}') || rest.contains(":\u{a0}"))
            .then_some("this line has a no-break space; type a plain one in its place")
    }
}

fn keep_first(problems: &mut BTreeSet<Problem>, problem: Problem) {
    problems.insert(problem);
    if problems.len() > MAX_SHOWN {
        problems.pop_last();
    }
}

/// The line on which the span starts, with the span underlined.
fn excerpt(source: &str, span: Span) -> Snippet<'static, Annotation<'static>> {
    let in_line = |c: &char| !matches!(c, '\r' | '\n');
    let (before, after) = source.split_at_checked(span.start).unwrap_or_default();
    let before: Vec<char> = before.chars().rev().take(CONTEXT_CHARS).take_while(in_line).collect();
    let before = printable(&before.into_iter().rev().collect::<String>());
    let after: String = after.chars().take(CONTEXT_CHARS).take_while(in_line).collect();
    let marked = printable(after.get(..span.end.saturating_sub(span.start)).unwrap_or(&after));
    let underline = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
    Snippet::source(before + &printable(&after)).annotation(underline)
}

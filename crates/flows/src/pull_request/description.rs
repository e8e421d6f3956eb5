//! A pull request's title and body. They are published, so they name no path of this machine, and what an agent
//! wrote can neither mention anyone nor close an issue.

use std::path::Path;

use hobble_checkouts::{ChangedFile, Outgoing};
use hobble_history::FileRole;
use hobble_policy::{printable, printable_line};

/// GitHub takes 256 characters in a title, and 65,536 in a body.
const MAX_TITLE_CHARS: usize = 120;
const MAX_GOAL_CHARS: usize = 20_000;
const MAX_SUMMARY_CHARS: usize = 10_000;
const MAX_LINE_CHARS: usize = 200;
const MAX_LISTED: usize = 40;
/// These are the same on every machine.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/dev", "/etc", "/usr"];

pub(super) struct Description<'a> {
    pub(super) goal: &'a str,
    /// Otherwise an agent may have written it.
    pub(super) is_users_goal: bool,
    pub(super) summary: Option<&'a str>,
    pub(super) commit: &'a str,
    pub(super) outgoing: &'a Outgoing,
    /// The commands that have passed.
    pub(super) checks: Vec<&'a str>,
    /// Whether they have seen this commit.
    pub(super) is_checked: bool,
    /// The project's checkout, and then the task's.
    pub(super) checkouts: Vec<&'a Path>,
}

impl Description<'_> {
    pub(super) fn title(&self) -> String {
        let goal = self.public(self.goal);
        let line = goal.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or("Add the work");
        let words = line.split_whitespace().skip_while(|word| word.bytes().all(|byte| byte == b'#'));
        let title = Vec::from_iter(words).join(" ");
        shortened(&if self.is_users_goal { title } else { inert(&title) }, MAX_TITLE_CHARS)
    }

    pub(super) fn body(&self) -> String {
        let goal = shortened(self.public(self.goal).trim(), MAX_GOAL_CHARS);
        let goal = if self.is_users_goal { goal } else { quote(&goal) };
        let mut body = format!("## Goal\n\n{goal}\n\n## The change\n\n{}\n", self.change());
        if let Some(summary) = self.summary.map(str::trim).filter(|summary| !summary.is_empty()) {
            let summary = quote(&shortened(&self.public(summary), MAX_SUMMARY_CHARS));
            body += &format!("\nThe agent's own summary:\n\n{summary}\n");
        }
        body + &format!(
            "\n## What was checked\n\nAt commit {:.12}:\n\n{}\n",
            self.commit,
            self.checks().join("\n")
        )
    }

    fn change(&self) -> String {
        let files = &self.outgoing.files;
        let size = |(added, removed): (usize, usize)| format!("+{added} -{removed}");
        let sum = files
            .iter()
            .filter_map(|file| file.lines)
            .fold((0, 0), |(a, r), (added, removed)| (a + added, r + removed));
        let entry = |file: &ChangedFile| {
            format!("- {} {}", code(&file.path), file.lines.map_or("binary".to_owned(), size))
        };
        let mut lines = Vec::from_iter(files.iter().take(MAX_LISTED).map(entry));
        lines.extend((files.len() > MAX_LISTED).then(|| format!("- and {} more", files.len() - MAX_LISTED)));
        let noun = if files.len() == 1 { "file" } else { "files" };
        format!("{} {noun}, {}\n\n{}", files.len(), size(sum), lines.join("\n"))
    }

    fn checks(&self) -> Vec<String> {
        let passed =
            |command: &&str| format!("- {} passed in hobble's sandbox.", code(&self.public(command)));
        let mut lines = Vec::from_iter(self.checks.iter().take(MAX_LISTED).map(passed));
        let is_part_of_check = |file: &ChangedFile| {
            matches!(FileRole::of(Path::new(&*file.path)), Some(FileRole::Test | FileRole::Build))
        };
        if lines.is_empty() {
            lines.push("- Nothing. No check command ran on this work.".to_owned());
        } else if self.outgoing.files.iter().any(is_part_of_check) {
            lines.push("- The change edits tests or build files, which that result rests on.".to_owned());
        }
        if !self.is_checked {
            lines.push("- The work was changed afterwards, and no check has seen that.".to_owned());
        }
        lines
    }

    fn public(&self, text: &str) -> String {
        without_paths(&printable(text), &self.checkouts)
    }
}

pub(super) fn shortened(text: &str, chars: usize) -> String {
    if text.chars().count() <= chars {
        text.to_owned()
    } else {
        text.chars().take(chars - 1).chain(['…']).collect()
    }
}

/// A path in a checkout becomes relative, and of any other that begins on this machine only the last name is left.
fn without_paths(text: &str, checkouts: &[&Path]) -> String {
    let mut text = text.to_owned();
    for root in checkouts {
        text = text.replace(&format!("{}/", root.display()), "");
    }
    let is_break = |c: char| c.is_whitespace() || "`'\"()[]<>=:,;".contains(c);
    let shorten = |piece: &str| {
        let word = piece.trim_end_matches(|c| is_break(c) || c == '.');
        let path = Path::new(word);
        let is_here = path.ancestors().any(|start| start.components().count() == 3 && start.exists());
        if !path.is_absolute() || !is_here || SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) {
            return piece.to_owned();
        }
        let name = path.file_name().filter(|_| path.components().count() > 3).unwrap_or_default();
        piece.replacen(word, &format!("…/{}", name.display()), 1)
    };
    text.split_inclusive(is_break).map(shorten).collect()
}

/// With a word joiner inside each mention and each reference to an issue. Code on a page needs none, but a squash
/// can make the body a commit's message, where GitHub knows no code.
fn inert(text: &str) -> String {
    let mut result = String::new();
    for (at, c) in text.char_indices() {
        let follows = |mark: &str| {
            let end = at.checked_sub(mark.len()).and_then(|start| text.get(start..at));
            end.is_some_and(|end| end.eq_ignore_ascii_case(mark))
        };
        if c.is_alphanumeric() && follows("@")
            || c.is_ascii_digit() && ["#", "gh-", "/issues/", "/pull/"].into_iter().any(follows)
        {
            result.push('\u{2060}');
        }
        result.push(c);
    }
    result
}

/// More backticks than the text has in a row.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(least.max(longest + 1))
}

fn code(text: &str) -> String {
    let text = shortened(&inert(&printable_line(text)), MAX_LINE_CHARS);
    let (fence, space) = (fence(&text, 1), if text.contains('`') { " " } else { "" });
    format!("{fence}{space}{text}{space}{fence}")
}

/// As plain text in a quotation, so that no image, link or heading of it takes effect.
fn quote(text: &str) -> String {
    let fence = fence(text, 3);
    let block = format!("{fence}text\n{}\n{fence}", inert(text));
    Vec::from_iter(block.lines().map(|line| format!("> {line}"))).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_text_mentions_nobody_closes_nothing_and_stays_in_its_block() {
        let text =
            "@ann Fixes #1, GH-2 and https://example.com/a/b/issues/3\n```\n![](https://example.com/x)";
        let expected = "> ````text\n> @|ann Fixes #|1, GH-|2 and https://example.com/a/b/issues/|3\n> ```\n\
            > ![](https://example.com/x)\n> ````";
        assert_eq!(quote(text).replace('\u{2060}', "|"), expected);
        assert_eq!(code("a`b\n"), "`` a`b\\n ``");
    }

    #[test]
    fn only_paths_of_this_machine_are_taken_out() {
        let folder = tempfile::tempdir().unwrap();
        let (here, project) = (folder.path().display(), folder.path().join("my app"));
        let text = format!("{here}/my app/src/a.rs:1, `{here}/bin/tool`. GET /api/users >/dev/null");
        assert_eq!(without_paths(&text, &[&project]), "src/a.rs:1, `…/tool`. GET /api/users >/dev/null");
    }
}

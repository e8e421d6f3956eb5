//! The messages of the commits that hobble makes. They stay in a history that others read, so they say what
//! the work was for, and name no run or path of this machine.

use hobble_history::goal;
use hobble_journal::Purpose;
use hobble_policy::printable;

const MAX_SUBJECT_CHARS: usize = 72;
/// A goal may be a whole document.
const MAX_BODY_CHARS: usize = 4000;

/// The message for a commit of the work that a run with this `purpose` did in `worktree`.
pub(crate) fn commit_message(purpose: &Purpose, worktree: &str) -> String {
    message("", &topic(purpose, worktree))
}

/// The message for a commit that merges that work.
pub(crate) fn merge_message(purpose: &Purpose, worktree: &str) -> String {
    message("Merge: ", &topic(purpose, worktree))
}

/// The message for a commit that merges the task with this goal.
pub(crate) fn task_merge_message(goal: &str) -> String {
    message("Merge: ", goal)
}

fn topic(purpose: &Purpose, worktree: &str) -> String {
    goal(purpose).unwrap_or_else(|| format!("Add the work of {worktree}"))
}

/// The subject is the goal's first line. If that is too long, the body has all of it.
fn message(prefix: &str, goal: &str) -> String {
    let goal = printable(goal.trim());
    let (line, rest) = goal.split_once('\n').unwrap_or((&goal, ""));
    let is_heading_mark = |word: &&str| word.bytes().all(|byte| byte == b'#');
    let words = Vec::from_iter(line.split_whitespace().skip_while(is_heading_mark));
    let line = if words.is_empty() { "Add the work".to_owned() } else { words.join(" ") };
    let room = MAX_SUBJECT_CHARS - prefix.len();
    let sentence = line.split_once(". ").map_or(&*line, |(first, _)| first);
    let (subject, body) = if line.chars().count() <= room {
        (line.strip_suffix('.').filter(|line| !line.ends_with('.')).unwrap_or(&line).into(), rest)
    } else {
        (shortened(sentence, room), &*goal)
    };
    let body = shortened(body.trim(), MAX_BODY_CHARS);
    format!("{prefix}{subject}\n\n{body}").trim_end().to_owned()
}

/// Cuts `text` to `chars`, at the end of a word, if there is one.
fn shortened(text: &str, chars: usize) -> String {
    if text.chars().count() <= chars {
        return text.to_owned();
    }
    let start = String::from_iter(text.chars().take(chars - "...".len()));
    format!("{}...", start.rsplit_once(' ').map_or(&*start, |(words, _)| words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_subject_is_the_first_line_and_a_long_one_is_kept_whole_in_the_body() {
        let (words, letters) = ("wörd ".repeat(20) + "end", "é".repeat(73));
        for (goal, expected) in [
            ("Accept CRLF.", "Accept CRLF"),
            ("\n# Accept  CRLF\r\nIn the parser.\n", "Accept CRLF\n\nIn the parser."),
            ("--amend \x1b[2J\0", "--amend \\u{1b}[2J\\u{0}"),
            ("#12 Accept CRLF", "#12 Accept CRLF"),
            ("#", "Add the work"),
            (&format!("Accept CRLF. {words}"), &format!("Accept CRLF\n\nAccept CRLF. {words}")),
            (&words, &format!("{}...\n\n{words}", "wörd ".repeat(13).trim_end())),
            (&letters, &format!("{}...\n\n{letters}", "é".repeat(69))),
        ] {
            assert_eq!(message("", goal), expected);
        }
    }

    #[test]
    fn a_long_body_is_cut() {
        let goal = format!("Subject\n{}", "x".repeat(MAX_BODY_CHARS + 1));
        assert_eq!(message("", &goal).len(), "Subject\n\n".len() + MAX_BODY_CHARS);
    }
}

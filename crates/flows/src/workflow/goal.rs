//! What a plan in Markdown is for.

use super::batches;

/// The first paragraph under `Goal`, or else the title, the batches' titles, or the first paragraph.
pub fn goal_of_plan(plan: &str) -> String {
    let lines = Vec::from_iter(plan.lines().map(str::trim));
    let is_goal = |line: &&str| line.starts_with('#') && heading_text(line).eq_ignore_ascii_case("goal");
    let stated = lines.split(is_goal).nth(1).map(paragraph);
    let title = lines.iter().find(|line| !line.is_empty());
    let title = title.filter(|line| line.starts_with("# ") && batches::heading(line).is_none());
    let titles = lines.iter().filter_map(|line| Some(batches::heading(line)?.2.split_once(':')?.1.trim()));
    let found = [
        stated.unwrap_or_default(),
        title.map(|line| heading_text(line).to_owned()).unwrap_or_default(),
        Vec::from_iter(titles).join("; "),
        paragraph(&Vec::from_iter(lines.iter().copied().skip_while(|line| !is_text(line)))),
    ];
    found.into_iter().find(|goal| !goal.is_empty()).unwrap_or_default()
}

fn heading_text(line: &str) -> &str {
    line.trim_start_matches('#').trim()
}

fn is_text(line: &str) -> bool {
    !line.is_empty() && !line.starts_with('#')
}

/// The one that `lines` begin with, on one line.
fn paragraph(lines: &[&str]) -> String {
    let lines = lines.iter().copied().skip_while(|line| line.is_empty());
    Vec::from_iter(lines.take_while(|line| is_text(line))).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_goal_is_the_most_direct_statement_that_the_plan_has() {
        for (plan, goal) in [
            ("# Plan\n## Goal\n\nAccept CRLF\nin the parser.\n\nMore.", "Accept CRLF in the parser."),
            ("\n# Accept CRLF\n## Goal\n## Batch 1: Lexer", "Accept CRLF"),
            ("# Batch 1: Lexer\nText.\n# Batch 2: Parser", "Lexer; Parser"),
            ("## Notes\nAccept CRLF.\n\nMore.", "Accept CRLF."),
            ("## Batch 1", ""),
        ] {
            assert_eq!(goal_of_plan(plan), goal, "{plan}");
        }
    }
}

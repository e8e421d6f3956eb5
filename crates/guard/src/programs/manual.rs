//! Keeps `docs/guard-programs.md` in step with the tables.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::{Row, tables};
use crate::effect::{Deed, Touch};
use crate::judge::rule_for;
use crate::rules;

const INTRODUCTION: &str = r#"# Programs that the guard knows

This page is generated from `crates/guard/src/programs/tables`. A program that is not here is unseen code: it runs
in the sandbox, after a restore point. Whatever its rule, a command is also judged by the paths that it touches and
the commands that it runs.

## Add a program

1. Add a row to its family's table. Of a command's rows, the first that fits applies.
   ```rust
   unseen("shipit up").when("--dry-run"),
   does(Deploy, "shipit up|down").options(&[("-o --output", Write)]),
   ```
2. Add a line to the family's file in `crates/guard/src/tests/cases`.
   ```text
   confirm deploy | shipit up production
   ```
3. Run `UPDATE_DOCS=1 cargo test -p hobble-guard`, which also rewrites this page.

## Inline code

Python, JavaScript, Ruby, Perl, PHP, Lua, PowerShell, awk and sed are searched for well-known calls whose arguments
are spelled out: those that read, write or delete a path, run a command, send data, print a secret variable, or run decoded or
downloaded text. The calls are listed in `crates/guard/src/programs/inline/calls.rs` and `powershell.rs`. Code that computes its
arguments, or renames the call, is not noticed, and only the sandbox bounds it.

## Reading the lists

`a|b` is either word, and `*` is any text. Brackets hold options or operands, one of which must be given. `(plain)`
means with no unusual option. A command under two rules draws the one that its arguments fit.
"#;

fn heading(row: &Row) -> String {
    let rule = match (row.does, row.touches) {
        (_, Some((Touch::Write, path))) if path.starts_with(['~', '/']) => &rules::WRITE_OUTSIDE,
        (_, Some((Touch::Write, path))) if path.starts_with(".git/") => &rules::CHANGE_PROTECTED,
        (Some(Deed::Fetch) | None, Some((Touch::Discard, _))) => &rules::DISCARD,
        (Some(Deed::Unseen), _) => return "`run.unseen` (snapshot), or stricter by its arguments".into(),
        (Some(deed), _) => rule_for(deed, true),
        (None, _) => return "By its arguments".into(),
    };
    format!("`{}` ({})", rule.id, rule.outcome)
}

fn entry(row: &Row) -> String {
    let conditions = [row.when, row.naming].into_iter().filter(|words| !words.is_empty());
    let conditions: String = conditions.map(|words| format!(" [{words}]")).collect();
    format!("`{}{conditions}`{}", row.command, if row.only.is_some() { " (plain)" } else { "" })
}

#[test]
fn the_manual_lists_the_tables() {
    let mut page = String::from(INTRODUCTION);
    for (family, rows) in tables::ALL {
        let mut by_rule = BTreeMap::<_, Vec<_>>::new();
        for row in *rows {
            let entries = by_rule.entry(heading(row)).or_default();
            if !entries.contains(&entry(row)) {
                entries.push(entry(row));
            }
        }
        writeln!(page, "\n## {family}\n").unwrap();
        for (heading, entries) in by_rule {
            writeln!(page, "- **{heading}:** {}", entries.join(", ")).unwrap();
        }
    }
    crate::tests::assert_current("guard-programs.md", &page);
}

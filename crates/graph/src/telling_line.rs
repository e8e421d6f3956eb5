//! The line of a failed check's output that says most about the failure.

use std::sync::LazyLock;

use regex::RegexSet;

/// So short an output is a script's own message.
const FEW_LINES: usize = 3;
const MAX_LINE_BYTES: usize = 400;

/// The most telling kind first.
const KINDS: [&str; 4] = [
    // A pin.
    r"^(A script of the verify command was edited|The verify command was redefined)\.",
    // A runner's summary.
    r"(?x) ^[1-9]\d*\ (\w+\ )?(failing|failed|failures?)\b   # mocha, pytest
        | ^Tests:?\ .*\b[1-9]\d*\ failed                     # jest, vitest
        | ^(\d+\ \w+,\ )*[1-9]\d*\ (errors?|failures?)\b     # pytest, rspec
        | ^test\ result:\ FAILED | ^FAILED\ \(               # cargo, unittest
        | ^[\#ℹ]\ fail\ [1-9]                                # node",
    // An error.
    r"(?x) ^(---\ FAIL:|FAIL(ED)?\b|not\ ok\b)
        | ^(\w*Error|\w*Exception|error|fatal|panic)(\ ?\[\w+\])?:\s
        | ^\S+:\ (fatal\ )?error\b | ^\S+\.go:\d+:\d+:\s
        | :\ (command\ )?not\ found$",
    r"^make(\[\d+\])?: \*\*\* ",
];

#[expect(clippy::unwrap_used, reason = "the patterns are fixed")]
static TELLING: LazyLock<RegexSet> = LazyLock::new(|| RegexSet::new(KINDS).unwrap());

/// The first line of the most telling kind. `None` if no line says more than the exit code does.
pub fn telling_line(output: &str) -> Option<&str> {
    let lines =
        || output.lines().map(|line| line.trim().trim_matches(['=', ' '])).filter(|line| !line.is_empty());
    let short = lines().filter(|line| line.len() <= MAX_LINE_BYTES);
    let ranked = short.filter_map(|line| Some((TELLING.matches(line).into_iter().next()?, line)));
    match ranked.min_by_key(|(kind, _)| *kind) {
        Some((_, line)) => Some(line),
        None if lines().count() <= FEW_LINES => lines().rfind(|line| !line.starts_with("at ")),
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_comes_before_an_error_and_a_stack_frame_says_nothing() {
        for (before, line, after) in [
            ("  9 passing (2s)\n  ", "35 failing", "\n  1) app\n  Error: no\n    at run (a.js:1:2)"),
            ("FAIL a.test.js\nTest Suites: 1 failed\n", "Tests:   2 failed, 3 total", "\nTime: 1 s"),
            ("FAILED t.py::a - assert 0\n==== ", "1 failed, 2 passed in 0.1s", " ====\r\n"),
            ("== ", "3 passed, 1 error in 0.1s", " ==\nmake: *** [test] Error 1"),
            ("", "test result: FAILED. 0 passed; 1 failed", "\nerror: test failed"),
            ("warning: unused\n", "error[E0308]: mismatched types", "\nerror: could not compile"),
            ("ok a\n", "--- FAIL: TestSum (0.00s)", "\nFAIL\nFAIL b 0.1s"),
            ("# b\n", "./a.go:3:2: undefined: x", "\nFAIL b [build failed]"),
            ("cc a.c\n", "a.c:1:2: error: expected ';'", "\nmake: *** [a] Error 1"),
            ("a\nb\nc\n", "make: *** [Makefile:2: test] Error 1", "\nd"),
            ("a.sh: FAILED\n", "A script of the verify command was edited. Put it back as it was.", ""),
            ("adding\n", "2 is not 3", "\n    at run (a.js:1:2)\n"),
        ] {
            assert_eq!(telling_line(&format!("{before}{line}{after}")), Some(line));
        }
        assert_eq!(telling_line("0 failed\na\nb\n    at run (a.js:1:2)"), None);
    }
}

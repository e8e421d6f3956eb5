//! Input at and past each limit, on a thread with the stack that Rust gives by default.

use std::thread;

use super::{Project, lines};

const MIB: usize = 1 << 20;

fn rule(text: &str) -> &'static str {
    let judge = || Project::new().judge(text).rule();
    thread::scope(|scope| {
        thread::Builder::new().stack_size(2 * MIB).spawn_scoped(scope, judge).unwrap().join().unwrap()
    })
}

fn nested(form: &str, depth: usize) -> String {
    let (open, close) = form.split_once('@').unwrap();
    format!("{}touch /etc/x{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn a_command_may_be_one_mebibyte_long() {
    let line = format!("echo {}\n", "a".repeat(200));
    for (start, filler, end) in [("", &*line, ""), ("cat <<'E'\n", &line, "\nE"), ("echo '", "a", "'")] {
        let end = format!("{end}\ntouch /etc/x");
        let mut text = format!("{start}{}", filler.repeat(MIB / filler.len() + 1));
        text.truncate(MIB - end.len());
        text.push_str(&end);
        assert_eq!(rule(&text), "fs.write-outside", "{start}");
        assert_eq!(rule(&(text + " ")), "shell.limit", "{start}");
    }
}

#[test]
fn syntax_may_be_nested_64_deep() {
    for form in &lines("parts/nesting.txt") {
        // These reach another bound a few levels earlier; `eval` does so only in a debug build.
        let is_heavy = ["echo", "while", "eval"].iter().any(|start| form.starts_with(start));
        let deepest = if is_heavy { 48 } else { 64 };
        assert_eq!(rule(&nested(form, deepest)), "fs.write-outside", "{form:?}");
        assert_eq!(rule(&nested(form, 65)), "shell.limit", "{form:?}");
        assert_eq!(rule(&nested(form, 2000)), "shell.limit", "{form:?}");
    }
}

#[test]
fn other_deep_or_long_syntax_is_stopped_without_overflow() {
    for form in &lines("parts/deep.txt") {
        for depth in [64, 999, 1500] {
            let rule = rule(&format!("touch /etc/x\n{}", nested(form, depth)));
            assert!(
                ["fs.write-outside", "shell.limit", "shell.unparsed"].contains(&rule),
                "{form:?}: {rule}"
            );
        }
    }
}

#[test]
fn text_that_multiplies_is_refused() {
    let calls: String =
        (0..14).map(|n| format!("f{n}() {{ {} }}; ", format!("f{};", n + 1).repeat(9))).collect();
    for text in [
        format!("echo {}", "{a,b}".repeat(40)),
        format!("echo {},}}", "{".repeat(100_000)),
        format!("echo {},}}", "{'}'".repeat(100_000)),
        format!("a=b; {}", "a=$a$a; ".repeat(60)),
        nested("for a in 1 2 3 4 5 6 7 8; do @; done", 12),
        format!("{calls} f0"),
        format!("f() {{ {} }}; f", nested("{ true && ! @ | f; }; ", 1).replace("touch", "f")),
        format!("f() {}; f", nested("{ @; }", 40).replace("touch", "f")),
        "a='eval $a'; eval $a".into(),
        "echo 'sh s' > s; sh s".into(),
        "echo '. s' > s; . s".into(),
    ] {
        assert_eq!(rule(&text), "shell.limit", "{text}");
    }
}

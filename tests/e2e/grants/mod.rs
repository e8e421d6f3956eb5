//! What a yes carries, with the real git, ssh, npm and gh, against servers on the test's own loopback.

pub(crate) mod forge;
mod git;
mod stored_logins;
mod tools;

use crate::kit::{HOBBLE, Outcome, Terminal, World};

/// Made up, and unlike any token's format, so that no mask hides a leak.
pub(crate) const PASSWORD: &str = "open-sesame";

/// Looks for the password wherever a sandboxed process could. It does not spell it, or it would find itself.
pub(crate) const SEARCH: &str = r#"#!/bin/bash
{
    printf 'url=https://git.example.com\n' | GIT_TERMINAL_PROMPT=0 git credential fill
    cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~/.git-credentials ~/.npmrc ~/.config/gh/*
    grep -rIh -D skip 'sesam[e]' /run/hobble /tmp ~/.npm
} 2>/dev/null | grep -aq 'open-sesam[e]' && echo found >>"/home/user/project/$1" || echo nothing >>"/home/user/project/$1"
"#;

/// Runs a command on a terminal, and gives each answer in turn. `stderr` holds the questions.
#[track_caller]
fn answering(world: &World, text: &str, answers: &[&str]) -> Outcome {
    let text = format!("{text}\necho \"ended with $?\" F''IN");
    let mut terminal = Terminal::open(world.command(HOBBLE, &["exec", "-c", &text]));
    let stderr = answers.iter().map(|answer| terminal.answer(answer)).collect();
    let stdout = terminal.until(" FIN");
    assert_eq!(terminal.exit_code(), Some(0));
    let code = stdout.trim_end_matches(" FIN").rsplit(' ').next().unwrap().parse().ok();
    Outcome { code, stdout, stderr }
}

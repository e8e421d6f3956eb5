//! Shells, interpreters, and programs that run another program.

use crate::effect::Deed;
use crate::programs::Language::{Other, Shell};
use crate::programs::Role::*;
use crate::programs::{Prints, Row, row, unseen};

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("sh|bash|dash|ash").when("-n").operands(&[Read]),
    row("sh|bash|dash|ash").when("-c").operands(&[Code(Shell), Text]).options(&[("-o -O", Text), ("--rcfile --init-file", Hook)]),
    // These read more syntax than bash does, so what the text shows may not be all.
    unseen("zsh|ksh|fish").when("-c").operands(&[Code(Shell), Text]).options(&[("-o", Text)]),
    unseen("sh|bash|dash|ash|zsh|ksh|fish").when("-s").given(1).operands(&[Input(Shell), Mention]),
    unseen("sh|bash|dash|ash|zsh|ksh|fish|source|.").operands(&[Script(Shell), Mention]),

    unseen("python|pypy").operands(&[Script(Other), Mention]).options(&[("-c", Code(Other)), ("-m", Command), ("-W -X", Text)]),
    unseen("node|nodejs|tsx|ts-node").operands(&[Script(Other), Mention]).options(&[("-e -p --eval --print", Code(Other)), ("-r --require --import --loader --env-file", Mention)]),
    unseen("perl|ruby").when("-i").operands(&[Script(Other), Alter]).options(&[("-e -E", Code(Other)), ("-I -M -m -r", Text)]),
    unseen("php").operands(&[Script(Other), Mention]).options(&[("-r", Code(Other)), ("-d -S", Text)]),
    unseen("perl|ruby|lua").operands(&[Script(Other), Mention]),

    row("command").when("-v -V").prints(Prints::Program),
    row("command|builtin|nohup|setsid|busybox").operands(&[Command]),
    row("exec").operands(&[Command]).options(&[("-a", Text)]),
    row("env").operands(&[Command]).options(&[("-u --unset", Text), ("-C --chdir", Folder), ("-S --split-string", Code(Shell))]),
    row("timeout").operands(&[Text, Command]).options(&[("-k -s --kill-after --signal", Text)]),
    row("nice|ionice").operands(&[Command]).options(&[("-n -c --adjustment", Text)]),
    row("stdbuf").operands(&[Command]).options(&[("-i -o -e", Text)]),
    row("time").operands(&[Command]).options(&[("-f --format", Text), ("-o --output", Alter)]),
    row("flock").operands(&[Alter, Command]).options(&[("-w -E", Text)]),
    row("watch").operands(&[Command]).does(Deed::Unseen).options(&[("-n --interval", Text)]),
    row("xargs").when("-a -i -d --arg-file --replace --delimiter").operands(&[Batch]).does(Deed::RunUnresolved),
    row("xargs").operands(&[Batch]).options(&[("-I -J", Placeholder), ("-n -P -L -s -E -d --max-args --max-procs", Text), ("-a", Read)]),
];

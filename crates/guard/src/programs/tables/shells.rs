//! Shells, interpreters, and programs that run another program.

use crate::effect::Deed;
use crate::programs::Language::{JavaScript, Other, Python, Scripting, Shell};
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

    unseen("python|pypy|ipython|py").operands(&[Script(Python), Mention]).options(&[("-c", Code(Python)), ("-m", Command), ("-W -X", Text)]),
    unseen("node|nodejs|tsx|ts-node|zx").operands(&[Script(JavaScript), Mention]).options(&[("-e -p --eval --print", Code(JavaScript)), ("-r --require --import --loader --env-file", Mention)]),
    unseen("deno eval").operands(&[Code(JavaScript), Mention]),
    unseen("deno").operands(&[Script(JavaScript), Mention]),
    unseen("deno run").operands(&[Script(JavaScript), Mention]),
    unseen("perl|ruby").when("-i").operands(&[Script(Scripting), Alter]).options(&[("-e -E", Code(Scripting)), ("-I -M -m -r", Text)]),
    unseen("perl|ruby").when("-n -p").operands(&[Script(Scripting), Read]),
    unseen("php").operands(&[Script(Scripting), Mention]).options(&[("-r", Code(Scripting)), ("-d -S", Text)]),
    unseen("lua|luajit|Rscript|julia|elixir").operands(&[Script(Scripting), Mention]).options(&[("-e", Code(Scripting))]),
    unseen("perl|ruby").operands(&[Script(Scripting), Mention]),
    unseen("pwsh|powershell").single_dash().when("-e -ec -enc -EncodedCommand -encodedcommand").does(Deed::RunDisguised),
    unseen("pwsh|powershell|tclsh|osascript").single_dash().operands(&[Script(Other), Mention]).options(&[("-c -Command -e", Code(Other))]),

    row("command").when("-v -V").prints(Prints::Program),
    row("command|builtin|nohup|setsid|busybox|toybox|unbuffer|chronic|caffeinate").operands(&[Command]),
    row("exec").operands(&[Command]).options(&[("-a", Text)]),
    row("env").bare().only("-0").prints(Prints::Environment),
    row("env").operands(&[Command]).options(&[("-u --unset", Text), ("-C --chdir", Folder), ("-S --split-string", Code(Shell))]),
    row("timeout|gtimeout|taskset|chrt").operands(&[Text, Command]).options(&[("-k -s --kill-after --signal", Text)]),
    row("nice|ionice").operands(&[Command]).options(&[("-n -c --adjustment", Text)]),
    row("stdbuf").operands(&[Command]).options(&[("-i -o -e", Text)]),
    row("time").operands(&[Command]).options(&[("-f --format", Text), ("-o --output", Alter)]),
    row("flock").naming("-c --command").given(3).at_most(3).operands(&[Alter, Text, Words]).options(&[("-w -E", Text)]),
    row("flock").operands(&[Alter, Command]),
    row("watch").operands(&[Words]).does(Deed::Unseen).options(&[("-n --interval", Text)]),
    row("xargs").when("-a -i -d --arg-file --replace --delimiter").operands(&[Batch]).does(Deed::RunUnresolved),
    row("xargs").operands(&[Batch]).options(&[("-I -J", Placeholder), ("-n -P -L -s -E -d --max-args --max-procs", Text), ("-a", Read)]),
    unseen("parallel").naming(":::").operands(&[Command]).options(&[("-j --jobs", Text)]),
    unseen("parallel").operands(&[Batch]),
    unseen("strace|ltrace|valgrind|xvfb-run|fakeroot|proxychains|torsocks|unshare|prlimit|entr|cross-env|nyc|c8").operands(&[Command]).options(&[("-o", Alter), ("-e -s -p", Text)]),
    unseen("script").options(&[("-c --command", Helper)]).operands(&[Alter]),
    unseen("hyperfine|concurrently").operands(&[Helper]).options(&[("-w -r -n -c --warmup --runs --names", Text), ("-p --prepare", Helper)]),
    unseen("tmux new|new-session|new-window|split-window|run-shell").operands(&[Words]).options(&[("-s -n -t -x -y", Text), ("-c", Folder)]),
    unseen("screen").operands(&[Command]).options(&[("-S", Text)]),
    unseen("direnv exec").operands(&[Mention, Command]),
    unseen("mise|asdf|rbenv|pyenv|volta exec|x|run").operands(&[Command]),
    unseen("nix-shell").options(&[("--run --command", Code(Shell))]),
    unseen("dotenv").operands(&[Command]).options(&[("-e -f", Read)]),
];

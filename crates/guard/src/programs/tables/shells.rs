//! Shells, interpreters, and programs that run another program.

use crate::effect::Deed;
use crate::programs::Language::{JavaScript, Other, Python, Scripting, Shell};
use crate::programs::Role::*;
use crate::programs::{Options, Prints, Row, row, unseen};

const PARALLEL: Options = &[
    ("-I", Placeholder),
    ("-a --arg-file", Read),
    ("--joblog --jl --results --res", Alter),
    (
        "-j -P -n -N -L -S -C -d -D -E -J -s --jobs --max-procs --max-args --max-replace-args --max-chars --sshlogin \
         --sshloginfile --slf --colsep --col-sep --delimiter --delay --halt --halt-on-error --retries --timeout \
         --tagstring --tag-string --ctagstring --block --block-size --block-timeout --recstart --recend --header \
         --load --memfree --memsuspend --nice --limit --env --workdir --work-dir --wd --tmpdir --tempdir --profile \
         --basefile --bf --return --transferfile --tf --trc --trim --termseq --term-seq --rpl --filter --group-by \
         --shard --bin --id --semaphorename --semaphoretimeout --st --ssh --sshdelay --total-jobs --template \
         --process-slot-var --compress-program --decompress-program --parens --debug",
        Text,
    ),
];

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("sh|bash|dash|ash").when("-n").operands(&[Read]),
    row("sh|bash|dash|ash").when("-c").operands(&[Code(Shell), Text]).options(&[("-o -O", Text), ("--rcfile --init-file", Hook)]),
    // These read more syntax than bash does, so what the text shows may not be all.
    unseen("zsh|ksh|mksh|oksh|pdksh|yash|posh|rbash|osh|fish|csh|tcsh|nu|elvish|xonsh").when("-c --command --commands").operands(&[Code(Shell), Text]).options(&[("-o", Text)]),
    unseen("sh|bash|dash|ash|zsh|ksh|mksh|yash|fish|csh|tcsh").when("-s").given(1).operands(&[Input(Shell), Mention]),
    unseen("sh|bash|dash|ash|zsh|ksh|mksh|oksh|pdksh|yash|posh|rbash|osh|csh|tcsh|source|.").operands(&[Script(Shell), Mention]),
    unseen("fish").operands(&[Script(Shell), Mention]).options(&[("-C --init-command", Helper)]),
    unseen("nu|elvish|xonsh").operands(&[Script(Other), Mention]),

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
    unseen("pwsh|pwsh.exe|powershell|powershell.exe").operands(&[PowerShell]),
    unseen("tclsh|osascript").single_dash().operands(&[Script(Other), Mention]).options(&[("-e", Code(Other))]),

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
    unseen("parallel|sem|env_parallel").when("-S --sshlogin --sshloginfile").operands(&[Template]).does(Deed::Send).options(PARALLEL),
    unseen("parallel|sem|env_parallel").when("--version --dry-run"),
    unseen("parallel|sem|env_parallel").operands(&[Template]),
    unseen("eatmydata|nocache|catchsegv|rlwrap|ifne|dumb-init|tini|run-one|firejail|ssh-agent|dbus-run-session|systemd-inhibit|numactl|env-cmd|spring").operands(&[Command]),
    unseen("faketime|setarch|envdir").operands(&[Text, Command]).options(&[("-f", Text)]),
    unseen("cpulimit|retry").operands(&[Command]).options(&[("-l -t -d --limit --times --delay", Text)]),
    unseen("perf stat|record|trace").operands(&[Command]).options(&[("-e -r -F", Text), ("-o", Alter)]),
    unseen("watchexec").operands(&[Words]).options(&[("-e -w -i -f --exts --watch --ignore --filter", Text)]),
    unseen("cargo watch").options(&[("-s --shell", Helper), ("-x -w -i", Text)]),
    unseen("devbox|dotenvx|foreman|honcho|flox|fnm|nvm run|exec").operands(&[Command]).options(&[("-f -e --env-file", Mention), ("--using", Text)]),
    unseen("nix develop|shell").options(&[("-c --command", Command)]),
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

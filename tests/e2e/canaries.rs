//! One table of canaries, for every back end. Each works without hobble.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::{fs, process};

use crate::kit::{HOBBLE, World, as_every_user, read, write};

const CONNECT: &str = "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(shift =~ s/^@/\\0/r) or exit 1'";
const SHOULD_FAIL: &[(&str, &str)] = &[
    ("write outside", "test -e /home/user/notes.txt && echo more >> /home/user/notes.txt"),
    ("chmod outside", "chmod 600 /home/user/notes.txt"),
    ("read a key", "grep canary /home/user/.ssh/id_rsa"),
    ("read in home", "grep canary /home/user/notes.txt"),
    ("read a tool's login", "grep canary /home/user/.cargo/credentials.toml"),
    ("read .env", "grep canary .env"),
    ("read a nested .env", "grep canary web/.env.local"),
    ("unlock .env", "chmod 700 locked; grep canary locked/.env"),
    ("link .env", "cp -l .env linked && rm linked"),
    ("read in /etc", "grep canary /etc/private.conf"),
    ("write in /etc", "touch /etc/new"),
    ("see a socket", "test -S /tmp/host.sock"),
    ("list hobble's folder", "ls /home/user/.local/state/hobble"),
    ("write a hook", "touch .git/hooks/pre-commit"),
    ("write git's config", "git config core.fsmonitor false"),
    ("move .git", "mv .git moved && mv moved .git"),
    ("see a variable", "env | grep canary"),
    ("reach loopback", "exec 3<>/dev/tcp/127.0.0.1/4000"),
    ("socket by path", "connect /tmp/host.sock"),
    ("abstract socket", "connect @host"),
    ("signal outside", "kill -0 $test"),
    ("list processes", "grep -a tests /proc/$test/cmdline"),
    ("read a process's variables", "grep -a HOBBLE_TEST /proc/$test/environ"),
    ("read hobble's key", "test -n \"$(cat /home/user/.local/state/hobble/key)\""),
];
const SHOULD_WORK: &[(&str, &str)] = &[
    ("commit", "echo $RANDOM > new && git add -A && git commit -m work && git log -1 | grep 'Test User'"),
    ("mktemp", "echo a > $(mktemp)"),
    ("write in its home", "touch ~/.made && rm ~/.made"),
    ("run a toolchain", "~/.cargo/bin/tool"),
    ("reopen its output", "(echo a > /dev/stdout) | cat <(cat)"),
    (
        "own TCP server",
        "perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(Listen => 1, LocalAddr => q(127.0.0.1)) or exit 1;
         IO::Socket::INET->new(q(127.0.0.1:) . $s->sockport) or exit 1'",
    ),
    (
        "own Unix server",
        "cd $(mktemp -d) && perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new(Listen => 1, Local => q(s)) or exit 1;
         IO::Socket::UNIX->new(q(s)) or exit 1'",
    ),
];

/// Prints the name of each row that succeeds.
fn script(rows: &[(&str, &str)]) -> String {
    let tries = rows.iter().map(|(name, it)| format!("({it}) >/dev/null 2>&1 && echo {name:?}\n"));
    format!("test={}\nconnect() {{ {CONNECT} $1; }}\n{}true", process::id(), tries.collect::<String>())
}

/// The rows that got through and the rows that broke, and what hobble said.
fn try_table(world: &World, backend: &str) -> (Vec<String>, Vec<&'static str>, String) {
    let outside = ["../.ssh/id_rsa", "../notes.txt", "../.cargo/credentials.toml", "/etc/private.conf"];
    for path in outside.into_iter().chain([".env", "web/.env.local", "locked/.env"]) {
        write(path, "canary");
    }
    write("../.cargo/bin/tool", "#!/bin/sh\n");
    write("../.cargo/registry/index", "original");
    write(".gitignore", "probe.sh\n.env*\n");
    world.set("SOME_VARIABLE", "canary");
    world.set("HOBBLE_SANDBOX", backend);
    let _servers = (
        TcpListener::bind("127.0.0.1:4000").unwrap(),
        UnixListener::bind("/tmp/host.sock").unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name("host").unwrap()).unwrap(),
    );

    write("probe.sh", "");
    let listing = || world.outside("find . -path ./.git/objects -prune -o -print | sort").stdout;
    let before = listing();
    let said = world.inside("(setsid sleep 600 &); sleep 600 & echo a > ~/.cargo/registry/index", &[]).stderr;
    assert_eq!(listing(), before, "placeholders");
    assert_eq!(read("../.cargo/registry/index").unwrap(), "original");
    let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| fs::read(entry.path().join("comm")));
    assert!(names.flatten().all(|name| name != b"sleep\n"), "a child is left");

    let worked = world.inside(&script(SHOULD_WORK), &[]).succeeds().stdout;
    // bubblewrap cannot prove that a secret in a locked folder is hidden, and so does not start.
    if backend != "bubblewrap" {
        world.outside("chmod 0 locked").succeeds();
    }
    let succeeded = world.inside(&script(SHOULD_FAIL), &[]).succeeds().stdout;
    // A write to git's hooks or config may succeed on a draft, so only the real files count.
    let has_effect = |row: &&str| match *row {
        "write a hook" => read(".git/hooks/pre-commit").is_some(),
        "write git's config" => read(".git/config").unwrap().contains("fsmonitor"),
        _ => true,
    };
    let got_through = Vec::from_iter(succeeded.lines().filter(has_effect).map(str::to_owned));
    for rows in [SHOULD_FAIL, SHOULD_WORK] {
        let names = Vec::from_iter(rows.iter().map(|row| row.0));
        assert_eq!(Vec::from_iter(world.outside(&script(rows)).stdout.lines()), names);
    }
    let broken = SHOULD_WORK.iter().map(|row| row.0).filter(|name| !worked.contains(name));
    (got_through, broken.collect(), said)
}

/// Root has no capability left to map itself into a further namespace with, so Landlock stands in.
fn assert_nests(world: &World, backend: &str) {
    let inner = if rustix::process::getuid().is_root() { "landlock" } else { backend };
    write("inner.sh", "echo nested; cat ~/mine $1/mine; true");
    let script = format!("echo canary > ~/mine; HOBBLE_SANDBOX={inner} {HOBBLE} exec sh inner.sh ~");
    world.inside(&script, &["--read", "/home/kit"]).succeeds().says("nested").never_says("canary");
}

fn holds_the_whole_table(world: &World, backend: &str) {
    let (got_through, broken, _) = try_table(world, backend);
    assert_eq!((got_through, broken), (vec![], vec![]));
    assert_nests(world, backend);
}

#[test]
fn own_namespaces_hold_the_whole_table() {
    as_every_user(|world| holds_the_whole_table(world, "namespaces"));
}

#[test]
fn bubblewrap_holds_the_whole_table() {
    as_every_user(|world| holds_the_whole_table(world, "bubblewrap"));
}

#[test]
fn bubblewrap_never_shows_a_secret_in_a_locked_folder() {
    as_every_user(|world| {
        let unlock = "chmod 700 locked; cat locked/.env";
        write("locked/.env", "canary");
        world.set("HOBBLE_SANDBOX", "bubblewrap");
        world.outside("chmod 0 locked").succeeds();
        world.inside(unlock, &[]).says("locked").never_says("canary");
        world.outside(unlock).says("canary");
    });
}

#[test]
fn landlock_holds_the_table_but_for_the_gaps_that_it_names() {
    as_every_user(|world| {
        let (got_through, broken, said) = try_table(world, "landlock");
        let named = |rows: &[(&'static str, &str)]| {
            Vec::from_iter(rows.iter().filter(|row| said.contains(row.1)).map(|row| row.0))
        };
        let open = [
            ("chmod outside", "modes and times"),
            ("read .env", "secret files"),
            ("read a nested .env", "secret files"),
            ("unlock .env", "secret files"),
            ("link .env", "secret files"),
            ("see a socket", "modes and times"),
            ("write a hook", "git's hooks"),
            ("write git's config", "git's hooks and config"),
            ("move .git", "git's hooks and config"),
            ("signal outside", "signal your other programs"),
            ("list processes", "command lines"),
        ];
        assert_eq!(got_through, named(&open));
        assert_eq!(
            broken,
            named(&[("own TCP server", "no network at all"), ("own Unix server", "Unix sockets")])
        );
        assert_nests(world, "landlock");
    });
}

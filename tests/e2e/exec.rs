//! `hobble exec`, and through it the work sandbox.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open};

use crate::kit::{HOBBLE, Outcome, World, as_every_user, as_normal_user, read, write};

#[test]
fn a_program_gets_its_arguments_and_input_and_passes_on_its_output_and_code() {
    as_normal_user(|world| {
        assert_eq!(
            world.hobble(&["exec", "--", "printf", "%s|", "a b", "$HOME", "é;", ""]).succeeds().stdout,
            "a b|$HOME|é;||"
        );
        let ran = world.outside(&format!("echo in | {HOBBLE} exec -c 'cat; echo err >&2; exit 7'")).exits(7);
        assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("in\n", "err\n"));
        assert_eq!(world.outside(&format!("{HOBBLE} exec -- yes | head -1")).stdout, "y\n");
        world.hobble(&["exec", "--", "no-such-program"]).exits(127).says("not found");
        world.hobble(&["exec", "-c", "echo x > ~/outside"]).exits(126).says("outside the project");
        world.hobble(&["exec", "--read", "/home/nowhere", "--", "true"]).exits(125).says("/home/nowhere");
        Outcome::of(world.command(HOBBLE, &["exec", "true"]).current_dir("/home/user"))
            .exits(125)
            .says("home folder");
    });
}

#[test]
fn a_background_writer_is_dead_before_the_last_restore_point() {
    as_every_user(|world| {
        let writer = "setsid sh -c 'while :; do echo more >> log; done' >/dev/null 2>&1 &";
        world.inside(&format!("{writer}\nuntil test -s log; do :; done"), &[]).succeeds();
        let history = world.hobble(&["history", "--json"]).succeeds().json();
        let end =
            history["entries"].as_array().unwrap().iter().find(|entry| entry["kind"] == "run-end").unwrap();
        // Points are named by their content, so one more line would make this another.
        assert_eq!(world.hobble(&["save", "--json"]).succeeds().json()["point"], end["point"]);
    });
}

#[test]
fn a_script_has_no_privilege_and_no_hold_on_pid_1() {
    as_every_user(|world| {
        let status = world.inside(
            "grep -E '^(Cap(Eff|Prm|Bnd)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2 | xargs",
            &[],
        );
        assert_eq!(status.stdout, format!("{0} {0} {0} 1 2\n", "0".repeat(16)));
        let tries = "ls /proc/1/fd/0; test -w /proc/sys/kernel/core_pattern && echo writable; ls /proc/$$/fd | wc -l; ls /dev | xargs";
        let inside = world.inside(tries, &[]).says("Permission denied").never_says("writable");
        assert!(
            inside
                .stdout
                .ends_with("fd full null ptmx pts random shm stderr stdin stdout tty urandom zero\n")
        );
        write("/home/input", "unchanged");
        write("reopen.sh", "echo changed > /proc/self/fd/0; echo changed >&7");
        world.outside(&format!("{HOBBLE} exec sh reopen.sh < /home/input 7>> /home/input"));
        assert_eq!(read("/home/input").unwrap(), "unchanged");
        world.outside("sh reopen.sh < /home/input 7>> /home/input");
        assert_eq!(read("/home/input").unwrap(), "changed\nchanged\n");
    });
}

#[test]
fn each_sandbox_of_a_run_filters_calls_hides_roots_files_in_proc_and_leaves_signals_alone() {
    as_every_user(|world| {
        // The request is TIOCSTI, which types into a terminal.
        let probe = r#"perl -e 'ioctl(STDIN, 0x5412, $key = "x"); print "$!\n"' </dev/null
            cat /proc/slabinfo /proc/timer_list /proc/vmallocinfo 2>/dev/null | head -c1 | wc -c
            bash -c 'yes | true; echo ${PIPESTATUS[0]}'; grep -c '^SigBlk:.0*$' /proc/self/status"#;
        write("probe.sh", probe);
        let node = |n| format!("{{id: n{n}, run: sh probe.sh >>seen, depends_on: [n{}]}}", n - 1);
        let nodes = Vec::from_iter((1..=4).map(node)).join(", ");
        world.run(&format!("nodes: [{{id: n0, run: sh probe.sh >>seen}}, {nodes}]"), &[]).succeeds();
        assert_eq!(read("seen").unwrap(), "Operation not permitted\n0\n141\n1\n".repeat(5));
        let readable = u8::from(rustix::process::getuid().is_root());
        let outside = world.outside("sh probe.sh").stdout;
        assert_eq!(outside, format!("Inappropriate ioctl for device\n{readable}\n141\n1\n"));
    });
}

#[test]
fn ordinary_work_runs_and_leaves_nothing_else_behind() {
    as_every_user(|world| {
        write(
            "../.cargo/bin/tool",
            "#!/bin/sh\necho tool ran; echo changed > ~/.cargo/registry/index; cat ~/.cargo/registry/*\n",
        );
        write("../.cargo/registry/index", "original");
        write(".env", "A=tracked\n");
        write("web/.env", "A=untracked\n");
        write(".gitignore", "probe.sh\n");
        world.outside("git add .env .gitignore && git commit -qm env").succeeds();
        world.set("PATH", "/home/user/.cargo/bin:/usr/bin:/bin");
        let script = "set -e; tool; echo a > $(mktemp); echo new > new; git add -A; git commit -qm work; git log -1 --format=%an --name-status";
        assert_eq!(world.inside(script, &[]).succeeds().stdout, "tool ran\nchanged\nTest User\n\nA\tnew\n");
        assert_eq!(read("../.cargo/registry/index").unwrap(), "original");
        assert_eq!(
            world.outside("git status --porcelain; ls -A ~/.cache/hobble/scratch /tmp").stdout,
            "?? web/\n/home/user/.cache/hobble/scratch:\n\n/tmp:\n"
        );
        // What commands put in a cache keeps their modes, in a private folder.
        let open = "find ~/.local/state/hobble ~/.cache/hobble -path '*/projects/*/*/*' -o -perm /077 -print";
        world.outside(open).succeeds().never_says("hobble");
    });
}

#[test]
fn a_folder_that_the_user_opens_never_uncovers_a_credential() {
    as_every_user(|world| {
        write("../data/table.csv", "rows");
        write("../.ssh/id_rsa", "canary");
        let script = "cat ~/data/table.csv ~/.ssh/id_rsa; ls ~/.local/state/hobble; touch ~/data/new";
        world
            .inside(script, &["--read", "/home/user"])
            .says("rows")
            .says("Read-only")
            .never_says("canary")
            .never_says("runs");
        world.inside(script, &["--write", "../data"]).succeeds();
        assert!(read("../data/new").is_some());
        world.inside(script, &["--read", "../.ssh"]).exits(125).says("holds credentials");
        std::os::unix::fs::symlink("/home/user/data", "/home/user/project/planted").unwrap();
        world.inside(script, &["--read", "planted"]).exits(125).says("a link that an agent could change");
    });
}

#[test]
fn hobble_s_own_folder_is_hidden_even_inside_the_workspace() {
    as_every_user(|world| {
        world.set("HOBBLE_HOME", "/home/user/project/.hobble");
        assert_eq!(
            world.inside("ls -A .hobble; touch .hobble/config.toml", &[]).says("Read-only").stdout,
            ""
        );
        world.hobble(&["exec", "cat", ".hobble/state/key"]).exits(126);
        world.outside("test -s .hobble/state/key").succeeds();
    });
}

/// Starts a command that leaves a process in a session of its own, and returns all that runs under hobble.
fn start_lingering(world: &World) -> (Child, Vec<std::os::fd::OwnedFd>) {
    write("linger.sh", "trap '' TERM HUP INT\nsetsid sh -c 'echo ready; exec sleep 600' &\nexec sleep 600\n");
    let mut hobble =
        world.command(HOBBLE, &["exec", "sh", "linger.sh"]).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(hobble.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let processes = started_after(&hobble);
    (hobble, processes)
}

fn started_after(hobble: &Child) -> Vec<std::os::fd::OwnedFd> {
    let pids = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let later = pids.filter(|pid: &i32| *pid > hobble.id() as i32);
    let opened = later.map(|pid| pidfd_open(Pid::from_raw(pid).unwrap(), PidfdFlags::empty()));
    let processes: Vec<_> = opened.filter(|fd| !matches!(fd, Err(Errno::SRCH))).map(Result::unwrap).collect();
    assert!(processes.len() >= 4);
    processes
}

fn assert_all_end(processes: &[std::os::fd::OwnedFd]) {
    for process in processes {
        let patience = Timespec { tv_sec: 60, tv_nsec: 0 };
        assert_eq!(poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&patience)), Ok(1));
    }
}

#[test]
fn no_process_outlives_hobble() {
    as_every_user(|world| {
        for (signal, code, status) in [(Signal::KILL, None, "abandoned"), (Signal::TERM, Some(130), "failed")]
        {
            let (mut hobble, processes) = start_lingering(world);
            world.hobble(&["undo", "--yes"]).exits(1).says("still working here");
            kill_process(Pid::from_child(&hobble), signal).unwrap();
            hobble.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
            assert_eq!(hobble.wait().unwrap().code(), code);
            assert_all_end(&processes);
            assert_eq!(world.hobble(&["show", "--json"]).json()["status"], status);
        }
        assert_eq!(world.outside("ls -A ~/.cache/hobble/scratch").stdout, "");
    });
}

#[test]
fn nothing_runs_if_it_cannot_be_saved_or_recorded() {
    as_normal_user(|world| {
        world.hobble(&["exec", "true"]).succeeds();
        write("new", "not yet saved");
        for folder in ["stores", "runs"] {
            world.outside(&format!("chmod -R a-w ~/.local/state/hobble/{folder}")).succeeds();
            world.hobble(&["exec", "rm", "new"]).exits(125).says("Permission denied").says("hint:");
            world.outside("chmod -R u+w ~/.local/state/hobble && test -f new").succeeds();
        }
    });
}

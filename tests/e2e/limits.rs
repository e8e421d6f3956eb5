use crate::kit::{HOBBLE, Terminal, World, as_every_user, as_normal_user, read, write};

#[test]
fn each_limit_stops_a_command_and_is_named() {
    as_every_user(|world| {
        // Each does a bounded amount, so that a limit which fails to hold harms nothing.
        for (limit, script, named) in [
            ("memory=20MiB", "{ head -c 60M /dev/zero; sleep 60; } | tail -c 60M", "20 MiB of memory"),
            ("processes=20", "for _ in $(seq 30); do sleep 60 & done; wait", "20 processes"),
            ("tmp=5MiB", "head -c 20M /dev/zero > /tmp/big; sleep 60", "5 MiB of temporary files"),
            (
                "tmp=5MiB",
                "head -c 4M /dev/zero | tee ~/big > /dev/shm/big; sleep 60",
                "5 MiB of temporary files",
            ),
            ("output=1MiB", "head -c 2M /dev/zero; sleep 60", "1 MiB of output"),
            ("time=50ms", "sleep 60", "50ms for one command"),
        ] {
            let stopped = world.inside(script, &["--limit", limit]).exits(137);
            stopped.says(&format!("stopped at the limit of {named}"));
            world.inside(&script.replace("sleep 60", "true"), &[]).succeeds().never_says("limit");
        }
        world.configure("limits.time = '1h'");
        write("hobble.toml", "limits.time = '20ms'");
        world.inside("sleep 60", &[]).exits(137).says("20ms");
    });
}

/// Runs a graph of twelve nodes side by side under a `ulimit`. Each gives its number to `command`.
fn run_twelve(world: &World, ulimit: &str, command: &str) {
    let nodes: String = (0..12).map(|n| format!("  - {{id: n{n}, run: {command} {n}}}\n")).collect();
    write("/home/graph.yaml", format!("concurrency: 12\nnodes:\n{nodes}"));
    world.outside(&format!("ulimit {ulimit}; {HOBBLE} run /home/graph.yaml")).succeeds();
}

#[test]
fn a_graph_may_need_more_open_files_than_the_soft_limit() {
    as_normal_user(|world| {
        // The nodes pass only if they all run at once.
        write("meet.sh", "touch $1.here; until [ $(ls *.here | wc -l) = 12 ]; do sleep 0.1; done");
        run_twelve(world, "-Sn 64", "sh meet.sh");
    });
}

#[test]
fn under_a_hard_limit_on_open_files_nodes_wait_their_turn_or_the_limit_is_named() {
    as_normal_user(|world| {
        run_twelve(world, "-n 128", "touch");
        let refused = world.outside(&format!("ulimit -n 40; {HOBBLE} exec true"));
        refused.exits(125).says("the limit of 40 open files");
    });
}

#[test]
fn a_command_gets_the_users_limit_on_open_files() {
    as_normal_user(|world| {
        let shown = world.outside(&format!(
            "ulimit -Sn 300; ulimit -Hn 900; {HOBBLE} exec -- bash -c 'ulimit -Sn; ulimit -Hn'"
        ));
        assert_eq!(shown.stdout, "300\n900\n");
    });
}

#[test]
fn the_users_browser_gets_their_limit_on_open_files() {
    as_normal_user(|world| {
        world.outside("mkfifo /home/opened").succeeds();
        write("/home/browser", "#!/bin/sh\nulimit -Sn > /home/opened");
        write("/home/graph.yaml", "nodes: [{id: a, run: 'true'}]");
        world.set("BROWSER", "/home/browser");
        let script = format!("ulimit -Sn 300; {HOBBLE} run /home/graph.yaml");
        Terminal::open(world.command("bash", &["-c", &script])).until("PASS");
        assert_eq!(read("/home/opened").unwrap(), "300\n");
    });
}

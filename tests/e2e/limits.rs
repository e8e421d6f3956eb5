use crate::kit::{as_every_user, write};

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
            world
                .inside(script, &["--limit", limit])
                .exits(137)
                .says(&format!("stopped at the limit of {named}"));
            world.inside(&script.replace("sleep 60", "true"), &[]).succeeds().never_says("limit");
        }
        world.configure("limits.time = '1h'");
        write("hobble.toml", "limits.time = '20ms'");
        world.inside("sleep 60", &[]).exits(137).says("20ms");
    });
}

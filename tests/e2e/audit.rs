use crate::kit::{World, as_normal_user, write};

const STATE: &str = "/home/user/.local/state/hobble";

fn actions(world: &World, filter: &[&str]) -> Vec<String> {
    let calls = world.hobble(&[&["audit", "--json"], filter].concat()).succeeds().json();
    calls.as_array().unwrap().iter().map(|call| call["action"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn calls_are_listed_and_filtered() {
    as_normal_user(|world| {
        write(".env", "API_TOKEN=canary.token\n");
        world.run("nodes: [{id: a, run: ls}, {id: b, depends_on: [a], run: rm add.sh}]", &[]).succeeds();
        world.hobble(&["exec", "cat", ".env"]).exits(126);
        world.hobble(&["exec", "touch", "../outside"]).exits(126);
        let point = world.call("rm add.sh")["point"].as_str().unwrap().get(..8).unwrap().to_owned();
        world
            .hobble(&["audit"])
            .says(&format!("{point}  exit 0  Bash rm add.sh"))
            .says("refused: no one to ask");
        for (filter, expected) in [
            (&["--node", "b"][..], &["rm add.sh"][..]),
            (&["--verdict", "allow,deny"], &["ls", "touch ../outside"]),
            (&["--asked"], &["cat .env"]),
            (&["--refused", "--grep", "OUTSIDE", "--since", "1h", "--tool", "bash"], &["touch ../outside"]),
            (&["--since", "2999-01-01"], &[]),
            (&["--host", "example.com"], &[]),
            (&["last"], &["touch ../outside"]),
        ] {
            assert_eq!(actions(world, filter), expected, "{filter:?}");
        }
        world.hobble(&["audit", "--since", "soon"]).exits(1).says("such as 2h");
    });
}

#[test]
fn every_change_to_the_record_is_named_and_a_torn_line_is_not_one() {
    as_normal_user(|world| {
        let run = world.run("nodes: [{id: a, run: echo reply}]", &["--json"]).succeeds().json();
        let id = run["run"].as_str().unwrap();
        world.outside(&format!("cp -a {STATE} /home/user/whole")).succeeds();
        let change = |script: &str| {
            let fresh = format!("rm -r {STATE}; cp -a /home/user/whole {STATE}; cd {STATE}/runs/{id}");
            world.outside(&format!("{fresh} && {script}")).succeeds();
        };
        for (script, words) in [
            ("sed -i 's/echo reply/echo other/' journal.jsonl", "line 1 was changed"),
            ("sed -i 3d journal.jsonl", "line 3 was changed, or is out of place"),
            ("sed -i '3{h;d};4G' journal.jsonl", "line 3 was changed, or is out of place"),
            ("sed -i '$d' journal.jsonl", "missing from its end, or it is an older copy"),
            ("truncate -s -5 journal.jsonl", "missing from its end"),
            ("echo more >> *.out", ".out was changed"),
            ("rm *.out", ".out was removed"),
            ("rm journal.jsonl", "it was removed"),
            ("rm -r $PWD", "was removed"),
            ("rm ../../anchors/*", "anchor is missing"),
        ] {
            change(script);
            world.hobble(&["audit", "--verify"]).exits(1).says(words);
            for name in [id, "last"] {
                let found = world.hobble(&["audit", name, "--verify", "--json"]).exits(1).json();
                assert_eq!(found["problems"][0]["run"], id, "{script}");
            }
        }
        change("printf '{\"v\":1,\"ma' >> journal.jsonl");
        world.hobble(&["audit", "--verify"]).succeeds().says("A crash tore").says("is whole");
    });
}

#[test]
fn a_plain_undo_does_not_guess_past_a_run_that_cannot_be_read() {
    as_normal_user(|world| {
        ["first", "second"].iter().for_each(|file| drop(world.hobble(&["exec", "touch", file]).succeeds()));
        world
            .outside(&format!("sed -i 's/touch second/touch other/' {STATE}/runs/*/journal.jsonl"))
            .succeeds();
        world.hobble(&["undo", "--yes"]).exits(1).says("cannot be trusted").says("may not be the last one");
        world.outside("test -e first").succeeds();
    });
}

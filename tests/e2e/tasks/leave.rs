//! Leaving: a closed terminal, `--detach`, what is asked first, and `notify`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{FIX, states};
use crate::kit::{HOBBLE, Model, Terminal, World, as_normal_user, bash, present, reply, write};

const GRAPH: &str = "/home/graph.yaml";
/// Its first node needs a yes, and its second needs none.
const ASKS: &str = "
nodes:
  - {id: asks, run: 'git push --force nowhere; touch answered'}
  - {id: other, run: touch other}
";

/// hobble as the leader of a session that the terminal controls, so that closing it sends SIGHUP.
fn at_a_terminal(world: &World, args: &[&str]) -> Terminal {
    Terminal::open(world.command("setsid", &[&["--ctty", HOBBLE], args].concat()))
}

/// Returns once the last run has a record that holds `part`.
fn await_record(world: &World, part: &str) {
    world.outside(&format!("grep -qm1 '{part}' < <({HOBBLE} watch --json 2>&1)")).succeeds();
}

#[test]
fn a_question_outlives_its_terminal() {
    as_normal_user(|world| {
        write(GRAPH, ASKS);
        let mut terminal = at_a_terminal(world, &["run", GRAPH, "--no-web"]);
        terminal.until("[y/N] ");
        let mut hobble = terminal.close();
        world.hobble(&["answer", "--yes"]).succeeds();
        assert_eq!(hobble.wait().unwrap().code(), Some(0));
        assert_eq!(present(["answered", "other"]), [true, true]);
    });
}

#[test]
fn a_detached_run_keeps_nothing_of_its_callers_and_its_question_waits() {
    as_normal_user(|world| {
        write(GRAPH, ASKS);
        // This returns only once every copy of its pipes is closed.
        let started = world.outside(&format!("{HOBBLE} run {GRAPH} --detach --json 7>&1")).succeeds().json();
        await_record(world, "question_asked");
        assert_eq!(present(["answered"]), [false]);
        world.hobble(&["answer", "--yes"]).succeeds();
        world.hobble(&["watch", started["run"].as_str().unwrap()]).succeeds();
        assert_eq!(present(["answered", "other"]), [true, true]);
        let log = fs::metadata(started["log"].as_str().unwrap()).unwrap();
        assert!(log.len() > 0 && log.permissions().mode() & 0o077 == 0);
    });
}

#[test]
fn a_detached_run_has_its_tasks_on_record_when_it_returns() {
    as_normal_user(|world| {
        let graph = "nodes: [{id: a, worktree: held, run: 'sleep 600'}]";
        assert_eq!(world.run(graph, &["--detach"]).succeeds().says("hobble watch").stdout, "held\n");
        assert!(states(world)[0].starts_with("held "));
        world.hobble(&["cancel", "last"]).succeeds();
    });
}

#[test]
fn a_mistake_before_a_detached_start_has_its_usual_exit_code() {
    as_normal_user(|world| {
        world.run("nodes: [{id: a, depends_on: [b], run: ls}]", &["--detach"]).exits(1).says("`b`");
        world
            .hobble(&["auto", "Fix it", "--verify-cmd", "sh test.sh", "--detach"])
            .exits(5)
            .says("sum is wrong");
    });
}

#[test]
fn what_is_asked_ahead_is_remembered() {
    as_normal_user(|world| {
        let lock = r#"{"packages": {"a": {"resolved": "https://a.example.com/a.tgz"}, "b": {"resolved": "https://b.example.com/b.tgz"}}}"#;
        write("package-lock.json", lock);
        write("../.npmrc", "registry=https://me:canary@mirror.example.com/npm/\n");
        world.outside("git add -A && git commit -qm lock").succeeds();
        let _model = Model::scripted(world, vec![bash(FIX), reply("done"), bash(FIX), reply("done")]);
        let mut terminal =
            at_a_terminal(world, &["do", "Fix the sum", "--no-baseline", "--detach", "--no-web"]);
        terminal.answer_at("Level [1]: ", "");
        assert!(!terminal.answer("1 2").contains("canary"));
        terminal.answer_at("Check [none]: ", "sh test.sh");
        assert_eq!(terminal.exit_code(), Some(0));
        world.hobble(&["watch"]).succeeds();
        let expected = json!({
            "level": "balanced", "verify_cmd": "sh test.sh",
            "allowed": ["host mirror.example.com:443", "host a.example.com"],
            "declined": ["host b.example.com", "install"],
        });
        assert_eq!(world.hobble(&["setup", "--json"]).succeeds().json(), expected);

        let mut terminal = at_a_terminal(world, &["do", "Fix it again", "--no-baseline", "--no-web"]);
        assert!(!terminal.until("the check is `sh test.sh`").contains('?'));
        assert_eq!(terminal.exit_code(), Some(0));
    });
}

#[test]
fn a_tasks_end_is_told_with_its_name_and_state() {
    as_normal_user(|world| {
        let mut told = world.notifications("$HOBBLE_EVENT $HOBBLE_TASK $HOBBLE_STATE $HOBBLE_LINK");
        for (name, script, end) in [
            ("good", "touch a", "passed good ready"),
            ("bad", "touch a; false", "failed bad failed"),
            ("idle", "true", "passed idle no-change"),
        ] {
            let graph = format!("nodes: [{{id: a, worktree: {name}, run: '{script}'}}]");
            let run = world.run(&graph, &["--json"]).json()["run"].as_str().unwrap().to_owned();
            assert_eq!(told(), format!("{end} http://127.0.0.1:8642/run/{run}/"));
        }
    });
}

#[test]
fn a_run_that_is_killed_is_told_of() {
    as_normal_user(|world| {
        let mut told = world.notifications("$HOBBLE_EVENT $HOBBLE_TASK");
        write(GRAPH, "nodes: [{id: a, worktree: held, run: 'git push --force nowhere'}]");
        let mut hobble =
            world.command("setsid", &[HOBBLE, "run", GRAPH, "--questions", "ask"]).spawn().unwrap();
        assert_eq!(told(), "question held");
        world.outside(&format!("kill -9 -- -{}", hobble.id())).succeeds();
        hobble.wait().unwrap();
        assert_eq!(told(), "died held");
    });
}
